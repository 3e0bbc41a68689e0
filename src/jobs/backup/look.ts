import type { LookContext, Observation } from '../job.js';
import type { BackupReason, BackupSettings } from './job.js';

export async function look(
  _context: LookContext<BackupSettings>,
): Promise<Observation<BackupSettings, BackupReason>[]> {
  return [];
}
