import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job } from '../job.js';
import { duration } from '../settings.js';

const failures = z.int().min(1).max(20);

const settings = z.object({
  card_failures: failures.default(1),
  cron_failures: failures.default(2),
  unknown_failures: failures.default(5),
  auto_release: z.boolean().default(true),
  billing_retry: duration.prefault('1h'),
  alert_delay: duration.prefault('30s'),
});

const reasons = [
  'context-overflow',
  'auth-failed',
  'model-missing',
  'billing-failed',
  'cron-config',
  'unknown-failure',
  'rate-limited',
  'transient-failure',
  'interrupted',
  'release-due',
  'nothing-failing',
  'board-unreadable',
  'cron-unreadable',
  'worker-log-unreadable',
  'park-failed',
  'unpark-failed',
  'not-parked',
] as const;

export type RetriesSettings = z.output<typeof settings>;
export type RetriesReason = (typeof reasons)[number];

export const retriesJob: Job<RetriesSettings, RetriesReason> = {
  name: 'retries',
  scope: 'home',
  schedules: { quick: '*/5 * * * * *', routine: '* * * * *' },
  deadlineMs: 2 * MINUTE,
  settings,
  reasons,
  load: () => import('./look.js'),
};
