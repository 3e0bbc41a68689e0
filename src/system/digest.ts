import { createHash } from 'node:crypto';

/** A short value that changes when this JSON value does, for noticing a change without keeping the value. */
export function digestOf(value: unknown): string {
  return sha256(JSON.stringify(value)).slice(0, 12);
}

export function sha256(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}
