import type { Command } from 'commander';
import { DEFAULT_PROFILE, profileAt } from '../../hermes/home.js';
import { secretsJob } from '../../jobs/secrets/job.js';
import { lookAt, profilesFor, toFinding } from '../../supervisor/look.js';
import { verdictOf, worstState } from '../../supervisor/verdict.js';
import { EXIT, paint, print, printJson } from '../output.js';
import { printFinding } from '../print-findings.js';
import { openSession } from '../session.js';

export async function scan(command: Command): Promise<void> {
  const session = await openSession(command);
  const [home = profileAt(session.places.root, DEFAULT_PROFILE)] = profilesFor(session, secretsJob);
  const findings = (await lookAt(session, secretsJob, home, 'deep')).map((each) => toFinding(secretsJob, home, each));
  const state = worstState(findings.map((finding) => finding.state));
  process.exitCode = EXIT[state];
  if (session.options.json) return printJson({ findings });
  findings.forEach(printFinding);
  print(paint(state, verdictOf(findings)));
}
