import { setTimeout as sleep } from 'node:timers/promises';

type Falsy = false | 0 | '' | null | undefined;

/** Polls until `look` gives a truthy value, and returns it. A throw counts as "not yet". */
export async function until<T>(
  what: string,
  look: () => T | Falsy | Promise<T | Falsy>,
  { timeoutMs = 100_000 } = {},
): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  for (let pause = 25; ; pause = Math.min(pause * 1.5, 500)) {
    let cause: unknown;
    try {
      const value = await look();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    if (Date.now() > deadline) throw new Error(`Waited ${timeoutMs / 1000} s in vain for ${what}`, { cause });
    await sleep(pause);
  }
}
