import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job } from '../job.js';

const settings = z.object({});
const reasons = [] as const;

export type SessionsSettings = z.output<typeof settings>;
export type SessionsReason = (typeof reasons)[number];

export const sessionsJob: Job<SessionsSettings, SessionsReason> = {
  name: 'sessions',
  scope: 'profile',
  schedules: { routine: '*/5 * * * *' },
  deadlineMs: 2 * MINUTE,
  settings,
  reasons,
  load: () => import('./look.js'),
};
