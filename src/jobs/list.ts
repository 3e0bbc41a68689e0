import { approvalsJob } from './approvals/job.js';
import { backupJob } from './backup/job.js';
import { contextJob } from './context/job.js';
import { gatewayJob } from './gateway/job.js';
import { hostJob } from './host/job.js';
import { indexJob } from './index/job.js';
import type { Job } from './job.js';
import { nodesJob } from './nodes/job.js';
import { postureJob } from './posture/job.js';
import { retriesJob } from './retries/job.js';
import { secretsJob } from './secrets/job.js';
import { sessionsJob } from './sessions/job.js';

export const JOBS: readonly Job[] = [
  indexJob,
  gatewayJob,
  sessionsJob,
  retriesJob,
  backupJob,
  secretsJob,
  contextJob,
  approvalsJob,
  postureJob,
  nodesJob,
  hostJob,
];
