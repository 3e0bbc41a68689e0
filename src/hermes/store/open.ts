import { existsSync, statSync } from 'node:fs';
import Database from 'better-sqlite3';
import { hasUnlockedWalIndex } from './holders.js';

export type Connection = Database.Database;

/** Why a database could not be read. Only `damaged` says anything about its content. */
export type Trouble = 'busy' | 'damaged' | 'unreadable';

export interface OpenOptions {
  /** How long a statement waits for another process's lock. */
  busyTimeoutMs?: number;
}

const BUSY_TIMEOUT_MS = 2000;

/** Runs `read` on a read-only connection and closes it. Call it in a child process: SQLite cannot be interrupted. */
export function readDatabase<T>(path: string, read: (db: Connection) => T, options: OpenOptions = {}): T {
  const db = openReadOnly(path, options);
  try {
    return read(db);
  } finally {
    db.close();
  }
}

/** A read-only connection never checkpoints or unlinks the WAL, whatever became of the other processes' locks. */
export function openReadOnly(path: string, { busyTimeoutMs = BUSY_TIMEOUT_MS }: OpenOptions = {}): Connection {
  refuseHarmfulOpen(path);
  return new Database(path, { readonly: true, fileMustExist: true, timeout: busyTimeoutMs });
}

/** Throws where merely opening the database would hang us or hurt its owner. */
export function refuseHarmfulOpen(path: string): void {
  const file = statSync(path);
  if (!file.isFile()) throw sqliteError('SQLITE_CANTOPEN', `${path} is not a regular file`);

  // SQLite creates missing WAL files, and only root can hand them to the database's owner.
  const user = process.geteuid?.();
  if (user !== 0 && user !== file.uid && !existsSync(`${path}-shm`)) {
    throw sqliteError('SQLITE_CANTOPEN', `${path} belongs to user ${file.uid}; run this as that user`);
  }

  // The first to lock the WAL index truncates it, which kills a process that still has it mapped.
  if (hasUnlockedWalIndex(path)) {
    throw sqliteError('SQLITE_BUSY', `a process has ${path} open but has lost its locks, so opening it is unsafe`);
  }
}

/** Goes by result code, because SQLite uses the same words for damage and for lock contention. */
export function classifyError(error: unknown): Trouble {
  if (hasResultCode(error, 'BUSY', 'LOCKED', 'PROTOCOL')) return 'busy';
  return hasResultCode(error, 'CORRUPT', 'NOTADB') ? 'damaged' : 'unreadable';
}

/** Whether the error has one of these result codes, or an extended code under it. */
export function hasResultCode(error: unknown, ...names: string[]): error is Error {
  const code = error instanceof Error && 'code' in error ? `${error.code}_` : '';
  return names.some((name) => code.startsWith(`SQLITE_${name}_`));
}

export function sqliteError(code: string, message: string): Error {
  return new Database.SqliteError(message, code);
}

export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}
