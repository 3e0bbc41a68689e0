import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { stampCache } from '../../system/files.js';
import { groupBy } from '../../system/group.js';
import { inReader } from '../../system/process/reader.js';
import { contentStamp } from '../databases.js';
import type { Profile } from '../home.js';
import type { CronRun, QueuedResult } from './query.js';

/** By job id, the newest first. */
type CronRuns = ReadonlyMap<string, CronRun[]>;

type Query = typeof import('./query.js');

const QUERY = new URL('./query.js', import.meta.url);
const cachedRuns = stampCache<Promise<CronRuns>>();
const cachedQueue = stampCache<Promise<QueuedResult[]>>();

export function cronRunsPath({ dir }: Profile): string {
  return join(dir, 'cron', 'executions.db');
}

export function cronQueuePath({ dir }: Profile): string {
  return join(dir, 'cron', 'deliveries.db');
}

/** Undefined where Hermes keeps no such record. */
export async function readCronRuns(profile: Profile, signal: AbortSignal): Promise<CronRuns | undefined> {
  const path = cronRunsPath(profile);
  if (!existsSync(path)) return undefined;
  return cachedRuns(path, contentStamp(path), async () =>
    groupBy(await inReader<Query>(QUERY, { signal }).listRuns(path), ({ jobId }) => jobId),
  );
}

/** The results that were left for the gateway to send, and have not gone out. */
export async function readCronQueue(profile: Profile, signal: AbortSignal): Promise<QueuedResult[]> {
  const path = cronQueuePath(profile);
  if (!existsSync(path)) return [];
  return cachedQueue(path, contentStamp(path), () => inReader<Query>(QUERY, { signal }).listUndelivered(path));
}
