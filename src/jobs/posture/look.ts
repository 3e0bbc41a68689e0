import type { LookContext, Observation } from '../job.js';
import type { PostureReason, PostureSettings } from './job.js';

export async function look(
  _context: LookContext<PostureSettings>,
): Promise<Observation<PostureSettings, PostureReason>[]> {
  return [];
}
