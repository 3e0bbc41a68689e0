import type { LookContext, Observation } from '../job.js';
import type { RetriesReason, RetriesSettings } from './job.js';

export async function look(
  _context: LookContext<RetriesSettings>,
): Promise<Observation<RetriesSettings, RetriesReason>[]> {
  return [];
}
