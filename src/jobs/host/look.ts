import type { LookContext, Observation } from '../job.js';
import type { HostReason, HostSettings } from './job.js';

export async function look(_context: LookContext<HostSettings>): Promise<Observation<HostSettings, HostReason>[]> {
  return [];
}
