import type { LookContext, Observation } from '../job.js';
import type { SessionsReason, SessionsSettings } from './job.js';

export async function look(
  _context: LookContext<SessionsSettings>,
): Promise<Observation<SessionsSettings, SessionsReason>[]> {
  return [];
}
