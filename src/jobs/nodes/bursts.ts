import { formatDuration, SECOND } from '../../system/duration.js';
import { counted } from '../../system/text.js';
import type { LogEvent } from './events.js';
import type { NamedEntry } from './follow.js';
import type { NodesSettings } from './job.js';

/** An entry's time and what it was, kept so that a burst is seen across two looks. */
export type Beat = [at: number, kind: 'call' | 'error' | 'login'];

const NEAR_LIMIT = 0.8;
const MAX_BEATS = 2000;

/** Finds the bursts that end in `entries`, which are all of one node. */
export function burstEvents(
  node: string,
  earlier: Beat[],
  entries: NamedEntry[],
  settings: NodesSettings,
  rateLimit: number,
): { events: LogEvent[]; beats: Beat[] } {
  const beats = [...earlier, ...entries.flatMap(beatOf)].sort(([a], [b]) => a - b);
  const since = entries[0]?.at ?? Number.POSITIVE_INFINITY;
  const { burst_window: windowMs } = settings;
  const within = `within ${formatDuration(windowMs)}`;

  // A command that exits non-zero is logged as an error too, so a few among many good calls are ordinary work.
  const errors = peak(beats, since, windowMs, ({ call, error }) => (error >= call ? error : 0));
  const logins = peak(beats, since, windowMs, ({ login }) => login);
  const calls = peak(beats, since, SECOND, ({ call, error }) => call + error);
  const events: LogEvent[] = [];
  if (errors.count >= settings.error_burst) {
    const message = `${counted(errors.count, 'call')} to node ${node} failed ${within}.`;
    events.push({ reason: 'node-error-burst', subject: node, message, at: errors.at });
  }
  if (logins.count >= settings.login_burst) {
    const message = `${counted(logins.count, 'login')} as node ${node} failed ${within}.`;
    events.push({ reason: 'node-logins-failing', subject: node, message, at: logins.at });
  }
  if (rateLimit > 0 && calls.count >= rateLimit * NEAR_LIMIT) {
    const message = `Node ${node} got ${counted(calls.count, 'call')} in one second; the limit is ${rateLimit}.`;
    events.push({ reason: 'node-rate-high', subject: node, message, at: calls.at });
  }
  const newest = beats.at(-1)?.[0] ?? 0;
  return { events, beats: beats.filter(([at]) => newest - at < windowMs).slice(-MAX_BEATS) };
}

function beatOf({ at, kind, failed }: NamedEntry): Beat[] {
  if (failed) return [[at, kind === 'login' ? 'login' : 'error']];
  return kind === 'call' ? [[at, 'call']] : [];
}

/** The highest score of any window that ends at `since` or later. */
function peak(
  beats: Beat[],
  since: number,
  windowMs: number,
  score: (counts: Record<Beat[1], number>) => number,
): { count: number; at: number } {
  const counts = { call: 0, error: 0, login: 0 };
  let best = { count: 0, at: 0 };
  let first = 0;
  for (const [at, kind] of beats) {
    const before = score(counts);
    counts[kind]++;
    const hasRisen = score(counts) > before;
    for (let old = beats[first]; old && at - old[0] >= windowMs; old = beats[++first]) counts[old[1]]--;
    if (hasRisen && at >= since && score(counts) > best.count) best = { count: score(counts), at };
  }
  return best;
}
