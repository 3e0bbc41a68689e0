import type { LookContext, Observation } from '../job.js';
import type { ApprovalsReason, ApprovalsSettings } from './job.js';

export async function look(
  _context: LookContext<ApprovalsSettings>,
): Promise<Observation<ApprovalsSettings, ApprovalsReason>[]> {
  return [];
}
