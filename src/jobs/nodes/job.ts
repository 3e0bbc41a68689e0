import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job } from '../job.js';
import { duration } from '../settings.js';

const settings = z.object({
  node_dirs: z.array(z.string().min(1)).default(['~/.hermes-node', '~/.hermes-nodes']),
  burst_window: duration.prefault('5m'),
  error_burst: z.int().min(1).max(1000).default(10),
  login_burst: z.int().min(1).max(1000).default(3),
  disconnected_after: duration.prefault('10m'),
});

const reasons = [
  'node-path-outside',
  'node-error-burst',
  'node-logins-failing',
  'node-rate-high',
  'node-log-shrank',
  'node-log-skipped',
  'node-disconnected',
  'node-call-unmatched',
  'node-token-exposed',
  'node-tokens-missing',
  'node-allowlist-wide',
  'node-no-tls',
  'node-unreadable',
  'node-quiet',
] as const;

export type NodesSettings = z.output<typeof settings>;
export type NodesReason = (typeof reasons)[number];

export const nodesJob: Job<NodesSettings, NodesReason> = {
  name: 'nodes',
  scope: 'home',
  schedules: { routine: '* * * * *' },
  deadlineMs: 2 * MINUTE,
  settings,
  reasons,
  load: () => import('./look.js'),
};
