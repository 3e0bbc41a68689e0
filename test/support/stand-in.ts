import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { run, succeeded } from './process.js';
import type { Scratch } from './scratch.js';
import { HERMES_BOT_TOKEN } from './telegram.js';
import { until } from './until.js';

const GATEWAY = fileURLToPath(new URL('stand-in/gateway.mjs', import.meta.url));
const START = 'exec setsid --fork "$@" </dev/null >>"$0" 2>&1';
// The lock is held for as long as the gateway lives, so its pid cannot be another process's.
const STOP = `flock --nonblock --shared "$0" true && exit
kill "$(sed -E 's/.*"pid":([0-9]+).*/\\1/' "$0")"
flock --timeout 60 --shared "$0" true`;

/** A small gateway for a scratch account whose state.db exists. It needs no root, systemd or Hermes. */
export class StandIn {
  /** The `gateway` section of our config. */
  readonly commands: { stop_command: string[]; start_command: string[] };

  /** With `writeEveryMs` it also stores messages of its own, at that pace. */
  constructor(
    readonly scratch: Scratch,
    { writeEveryMs = 0 } = {},
  ) {
    const { home, hermesHome, telegram } = scratch;
    // In a file, since our config refuses a command line that holds a token.
    const settings = { home: hermesHome, writeEveryMs, botUrl: `${telegram.url}/bot${HERMES_BOT_TOKEN}` };
    const gateway = [process.execPath, GATEWAY, scratch.write('stand-in.json', JSON.stringify(settings))];
    this.commands = {
      stop_command: ['sh', '-c', STOP, join(hermesHome, 'gateway.lock')],
      start_command: ['sh', '-c', START, join(home, 'stand-in.log'), ...gateway],
    };
    scratch.beforeRemoval(() => this.pid && process.kill(this.pid, 'SIGKILL'));
  }

  async start(): Promise<void> {
    succeeded(await run(this.commands.start_command, { env: this.scratch.env }), 'Starting the stand-in');
    await this.ready();
  }

  async stop(): Promise<void> {
    succeeded(await run(this.commands.stop_command), 'Stopping the stand-in');
  }

  async ready(): Promise<void> {
    const state = () => JSON.parse(this.scratch.read('.hermes/gateway_state.json'));
    const isReady = () => this.pid && state().pid === this.pid && state().gateway_state === 'running';
    await until('the stand-in gateway to run', isReady);
  }

  /** Undefined when it is down. */
  get pid(): number | undefined {
    try {
      const { pid, start_time } = JSON.parse(this.scratch.read('.hermes/gateway.pid'));
      const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ');
      return fields[0] !== 'Z' && Number(fields[19]) === start_time ? pid : undefined;
    } catch {
      return undefined;
    }
  }

  /** Says something as the owner and returns the reply, which comes whether or not the turn was stored. */
  async chat(text: string): Promise<string> {
    const { telegram } = this.scratch;
    const seen = telegram.messages.length;
    telegram.say(text);
    const look = () => telegram.messages.slice(seen).find(({ token }) => token === HERMES_BOT_TOKEN)?.text;
    return until(`the stand-in's reply to "${text}"`, look);
  }

  /** The content of every message whose commit succeeded, across restarts. */
  acknowledged(): string[] {
    const file = join(this.scratch.home, 'acknowledged.jsonl');
    const lines = existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1) : [];
    return lines.map((line) => JSON.parse(line));
  }
}
