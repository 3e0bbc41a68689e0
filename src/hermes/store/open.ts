import { existsSync, statSync } from 'node:fs';
import { basename, dirname } from 'node:path';
// biome-ignore lint/style/noRestrictedImports: this is the one way
import Database from 'better-sqlite3';
import { Refusal, unlessMissing } from '../../system/errors.js';
import { currentFence, FILE_REFUSED, isFenced, isOpenWithin, reach, refusal } from '../../system/fence.js';
import { followLinks } from '../../system/paths.js';
import { confineChild } from '../../system/process/confine-child.js';
import { openFiles } from '../../system/process/proc.js';
import { hasUnlockedWalIndex } from './holders.js';
import { classifyError, hasResultCode } from './result-codes.js';

export { classifyError, hasResultCode } from './result-codes.js';

export type Connection = Database.Database;

/** For a file that is read once, from end to end: a large cache would only add to the peak. */
export const SMALL_CACHE = 'cache_size = -2000';

/** How long a statement waits for another process's lock. */
const BUSY_TIMEOUT_MS = 2000;
const READ_LOCK_PATIENCE_MS = 3000;

/** Runs `read` on a read-only connection and closes it. Call it in a child process: SQLite cannot be interrupted. */
export function readDatabase<T>(path: string, read: (db: Connection) => T): T {
  return thenClose(openReadOnly(path), read);
}

export function thenClose<T>(db: Connection, use: (db: Connection) => T): T {
  try {
    return use(db);
  } finally {
    db.close();
  }
}

/** A read-only connection never checkpoints or unlinks the WAL, whatever became of the other processes' locks. */
export function openReadOnly(path: string): Connection {
  refuseHarmfulOpen(path);
  const open = (): Connection => new Database(path, { readonly: true, fileMustExist: true, timeout: BUSY_TIMEOUT_MS });
  if (!isFenced(path)) return open();

  // SQLite goes by the name, so what it has really opened is judged: before its first read, and again with the WAL.
  const before = ownDescriptors();
  const db = open();
  try {
    refuseStrayDescriptors(path, before);
    refuseOtherName(path, db);
    openSideFiles(db);
    refuseStrayDescriptors(path, before);
    return db;
  } catch (error) {
    db.close();
    throw error;
  }
}

/** `workFolder` is the folder of ours that the write needs: see `prepareWrite`. */
export function openForWriting(path: string, timeout: number, workFolder?: string): Connection {
  prepareWrite(path, workFolder);
  return new Database(path, { fileMustExist: true, timeout });
}

/**
 * A writer that closes last unlinks the WAL, and takes itself for the last if the others have lost their locks. So a
 * reader of ours outlasts it.
 */
export function closeLeavingWal(db: Connection): void {
  thenClose(new Database(db.name, { readonly: true, timeout: BUSY_TIMEOUT_MS }), (reader) => {
    reader.pragma('schema_version');
    db.close();
  });
}

/**
 * Under a sandbox it confines this child. No check of ours would do for a writer: a planted rollback journal can name
 * any file, and SQLite deletes that after playing the journal back.
 */
export function prepareWrite(path: string, workFolder?: string): void {
  if (!isFenced(path)) return;
  reach(path, 'write', () => {});
  loadSqlite();
  confineChild(workFolder);
}

/** SQLite reads only as it loads where to put its temporary files. */
export function loadSqlite(tempDir?: string): void {
  if (tempDir) process.env.SQLITE_TMPDIR = tempDir;
  new Database(':memory:').close();
}

/** For a snapshot or a draft in our own state folder, which nobody else has open. */
export function openOwnCopy(path: string, { mayCreate = false } = {}): Connection {
  return new Database(path, { fileMustExist: !mayCreate });
}

export function openImage(image: Buffer): Connection {
  return new Database(image);
}

/**
 * SQLite names the WAL after a link's target. In a folder that the agent can swap for a link, a target of another name
 * would be a way to the WAL of any database at all. A folder that is itself granted cannot be swapped.
 */
function refuseOtherName(path: string, db: Connection): void {
  const [{ file }] = db.pragma('database_list') as [{ file: string }];
  if (basename(file) === basename(path) || currentFence()?.write.includes(dirname(file))) return;
  const hint = `Name that file ${basename(path)} too, or remove the link.`;
  throw new Refusal(FILE_REFUSED, `${path} is a link to a file of another name, which is unsafe in a sandbox.`, hint);
}

/** A damaged file is for its reader to find so. */
function openSideFiles(db: Connection): void {
  try {
    holdingReadLock(db, () => {});
  } catch (error) {
    if (classifyError(error) !== 'damaged') throw error;
  }
}

function ownDescriptors(): Map<string, string> {
  return new Map(openFiles(process.pid)?.map(({ fdPath, target }) => [fdPath, target]));
}

function refuseStrayDescriptors(path: string, before: Map<string, string>): void {
  for (const [descriptor, target] of ownDescriptors()) {
    if (before.get(descriptor) !== target && !isOpenWithin(descriptor, 'read')) throw refusal(path, 'read');
  }
}

/**
 * Gets a read lock and holds it during `work`. In rollback-journal mode a busy writer leaves only brief gaps, which
 * SQLite's own wait, asking ten times a second, would miss.
 */
export function holdingReadLock<T>(db: Connection, work: () => T): T {
  const deadline = performance.now() + READ_LOCK_PATIENCE_MS;
  const usualTimeout = db.pragma('busy_timeout', { simple: true });
  db.pragma('busy_timeout = 1');
  db.exec('BEGIN');
  try {
    while (!tryReadLock(db, performance.now() > deadline));
    return work();
  } finally {
    if (db.inTransaction) db.exec('ROLLBACK');
    db.pragma(`busy_timeout = ${usualTimeout}`);
  }
}

function tryReadLock(db: Connection, isLastTry: boolean): boolean {
  try {
    db.pragma('schema_version');
    return true;
  } catch (error) {
    if (isLastTry || !hasResultCode(error, 'BUSY')) throw error;
    return false;
  }
}

/** Throws where merely opening the database would hang us or hurt its owner. */
export function refuseHarmfulOpen(path: string): void {
  const file = reach(path, 'read', (pinned) => statSync(pinned));
  if (!file.isFile()) throw sqliteError('SQLITE_CANTOPEN', `${path} is not a regular file`);
  if (isFenced(path)) refuseLinkedSideFiles(path);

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

/** SQLite follows no link at these, but would only say that it cannot open the file. */
function refuseLinkedSideFiles(path: string): void {
  const real = followLinks(path);
  for (const suffix of ['-wal', '-shm', '-journal']) unlessMissing(() => reach(real + suffix, 'read', () => {}));
}

export function sqliteError(code: string, message: string): Error {
  return new Database.SqliteError(message, code);
}

export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** Counts the rows of a FROM clause, with its conditions. */
export function countOf(db: Connection, from: string, values: unknown[] = []): number {
  return db.prepare(`SELECT count(*) FROM ${from}`).pluck().get(values) as number;
}
