import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job } from '../job.js';
import { duration } from '../settings.js';

const settings = z.object({
  // Over a day, so that a daily job's refusal stays one incident.
  report_for: duration.prefault('36h'),
});
const reasons = [
  'no-refusals',
  'command-refused',
  'approval-pending',
  'command-allowed',
  'restart-needed',
  'transcript-unreadable',
  'refusal-not-found',
  'no-safe-entry',
  'allowlist-managed',
] as const;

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
