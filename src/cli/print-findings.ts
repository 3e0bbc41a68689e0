import type { Finding } from '../jobs/job.js';
import { paint, print, printWrapped } from './output.js';

/** A heading line, then the message. A hint is not wrapped, so that a command in it can be copied. */
export function printFinding({ state, job, profile, subject, reason, message, hint }: Finding): void {
  print(
    paint(state, state.padEnd(8)),
    `${job} (${profile})${subject ? ` ${subject}` : ''}`,
    paint('dim', ` [${reason}]`),
  );
  printWrapped(message, '  ');
  if (hint) print('  → ', hint);
}
