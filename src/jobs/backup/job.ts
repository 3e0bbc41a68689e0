import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job } from '../job.js';
import { duration } from '../settings.js';

const settings = z.object({
  keep: z.int().min(1).default(7),
  max_gib: z.number().positive().default(10),
  stale_after: duration.prefault('2d'),
});

const reasons = [
  'backup-fresh',
  'backup-due',
  'backup-missing',
  'backup-stale',
  'source-damaged',
  'source-missing',
  'backup-failed',
  'backup-interrupted',
  'backup-unusable',
  'backup-unrecognised',
  'no-backup',
  'no-room',
  'store-held',
  'store-changed',
  'restore-unproven',
  'restore-interrupted',
] as const;

export type BackupSettings = z.output<typeof settings>;
export type BackupReason = (typeof reasons)[number];

export const backupJob: Job<BackupSettings, BackupReason> = {
  name: 'backup',
  scope: 'profile',
  // The deep pass makes the nightly backup. The routine one makes the first, and any that the night missed.
  schedules: { routine: '7 * * * *', deep: '37 3 * * *' },
  deadlineMs: 2 * MINUTE,
  settings,
  reasons,
  load: () => import('./look.js'),
};
