import { homedir } from 'node:os';
import { resolve } from 'node:path';
import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job } from '../job.js';
import { choice, duration } from '../settings.js';

const settings = z.object({
  accept: z
    .array(
      z.strictObject({
        key: z.string().trim().min(1),
        reason: z.string({ error: 'Say why this risk is accepted' }).trim().min(1, 'Say why this risk is accepted'),
        profile: z.string().trim().toLowerCase().optional(),
      }),
    )
    .default([]),
});

const unwatched = choice(['deny', 'approve']).default('deny');

const harden = z.strictObject({
  terminal_backend: choice(['docker', 'local']).default('docker'),
  ephemeral: z.boolean().default(true),
  lifetime: duration.pipe(z.number().positive()).prefault('300s'),
  mount_cwd: z.boolean().default(false),
  network: z.boolean().default(false),
  forward_env: z.array(z.string()).default([]),
  loop_hard_stop: z.boolean().default(true),
  approvals: choice(['manual', 'smart', 'off']).default('manual'),
  cron_approvals: unwatched,
  single_query_approvals: unwatched,
  unattended_approvals: unwatched,
  max_turns: z.int().positive().default(30),
  subagent_auto_approve: z.boolean().default(false),
  session_reset: choice(['both', 'idle', 'daily', 'none']).default('both'),
  local_first: z.boolean().default(false),
});

const paths = z
  .array(
    z
      .string({ error: 'Expected a path' })
      .regex(/^(?:\/|~\/|~$)\P{Cc}*$/u, 'Expected a path that starts with / or ~/')
      .transform((path) => resolve(path.replace(/^~/, homedir))),
  )
  .default([]);
const ports = z.array(z.int().min(0).max(65535)).optional();

const sandbox = z.strictObject({
  read: paths,
  write: paths,
  sockets: paths,
  connect_ports: ports,
  listen_ports: ports,
  unix_sockets: z.boolean().default(true),
});

const reasons = [
  'posture-summary',
  'posture-advice',
  'posture-accepted',
  'posture-unsafe',
  'posture-weakened',
  'config-malformed',
  'config-uneditable',
  'config-changed',
  'harden-approvals-off',
  'harden-inline-secret',
  'harden-cloud-endpoint',
  'harden-incomplete',
  'landlock-unavailable',
  'sandbox-too-wide',
  'sandbox-no-unit',
  'sandbox-unit-unsupported',
  'sandbox-blocks-engine',
  'sandbox-blocks-hermes',
] as const;

export type PostureSettings = z.output<typeof settings> & {
  harden: z.output<typeof harden>;
  sandbox: z.output<typeof sandbox>;
};
export type PostureReason = (typeof reasons)[number];

export const postureJob: Job<PostureSettings, PostureReason> = {
  name: 'posture',
  scope: 'profile',
  schedules: { routine: '*/5 * * * *' },
  deadlineMs: 2 * MINUTE,
  settings,
  sections: { harden, sandbox },
  reasons,
  load: () => import('./look.js'),
};
