import type { Step } from '../supervisor/install/step.js';
import { EXIT, paint, print, printJson } from './output.js';
import type { Offer } from './secrets/offers.js';
import type { Session } from './session.js';

/** What `install` and `uninstall` print with `--json`. */
interface Outcome extends Record<string, unknown> {
  secrets: Offer;
  warnings: string[];
}

/** Takes the steps in order and ticks each off, or with `--dry-run` only lists them. Returns their words. */
export async function runSteps({ options, progress, shutdown }: Session, steps: Step[]): Promise<string[]> {
  for (const { words, run } of steps) {
    shutdown.throwIfAborted();
    if (words) progress(words);
    if (!options.dryRun) await run();
    if (words && !options.json) print(options.dryRun ? paint('dim', '- ') : paint('ok', '✓ '), words);
  }
  return steps.flatMap(({ words }) => words ?? []);
}

/** Prints what became of the keys and what is left for the operator, and sets the exit code. */
export function reportSetUp({ options }: Session, outcome: Outcome): void {
  const { secrets, warnings } = outcome;
  if (secrets.outcome === 'failed' || secrets.outcome === 'refused') process.exitCode = EXIT.failing;
  if (options.json) {
    printJson(outcome);
    return;
  }
  for (const line of secrets.lines) print(line);
  for (const warning of warnings) print(paint('unknown', '! '), warning);
}
