import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job } from '../job.js';

const settings = z.object({
  low_on_purpose: z.array(z.string().trim()).default([]),
});
const reasons = [
  'window-agrees',
  'window-margin',
  'window-mismatch',
  'window-invalid',
  'window-too-small',
  'window-unknown',
  'window-unreported',
  'compaction-point',
  'reasoning-padded',
] as const;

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
