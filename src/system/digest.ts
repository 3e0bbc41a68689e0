import { createHash } from 'node:crypto';

/** A short value that changes when this JSON value does, for noticing a change without keeping the value. */
export function digestOf(value: unknown): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 12);
}
