import type { LookContext, Observation } from '../job.js';
import type { NodesReason, NodesSettings } from './job.js';

export async function look(_context: LookContext<NodesSettings>): Promise<Observation<NodesSettings, NodesReason>[]> {
  return [];
}
