import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job } from '../job.js';

const settings = z.object({});
const reasons = [] as const;

export type PostureSettings = z.output<typeof settings>;
export type PostureReason = (typeof reasons)[number];

export const postureJob: Job<PostureSettings, PostureReason> = {
  name: 'posture',
  scope: 'profile',
  schedules: { routine: '*/5 * * * *' },
  deadlineMs: 2 * MINUTE,
  settings,
  reasons,
  load: () => import('./look.js'),
};
