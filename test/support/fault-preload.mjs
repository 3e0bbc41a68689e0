// Preloaded into the product's processes by faults.ts. It numbers every step that changes something outside the
// process, across all of them, and at the planned numbers it kills the process or fills the disk.
import childProcess from 'node:child_process';
import fs from 'node:fs';
import { createRequire, syncBuiltinESMExports } from 'node:module';
import { basename } from 'node:path';

const { kind, at, from, log } = JSON.parse(process.env.UPKEEP_TEST_FAULT);
const { appendFileSync, existsSync, readFileSync, readlinkSync } = fs;
const isChild = process.argv[1]?.endsWith('child-main.js');
const WRITES = /^\s*(insert|update|delete|replace|create|drop|vacuum|with\b.*\b(insert|update|delete))\b/is;
let isInside = false;
let lastLabel;

// The stand-in gateway inherits our environment, and is not on trial.
if (!process.argv[1]?.endsWith('gateway.mjs')) install();

function install() {
  const named = (target) => (typeof target === 'number' ? readlinkSync(`/proc/self/fd/${target}`) : String(target));
  const noSpace = () => Object.assign(new Error('ENOSPC: no space left on device, write'), { code: 'ENOSPC' });
  for (const name of ['writeFileSync', 'appendFileSync']) {
    // A draft that is not yet renamed is the same to a kill whether it is empty or full.
    const counts = (path) => path.startsWith('/') && (kind === 'full' || !path.endsWith('.draft'));
    wrap(fs, name, (file) => counts(named(file)) && `write ${named(file)}`, noSpace);
  }
  wrap(fs, 'copyFileSync', (_, to) => `copy ${to}`, noSpace);
  wrap(fs.promises, 'copyFile', (_, to) => `copy ${to}`, noSpace);
  wrap(fs, 'mkdirSync', (path) => !existsSync(path) && `mkdir ${path}`, noSpace);
  wrap(fs, 'renameSync', (_, to) => `rename ${to}`);
  wrap(fs, 'rmSync', (path) => existsSync(path) && `remove ${path}`);
  wrap(childProcess, 'spawn', (program, args) => `spawn ${basename(program)} ${String(args).slice(0, 40)}`);
  syncBuiltinESMExports();

  const Database = createRequire(import.meta.url)('better-sqlite3');
  const full = () => new Database.SqliteError('database or disk is full', 'SQLITE_FULL');
  const commit = (db, sql) =>
    (/^commit/i.test(sql) || (!db.inTransaction && WRITES.test(sql))) && `commit ${db.name} ${sql.trim().slice(0, 24)}`;
  const statements = Object.getPrototypeOf(new Database().prepare('SELECT 1'));
  wrap(
    statements,
    'run',
    function () {
      return commit(this.database, this.source);
    },
    full,
  );
  wrap(
    Database.prototype,
    'exec',
    function (sql) {
      return commit(this, sql);
    },
    full,
  );
  wrap(Database.prototype, 'backup', (to) => `copy ${to}`, full);
}

/** `needsRoom` makes the error that the call gives on a full disk. */
function wrap(owner, name, describe, needsRoom) {
  const original = owner[name];
  owner[name] = function (...args) {
    if (isInside) return original.apply(this, args);
    isInside = true;
    try {
      const label = describe.apply(this, args);
      const isFull = label && (kind === 'kill' || needsRoom) && step(label.replace(/\s+/g, ' '));
      if (isFull) throw needsRoom();
    } finally {
      isInside = false;
    }
    return original.apply(this, args);
  };
}

/** Returns whether the disk is full by now. A run of like steps counts as one, and so does one in a work folder. */
function step(label) {
  const taken = existsSync(log) ? readFileSync(log, 'utf8').split('\n').length - 1 : 0;
  if (taken === 0 && from && !label.includes(from)) return false;
  const kindOfStep = label.includes('/.work-') ? 'throw-away' : label;
  // The daemon's notes on its schedule are no step of an action.
  const isRepeat = kindOfStep === lastLabel || /INTO (runs|findings)/.test(label);
  lastLabel = kindOfStep;
  if (!isRepeat) appendFileSync(log, `${label}\n`);
  const number = taken + Number(!isRepeat);
  if (kind === 'full') return number >= at[0] && !existsSync(`${log}.freed`);
  if (isRepeat || !at.includes(number)) return false;
  if (isChild) process.kill(process.ppid, 'SIGKILL');
  return process.kill(process.pid, 'SIGKILL');
}
