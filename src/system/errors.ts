/** An error that we foresaw: it has a stable code, and where there is one, the next thing to do. */
export class KnownError extends Error {
  constructor(
    readonly reason: string,
    message: string,
    readonly hint?: string,
  ) {
    super(message);
    this.name = new.target.name;
  }
}

/** We chose not to act, and changed nothing. */
export class Refusal extends KnownError {}

/** The command line or the config is wrong. Exit code 2. */
export class UsageError extends KnownError {
  constructor(message: string, hint?: string) {
    super('usage', message, hint);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system or SQLite error, such as `ENOENT` or `SQLITE_BUSY`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

export function hasReason(error: unknown, reason: string): boolean {
  return error instanceof KnownError && error.reason === reason;
}

export function hintOf(error: unknown): string | undefined {
  return error instanceof KnownError ? error.hint : undefined;
}

/** The message, and then the next thing to do, if there is one. */
export function messageAndHint(error: unknown, separator = ' '): string {
  return [messageOf(error), hintOf(error)].filter(Boolean).join(separator);
}

/** Undefined if `read` throws an error that we foresaw, or, given a `reason`, that one alone. */
export function unlessKnown<T>(read: () => T, reason?: string): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof KnownError && error.reason === (reason ?? error.reason)) return undefined;
    throw error;
  }
}

export function isDiskFull(error: unknown): boolean {
  return ['ENOSPC', 'EDQUOT', 'SQLITE_FULL'].includes(codeOf(error) ?? '');
}

/** Undefined if `read` throws anything at all. */
export function unlessFailing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** Undefined if `read` finds no such file. */
export function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR') return undefined;
    throw error;
  }
}

/** Undefined if `read` meets a file that is closed to us. */
export function unlessClosed<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) === 'EACCES') return undefined;
    throw error;
  }
}
