import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job, Observation } from '../job.js';

const settings = z.object({});
const reasons = [
  'no-plaintext',
  'plaintext-key',
  'loose-mode',
  'key-in-environment',
  'key-missing',
  'hand-over-broken',
  'file-unreadable',
  'store-unavailable',
  'store-not-durable',
  'needs-root',
  'other-home',
  'no-such-key',
  'keys-changed',
  'no-gateway-unit',
  'gateway-not-running',
  'gateway-not-connected',
  'hand-over-unsupported',
  'hand-over-unproven',
  'env-uneditable',
  'migration-undone',
  'migration-incomplete',
] as const;

export type SecretsSettings = z.output<typeof settings>;
type SecretsReason = (typeof reasons)[number];
export type SecretsObservation = Observation<SecretsSettings, SecretsReason>;

export const secretsJob: Job<SecretsSettings, SecretsReason> = {
  name: 'secrets',
  scope: 'home',
  schedules: { routine: '* * * * *', deep: '23 5 * * 0' },
  deadlineMs: 5 * MINUTE,
  settings,
  reasons,
  load: () => import('./look.js'),
};
