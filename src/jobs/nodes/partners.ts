import { MINUTE } from '../../system/duration.js';
import { type LogEvent, shown } from './events.js';
import type { Followed } from './follow.js';

/** Calls that one log has and the other has not yet, by request id. */
export type Unmatched = [id: string, call: { side: Side; at: number; action: string }][];

type Side = 'node' | 'server';

/** A command may run for ten minutes before the node logs it, and the server may give up on it sooner. */
const PARTNER_DUE_MS = 15 * MINUTE;
const MAX_UNMATCHED = 5000;

/** Where both logs carry request ids, each call of the node must be in both. */
export function matchPartners(
  name: string,
  known: Unmatched,
  logs: Record<Side, Followed>,
): { events: LogEvent[]; unmatched: Unmatched } {
  const waiting = new Map(known);
  for (const side of ['node', 'server'] as const) {
    for (const { node, kind, action, requestId, unreachable, at } of logs[side].entries) {
      if (!requestId || kind !== 'call' || unreachable || (side === 'server' && node !== name)) continue;
      const other = waiting.get(requestId);
      if (other && other.side !== side) waiting.delete(requestId);
      else waiting.set(requestId, { side, at, action });
    }
  }

  const events: LogEvent[] = [];
  for (const [id, { side, at, action }] of waiting) {
    if (Date.now() - at < PARTNER_DUE_MS) continue;
    waiting.delete(id);
    const otherSide = side === 'node' ? 'server' : 'node';
    const { idsSince } = logs[otherSide].state;
    if (idsSince === undefined || at < idsSince) continue;
    const message = `Request ${shown(id)} (${action}) of node ${name} is in the ${side}'s log but not in the ${otherSide}'s.`;
    events.push({ reason: 'node-call-unmatched', subject: name, detail: shown(id), message, at });
  }
  return { events, unmatched: [...waiting].slice(-MAX_UNMATCHED) };
}
