import * as z from 'zod';
import { MINUTE } from '../../system/duration.js';
import type { Job } from '../job.js';

const settings = z.object({});
const reasons = [] as const;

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
