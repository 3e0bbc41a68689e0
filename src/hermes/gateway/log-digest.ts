import { MINUTE, SECOND } from '../../system/duration.js';
import type { LogCursor } from '../../system/tail.js';
import type { Profile } from '../home.js';
import { type LogEntry, readLog } from '../log.js';

/** What the gateway's logs have said so far. Plain data, kept from one look to the next. */
export interface LogDigest {
  cursors: { gateway?: LogCursor; errors?: LogCursor };
  /** Oldest first. */
  runs: Run[];
  /** The last time that the session store did not open. */
  storeFailure?: { at: number; cause: string };
  network?: PollFailures;
  conflict?: PollFailures;
}

export interface Run {
  startedAt: number;
  wasUp?: boolean;
  /** Somebody asked it to stop or restart. A run that ends without this has failed. */
  wasAsked?: boolean;
}

/** An unbroken series of failed polls. Hermes logs no recovery, so the series is over when no failure comes in time. */
export interface PollFailures {
  since: number;
  lastAt: number;
  nextBy: number;
  error: string;
}

const RUNS_KEPT = 12;
/** What a retry may take on top of the wait that Hermes announces: its stop of the old poll, and a poll's timeout. */
const RETRY_MS = 45 * SECOND;
const STOP_ASKED = /^(Received \S+ (as a planned|— initiating shutdown)|Stopping gateway for restart)/;
const POLL_FAILED = /^\[[^\]]+\] Telegram (network error|polling conflict) \(.*?(?:in|Waiting) (\d+)s.*?Error: (.*)/;
export const STORE_FAILED = /^SQLite session store not available: (.*)/;

/** Adds what was logged since `earlier`. With none, it starts from the end of each log. */
export function digestLogs(host: Profile, earlier: LogDigest | undefined): LogDigest {
  const gateway = readLog(host, 'gateway', earlier?.cursors.gateway);
  const errors = readLog(host, 'errors', earlier?.cursors.errors);
  const digest = { runs: [], ...structuredClone(earlier), cursors: { gateway: gateway.cursor, errors: errors.cursor } };
  // Warnings are in both logs, and the smaller one reaches further back.
  const entries = [...gateway.entries.filter(({ level }) => level === 'INFO'), ...errors.entries];
  // A gateway in another time zone can write times that lie ahead of ours, and would never age.
  const latest = Date.now() + MINUTE;
  for (const entry of entries.filter(({ at }) => at < latest).sort((a, b) => a.at - b.at)) note(digest, entry);
  return digest;
}

function note(digest: LogDigest, { at, text }: LogEntry): void {
  const run = digest.runs.at(-1);
  if (text.startsWith('Starting Hermes Gateway')) digest.runs = [...digest.runs, { startedAt: at }].slice(-RUNS_KEPT);
  else if (run && text.startsWith('Gateway running with')) run.wasUp = true;
  else if (run && STOP_ASKED.test(text)) run.wasAsked = true;
  // Of two pollers each gets some messages, so one that arrives proves nothing about a conflict.
  else if (text.startsWith('inbound message: platform=telegram ')) digest.network = undefined;

  const [, cause] = STORE_FAILED.exec(text) ?? [];
  if (cause !== undefined) digest.storeFailure = { at, cause };

  const [, kind, waitSeconds, error = ''] = POLL_FAILED.exec(text) ?? [];
  if (!kind) return;
  const key = kind === 'network error' ? 'network' : 'conflict';
  const before = digest[key];
  const since = before && at <= before.nextBy ? before.since : at;
  digest[key] = { since, lastAt: at, nextBy: at + Number(waitSeconds) * SECOND + RETRY_MS, error };
}
