import { inspect } from 'node:util';
import { sha256 } from '../system/digest.js';
import { REDACTED, rememberSecret } from './redact.js';

/** A value that prints redacted however it is logged, inspected or thrown. */
export class Secret {
  readonly #value: string;

  constructor(value: string) {
    this.#value = value;
    rememberSecret(value);
  }

  /** From a file, a pipe or a store, where `echo` and editors leave a final newline. Undefined if that is all there is. */
  static fromText(text: string | null | undefined): Secret | undefined {
    const value = text?.trim();
    return value ? new Secret(value) : undefined;
  }

  /** The form in which Hermes's auth.json names a key. */
  get fingerprint(): string {
    return `sha256:${sha256(this.#value).slice(0, 16)}`;
  }

  equals(other: Secret | undefined): boolean {
    return this.#value === other?.reveal();
  }

  reveal(): string {
    return this.#value;
  }

  toString(): string {
    return REDACTED;
  }

  toJSON(): string {
    return REDACTED;
  }

  [inspect.custom](): string {
    return REDACTED;
  }
}
