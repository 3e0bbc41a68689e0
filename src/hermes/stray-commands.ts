import { MINUTE } from '../system/duration.js';
import { allPids, commandLine } from '../system/proc.js';
import { waitFor } from '../system/wait.js';

const CHANGING_VERB = /^(schedule|unblock|pause|resume)$/;

/** Hermes's command outlives us if we are killed. This waits for one that parks or releases any of these. */
export async function awaitStrayCommands(items: { id: string }[], signal: AbortSignal): Promise<void> {
  const ids = new Set(items.map(({ id }) => id));
  const isStray = (words: string[]): boolean =>
    words.includes('hermes_cli.main') &&
    words.some((word) => CHANGING_VERB.test(word)) &&
    words.some((w) => ids.has(w));
  await waitFor(() => !allPids().map(commandLine).some(isStray), { timeoutMs: MINUTE, everyMs: 250, signal });
}
