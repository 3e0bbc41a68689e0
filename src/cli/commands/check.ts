import type { Command } from 'commander';
import type { Finding, Job } from '../../jobs/job.js';
import { configuredJobs, controlsOf } from '../../supervisor/config/schema.js';
import { lookAt, profilesFor, toFinding } from '../../supervisor/look.js';
import { UsageError } from '../../system/errors.js';
import { reportFindings } from '../print-findings.js';
import { withExamples } from '../program.js';
import { openSession, type Session } from '../session.js';

export function define(command: Command): void {
  withExamples(command, ['check', 'check index --deep', 'check gateway retries --json'])
    .argument('[jobs...]', 'which jobs (default: all that are enabled)')
    .option('--deep', 'miss nothing, working on a snapshot; slow on a large store')
    .action(async (names: string[], { deep }: { deep?: boolean }) => {
      const session = await openSession(command);
      const findings = (await Promise.all(chooseJobs(session, names).map((job) => check(session, job, deep)))).flat();
      reportFindings(session, findings);
    });
}

function chooseJobs({ config }: Session, names: string[]): Job[] {
  const jobs = configuredJobs(config);
  if (names.length === 0) return jobs.filter((job) => controlsOf(config, job).enabled);
  return [...new Set(names.map((name) => name.toLowerCase()))].map((name) => {
    const job = jobs.find((each) => each.name === name);
    if (!job)
      throw new UsageError(`There is no job "${name}". The jobs are: ${jobs.map((each) => each.name).join(', ')}.`);
    return job;
  });
}

async function check(session: Session, job: Job, deep: boolean | undefined): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const profile of profilesFor(session, job)) {
    const observations = await lookAt(session, job, profile, deep ? 'deep' : 'routine');
    for (const observation of observations) findings.push(toFinding(job, profile, observation));
  }
  return findings;
}
