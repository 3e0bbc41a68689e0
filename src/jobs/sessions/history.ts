import { DAY } from '../../system/duration.js';
import type { Memory } from '../job.js';

/** When we reset each chat in the last day, by `idOf`. */
type OwnResets = Record<string, number[]>;

export function ownResets(memory: Memory): OwnResets {
  const entries = Object.entries(memory.get<OwnResets>('resets') ?? {})
    .map(([id, times]) => [id, times.filter((at) => Date.now() - at < DAY)] as const)
    .filter(([, times]) => times.length > 0);
  return Object.fromEntries(entries);
}

export function rememberResets(memory: Memory, ids: string[], at: number): void {
  const resets = ownResets(memory);
  for (const id of ids) resets[id] = [...new Set([...(resets[id] ?? []), at])];
  memory.set('resets', resets);
}
