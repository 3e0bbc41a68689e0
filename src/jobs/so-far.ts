import type { ActionResult } from './remedy.js';

type SoFar = Pick<ActionResult, 'lines' | 'details'>;

const notes = new WeakMap<object, SoFar>();

/** Lets a remedy that throws say what it knew by then. The runner adds it to the refusal or the failure. */
export function noteSoFar(error: unknown, soFar: SoFar): void {
  if (error instanceof Error) notes.set(error, soFar);
}

export function notedSoFar(error: unknown): SoFar | undefined {
  return error instanceof Error ? notes.get(error) : undefined;
}
