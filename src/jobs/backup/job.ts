import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job } from '../job.js';

const settings = z.object({});
const reasons = [] as const;

export type BackupSettings = z.output<typeof settings>;
export type BackupReason = (typeof reasons)[number];

export const backupJob: Job<BackupSettings, BackupReason> = {
  name: 'backup',
  scope: 'home',
  schedules: { routine: '*/15 * * * *' },
  deadlineMs: 2 * MINUTE,
  settings,
  reasons,
  load: () => import('./look.js'),
};
