import type { Step } from '../supervisor/install/step.js';
import { paint, print } from './output.js';
import type { Session } from './session.js';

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
