import { setTimeout as sleep } from 'node:timers/promises';

export interface WaitOptions {
  timeoutMs: number;
  everyMs?: number;
  signal?: AbortSignal;
}

/** Polls until `probe` gives something truthy. Undefined at the timeout, which a change of the clock does not move. */
export async function waitFor<T>(
  probe: () => T | Promise<T>,
  { timeoutMs, everyMs = 100, signal }: WaitOptions,
): Promise<T | undefined> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const result = await probe();
    if (result) return result;
    if (performance.now() >= deadline) return undefined;
    await sleep(everyMs, undefined, { signal });
  }
}
