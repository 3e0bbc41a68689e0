import type { LookContext, Observation } from '../job.js';
import type { SecretsReason, SecretsSettings } from './job.js';

export async function look(
  _context: LookContext<SecretsSettings>,
): Promise<Observation<SecretsSettings, SecretsReason>[]> {
  return [];
}
