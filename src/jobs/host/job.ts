import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job } from '../job.js';

const settings = z.object({
  min_free_mb: z.number().min(0).optional(),
  max_wal_mb: z.number().positive().default(256),
  max_drop_percent: z.number().min(0).max(100).default(20),
});

const reasons = ['enough-space', 'disk-low', 'wal-growing', 'messages-fell'] as const;

export type HostSettings = z.output<typeof settings>;
export type HostReason = (typeof reasons)[number];

export const hostJob: Job<HostSettings, HostReason> = {
  name: 'host',
  scope: 'home',
  schedules: { routine: '*/5 * * * *' },
  deadlineMs: 2 * MINUTE,
  settings,
  reasons,
  load: () => import('./look.js'),
};
