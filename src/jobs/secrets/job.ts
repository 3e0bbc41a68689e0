import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job } from '../job.js';

const settings = z.object({});
const reasons = [] as const;

export type SecretsSettings = z.output<typeof settings>;
export type SecretsReason = (typeof reasons)[number];

export const secretsJob: Job<SecretsSettings, SecretsReason> = {
  name: 'secrets',
  scope: 'profile',
  schedules: { routine: '23 * * * *' },
  deadlineMs: 5 * MINUTE,
  settings,
  reasons,
  load: () => import('./look.js'),
};
