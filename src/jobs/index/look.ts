import type { LookContext, Observation } from '../job.js';
import type { IndexReason, IndexSettings } from './job.js';

export async function look(_context: LookContext<IndexSettings>): Promise<Observation<IndexSettings, IndexReason>[]> {
  return [];
}
