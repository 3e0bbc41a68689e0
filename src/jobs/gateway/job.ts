import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job } from '../job.js';

const settings = z.object({});
const reasons = [] as const;

export type GatewaySettings = z.output<typeof settings>;
export type GatewayReason = (typeof reasons)[number];

export const gatewayJob: Job<GatewaySettings, GatewayReason> = {
  name: 'gateway',
  scope: 'profile',
  schedules: { routine: '* * * * *' },
  deadlineMs: 2 * MINUTE,
  settings,
  reasons,
  load: () => import('./look.js'),
};
