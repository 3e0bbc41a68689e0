import type { LookContext, Observation } from '../job.js';
import type { ContextReason, ContextSettings } from './job.js';

export async function look(
  _context: LookContext<ContextSettings>,
): Promise<Observation<ContextSettings, ContextReason>[]> {
  return [];
}
