import { readdirSync, readFileSync } from 'node:fs';
import { withStore } from '../../test/support/store.js';
import type { Rig } from './rig.js';

export interface Sample {
  rssMb: number;
  descriptors: number;
}

/** Replays the writer's log, and compares every row that it ever wrote with the store. */
export function compareWrites({ scratch, store }: Rig) {
  const allowed = new Map<string, Set<string | null>>();
  const stored = { insert: 0, edit: 0, delete: 0 };
  let tried: { kind: string; content: string | null };
  for (const line of scratch.read('writes.jsonl').split('\n').slice(0, -1)) {
    const { key, outcome, ...write } = JSON.parse(line);
    if (!allowed.has(key)) allowed.set(key, new Set([null]));
    if (outcome === 'stored') {
      allowed.set(key, new Set([tried.content]));
      stored[tried.kind]++;
    } else if (outcome === 'failed') {
      allowed.get(key).delete(tried.content);
    } else {
      tried = write;
      allowed.get(key).add(write.content);
    }
  }
  const query = "SELECT tool_call_id, content FROM messages WHERE role = 'soak'";
  const rows = new Map(withStore(store, (db) => db.prepare<[], [string, string]>(query).raw().all()));
  const keys = new Set([...allowed.keys(), ...rows.keys()]);
  return { stored, wrong: [...keys].filter((key) => !allowed.get(key)?.has(rows.get(key) ?? null)).length };
}

export function sample(pid: number): Sample {
  const rssKb = Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]);
  return { rssMb: Math.round(rssKb / 1024), descriptors: readdirSync(`/proc/${pid}/fd`).length };
}

/** Medians of the second quarter of the samples, when the daemon is warm, and of the last. */
export function trend(samples: Sample[], key: keyof Sample): [early: number, late: number] {
  const median = (quarter: number) => {
    const part = samples.slice((samples.length * quarter) / 4, (samples.length * (quarter + 1)) / 4);
    return part.map((each) => each[key]).sort((a, b) => a - b)[part.length >> 1];
  };
  return [median(1), median(3)];
}
