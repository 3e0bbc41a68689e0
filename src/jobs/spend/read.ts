import * as z from 'zod';
import { findCronJob } from '../../hermes/cron/jobs.js';
import { contentStamp } from '../../hermes/databases.js';
import { stateDbPath } from '../../hermes/home.js';
import { type Spender, sumOf, type Use } from '../../hermes/spend/use.js';
import { redact } from '../../secrets/redact.js';
import { DAY } from '../../system/duration.js';
import { stampCache } from '../../system/files.js';
import { inReader } from '../../system/process/reader.js';
import { counted, oneLine } from '../../system/text.js';
import { titleOf } from '../quote.js';
import type { Context } from './job.js';

/** Enough for a weekly job to have a habit. */
export const HABIT_DAYS = 30;
/** Shorter turns say nothing of a habit that could excuse a long one. */
const MIN_TURN_CALLS = 50;
const QUERY = new URL('../../hermes/spend/query.js', import.meta.url);
const readingsShape = z.record(
  z.string(),
  z.array(z.object({ at: z.number(), usd: z.number(), tokens: z.number(), calls: z.number() })),
);

const cached = stampCache<Promise<Spender[]>>();

/** An unchanged store costs two `stat` calls. */
export function readSpenders({ profile, memory, settings, signal }: Context): Promise<Spender[]> {
  const path = stateDbPath(profile);
  const minTurnCalls = Math.min(MIN_TURN_CALLS, settings.max_turn_calls ?? MIN_TURN_CALLS);
  return cached(path, `${contentStamp(path)} ${minTurnCalls}`, async () => {
    const { spenders, readings } = await inReader<typeof import('../../hermes/spend/query.js')>(QUERY, {
      signal,
    }).readSpending(path, {
      since: Date.now() - (HABIT_DAYS + 1) * DAY,
      minTurnCalls,
      readings: memory.get('readings', readingsShape) ?? {},
    });
    memory.set('readings', readings);
    return spenders;
  });
}

export function useSince({ slices }: Spender, since: number): Use {
  return sumOf(slices.filter(({ at }) => at >= since));
}

/** `cron job "inbox watch" (1a2b)`, `telegram session "Trip" (20270102_…)`. */
export function nameOf({ profile }: Context, { kind, id, source, title }: Spender): string {
  const name = kind === 'cron' ? findCronJob(profile, id)?.name : title;
  const noun = kind === 'cron' ? 'cron job' : `${source} session`;
  return oneLine(redact(name ? `${noun} "${titleOf(name)}" (${id})` : `${noun} ${id}`), 160);
}

/** `$3.90, 1,300,500 tokens and 3 calls`. A model that costs nothing has no price to show. */
export function describeUse({ usd, tokens, calls }: Use): string {
  const cost = usd >= 0.005 ? `$${usd.toFixed(2)}, ` : '';
  return `${cost}${counted(Math.round(tokens), 'token')} and ${counted(Math.round(calls), 'call')}`;
}
