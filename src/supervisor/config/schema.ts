import { isAbsolute } from 'node:path';
import * as z from 'zod';
import { customCheck, customJob } from '../../jobs/custom/job.js';
import type { Job, Pass } from '../../jobs/job.js';
import { JOBS } from '../../jobs/list.js';
import { duration, httpUrl, schedule, sharedSettings } from '../../jobs/settings.js';

const jobControls = z.strictObject({
  enabled: z.boolean().default(true),
  observe_only: z.boolean().optional(),
  schedule: schedule.optional(),
  quick_schedule: schedule.optional(),
  deep_schedule: schedule.optional(),
  deadline: duration.optional(),
});

type JobControls = z.output<typeof jobControls>;

const checkName = z
  .string()
  .regex(/^[a-z][a-z0-9_-]{0,31}$/, 'Expected a name of up to 32 lower-case letters, digits and dashes')
  .refine((name) => !JOBS.some((job) => job.name === name), 'A built-in job has this name');

const ownSettings = z.strictObject({
  ...sharedSettings.shape,
  observe_only: z.boolean().default(false),
  jobs: z.strictObject(Object.fromEntries(JOBS.map((job) => [job.name, sectionOf(job)]))).prefault({}),
  checks: z.record(checkName, customCheck).default({}),
  alerts: z.strictObject({ remind_every: duration.prefault('24h'), digest_schedule: schedule.optional() }).prefault({}),
  heartbeat: z.strictObject({ url: httpUrl.optional(), schedule: schedule.default('*/5 * * * *') }).prefault({}),
  metrics: z
    .strictObject({ textfile: z.string().refine(isAbsolute, 'Expected an absolute path').optional() })
    .prefault({}),
  audit: z.strictObject({ keep: duration.prefault('365d') }).prefault({}),
});

export type Config = z.output<typeof ownSettings> & Record<string, unknown>;

export const configSchema: z.ZodType<Config> = ownSettings.extend(
  Object.fromEntries(
    JOBS.flatMap((job) => Object.entries(job.sections ?? {})).map(([name, section]) => [name, section.prefault({})]),
  ),
) as z.ZodType as z.ZodType<Config>;

/** The built-in jobs and the operator's own, with the schedules and deadlines that the config gives them. */
export function configuredJobs(config: Config): Job[] {
  const builtIn = JOBS.map((job) => {
    const controls = controlsOf(config, job);
    const { routine, quick, deep } = job.schedules;
    const schedules = {
      routine: controls.schedule ?? routine,
      quick: controls.quick_schedule ?? quick,
      deep: controls.deep_schedule ?? deep,
    };
    return { ...job, schedules, deadlineMs: controls.deadline ?? job.deadlineMs };
  });
  return [...builtIn, ...Object.entries(config.checks).map(([name, check]) => customJob(name, check))];
}

export function controlsOf(config: Config, { name }: Job): JobControls {
  return config.jobs[name] ?? { enabled: true };
}

export function settingsOf<Settings>(config: Config, job: Job<Settings>): Settings {
  const sections = Object.keys(job.sections ?? {}).map((name) => [name, config[name]]);
  return { ...config.jobs[job.name], ...Object.fromEntries(sections) };
}

function sectionOf(job: Job): z.ZodType<JobControls> {
  const { quick_schedule, deep_schedule, ...always } = jobControls.shape;
  const has = (pass: Pass): boolean => job.schedules[pass] !== undefined;
  const passes = { ...(has('quick') && { quick_schedule }), ...(has('deep') && { deep_schedule }) };
  return z.strictObject({ ...always, ...passes, ...job.settings.shape }).prefault({}) as z.ZodType<JobControls>;
}
