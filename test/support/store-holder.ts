import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { onTestFinished } from 'vitest';

const DRIVER = createRequire(import.meta.url).resolve('better-sqlite3');

/** Another process that opens a database as `db`, runs some JavaScript, and stays until the test ends. */
export async function useHolder(path: string, code = '') {
  const script = `const fs = require('fs'), path = process.argv[2], db = new (require(process.argv[1]))(path, { timeout: 60000 });
    db.pragma('schema_version'); ${code}; console.log('ready'); process.stdin.resume().on('end', () => process.exit());`;
  const child = spawn(process.execPath, ['-e', script, DRIVER, path], { stdio: ['pipe', 'pipe', 'inherit'] });
  const ended = once(child, 'exit');
  const end = async () => {
    child.kill('SIGKILL');
    await ended;
  };
  onTestFinished(end);
  await once(child.stdout, 'data');
  return { pid: child.pid, end };
}
