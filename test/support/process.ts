import { type ChildProcess, spawn } from 'node:child_process';

export interface Result {
  /** Null when a signal ended the process. */
  code: number | null;
  stdout: string;
  stderr: string;
}

export interface RunOptions {
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  input?: string;
}

export interface Running {
  child: ChildProcess;
  /** What it has printed so far. */
  output: Result;
  finished: Promise<Result>;
}

/** Runs a command to its end. Never synchronous: the fakes that it talks to live in this process. */
export function run(argv: string[], options: RunOptions = {}): Promise<Result> {
  return start(argv, options).finished;
}

export function start([command, ...args]: string[], { env, cwd, input }: RunOptions = {}): Running {
  const child = spawn(command, args, { env, cwd });
  const output: Result = { code: null, stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream].setEncoding('utf8').on('data', (text) => {
      output[stream] += text;
    });
  }
  // A command may exit without reading its input.
  child.stdin.on('error', () => {}).end(input);
  const finished = new Promise<Result>((resolve, reject) => {
    child.on('error', reject).on('close', (code) => resolve(Object.assign(output, { code })));
  });
  return { child, output, finished };
}

/** The standard output of a command that had to succeed. */
export function succeeded({ code, stdout, stderr }: Result, what: string): string {
  if (code !== 0) throw new Error(`${what} exited with ${code}\n${stdout}${stderr}`);
  return stdout;
}

/** The parsed output of a `--json` command, whatever its exit code. */
export function printedJson({ code, stdout, stderr }: Result) {
  try {
    return JSON.parse(stdout);
  } catch {
    throw new Error(`Expected JSON, got exit code ${code} and:\n${stdout}${stderr}`);
  }
}
