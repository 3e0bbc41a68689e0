import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job } from '../job.js';

const settings = z.object({});
const reasons = [] as const;

export type IndexSettings = z.output<typeof settings>;
export type IndexReason = (typeof reasons)[number];

export const indexJob: Job<IndexSettings, IndexReason> = {
  name: 'index',
  scope: 'profile',
  schedules: { quick: '*/5 * * * * *', routine: '*/5 * * * *', deep: '17 4 * * *' },
  deadlineMs: 5 * MINUTE,
  settings,
  reasons,
  load: () => import('./look.js'),
};
