import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job } from '../job.js';

const settings = z.object({});
const reasons = [] as const;

export type RetriesSettings = z.output<typeof settings>;
export type RetriesReason = (typeof reasons)[number];

export const retriesJob: Job<RetriesSettings, RetriesReason> = {
  name: 'retries',
  scope: 'home',
  schedules: { routine: '*/15 * * * * *' },
  deadlineMs: 2 * MINUTE,
  settings,
  reasons,
  load: () => import('./look.js'),
};
