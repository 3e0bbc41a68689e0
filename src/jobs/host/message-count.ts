import { type Profile, stateDbPath } from '../../hermes/home.js';
import { stampStore } from '../../hermes/store/stamp.js';
import { inChild } from '../../system/child.js';
import { formatTime, HOUR } from '../../system/duration.js';
import { formatCount } from '../../system/text.js';
import type { LookContext, Observation } from '../job.js';
import type { HostReason, HostSettings } from './job.js';

type Counter = typeof import('../../hermes/sessions/count.js');

interface Tally {
  stamp?: string;
  count: number;
  fall?: { from: number; to: number; at: number };
}

const COUNTER = new URL('../../hermes/sessions/count.js', import.meta.url);
/** `/undo` and the deletion of one short session stay below this. */
const SMALLEST_FALL = 50;
const SHOWN_FOR_MS = HOUR;

export async function fallenCounts(
  context: LookContext<HostSettings>,
): Promise<Observation<HostSettings, HostReason>[]> {
  await recount(context);
  return context.profiles.flatMap((profile) => {
    const fall = context.memory.get<Tally>(keyOf(profile))?.fall;
    if (!fall || Date.now() - fall.at > SHOWN_FOR_MS) return [];
    return {
      state: 'failing',
      reason: 'messages-fell',
      profile: profile.name,
      title: 'message count fell',
      message: `state.db went from ${formatCount(fall.from)} messages to ${formatCount(fall.to)} by ${formatTime(fall.at)}.`,
      hint: 'Unless you pruned sessions or restored a backup, see `hermes-upkeep backup list` before its copies rotate.',
      incident: `messages-fell:${profile.name}:${fall.at}`,
      tone: 'notice',
    };
  });
}

/** All the stores that have changed are counted in one process. */
async function recount({ profiles, memory, settings, signal }: LookContext<HostSettings>): Promise<void> {
  const changed = profiles
    .map((profile) => ({ key: keyOf(profile), path: stateDbPath(profile) }))
    .map(({ key, path }) => ({ key, path, stamp: stampStore(path)?.content, before: memory.get<Tally>(key) }))
    .filter(({ stamp, before }) => before?.stamp !== stamp);
  if (changed.length === 0) return;
  const counts = await inChild<Counter>(COUNTER, { signal }).countMessages(changed.map(({ path }) => path));
  for (const [index, { key, stamp, before }] of changed.entries()) {
    const count = counts[index];
    // The index job reports a store that cannot be read.
    if (count === undefined) continue;
    const from = before?.count ?? 0;
    const fell = from - count >= SMALLEST_FALL && from - count > (from * settings.max_drop_percent) / 100;
    memory.set(key, { stamp, count, fall: fell ? { from, to: count, at: Date.now() } : before?.fall } satisfies Tally);
  }
}

function keyOf({ name }: Profile): string {
  return `messages:${name}`;
}
