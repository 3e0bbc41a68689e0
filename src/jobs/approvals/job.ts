import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job } from '../job.js';

const settings = z.object({});
const reasons = [] as const;

export type ApprovalsSettings = z.output<typeof settings>;
export type ApprovalsReason = (typeof reasons)[number];

export const approvalsJob: Job<ApprovalsSettings, ApprovalsReason> = {
  name: 'approvals',
  scope: 'profile',
  schedules: { routine: '*/5 * * * *' },
  deadlineMs: 2 * MINUTE,
  settings,
  reasons,
  load: () => import('./look.js'),
};
