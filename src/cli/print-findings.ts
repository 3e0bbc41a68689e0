import type { Finding } from '../jobs/job.js';
import { verdictOf, worstState } from '../supervisor/verdict.js';
import { EXIT, paint, print, printJson, printWrapped } from './output.js';
import type { Session } from './session.js';

/** Prints what a look found, and sets the exit code by the worst of it. */
export function reportFindings({ options }: Session, findings: Finding[]): void {
  const state = worstState(findings.map((finding) => finding.state));
  process.exitCode = EXIT[state];
  if (options.json) {
    printJson({ findings });
    return;
  }
  findings.forEach(printFinding);
  print(paint(state, findings.length > 0 ? verdictOf(findings) : 'There is nothing to check on this machine.'));
}

/** A heading line, then the message. A hint is not wrapped, so that a command in it can be copied. */
function printFinding({ state, job, profile, subject, reason, message, hint }: Finding): void {
  print(
    paint(state, state.padEnd(8)),
    `${job} (${profile})${subject ? ` ${subject}` : ''}`,
    paint('dim', ` [${reason}]`),
  );
  printWrapped(message, '  ');
  if (hint) print('  → ', hint);
}
