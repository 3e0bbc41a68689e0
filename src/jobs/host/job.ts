import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job } from '../job.js';

const settings = z.object({});
const reasons = [] as const;

export type HostSettings = z.output<typeof settings>;
export type HostReason = (typeof reasons)[number];

export const hostJob: Job<HostSettings, HostReason> = {
  name: 'host',
  scope: 'profile',
  schedules: { routine: '*/5 * * * *' },
  deadlineMs: 2 * MINUTE,
  settings,
  reasons,
  load: () => import('./look.js'),
};
