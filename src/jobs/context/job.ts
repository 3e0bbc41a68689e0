import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job } from '../job.js';

const settings = z.object({});
const reasons = [] as const;

export type ContextSettings = z.output<typeof settings>;
export type ContextReason = (typeof reasons)[number];

export const contextJob: Job<ContextSettings, ContextReason> = {
  name: 'context',
  scope: 'profile',
  schedules: { routine: '*/15 * * * *' },
  deadlineMs: 2 * MINUTE,
  settings,
  reasons,
  load: () => import('./look.js'),
};
