import type { LookContext, Observation } from '../job.js';
import { diskSpace } from './disk.js';
import type { HostReason, HostSettings } from './job.js';
import { fallenCounts } from './message-count.js';
import { growingWals } from './wal.js';

export async function look(context: LookContext<HostSettings>): Promise<Observation<HostSettings, HostReason>[]> {
  return [...diskSpace(context), ...growingWals(context), ...(await fallenCounts(context))];
}
