import { closeSync, fdatasyncSync, openSync, rmSync, writeSync } from 'node:fs';
import { copyBetweenCommits } from './copy-between-commits.js';
import { type Connection, holdingReadLock, openReadOnly, sqliteError } from './open.js';

/** Each step is flushed on its own, so that Hermes's commits never queue behind one huge flush. */
const PAGES_PER_STEP = 1024;
const FORMAT_VERSIONS_OFFSET = 18;

/**
 * Copies a live database, damage included, as it stood at one instant. The copy is a single new file of mode 0600,
 * flushed to disk and in rollback-journal mode, so that reading it leaves nothing beside it. On failure there is no copy.
 */
export async function takeSnapshot(source: string, destination: string): Promise<void> {
  const copy = openSync(destination, 'wx+', 0o600);
  try {
    if (!(await copyIfInWalMode(source, destination, copy))) await copyBetweenCommits(source, copy);
    fdatasyncSync(copy);
  } catch (error) {
    for (const suffix of ['', '-journal']) rmSync(destination + suffix, { force: true });
    throw error;
  } finally {
    closeSync(copy);
  }
}

async function copyIfInWalMode(source: string, destination: string, copy: number): Promise<boolean> {
  const db = openReadOnly(source);
  try {
    if (!holdingReadLock(db, () => isInWalMode(db))) return false;
    // The open read transaction pins one version of the file, so Hermes's writes do not restart the copy.
    db.exec('BEGIN; PRAGMA schema_version');
    const { totalPages } = await db.backup(destination, {
      progress: () => {
        fdatasyncSync(copy);
        return PAGES_PER_STEP;
      },
    });
    // better-sqlite3 reports a copy that never got its lock as finished.
    if (totalPages === 0) throw sqliteError('SQLITE_BUSY', 'database is locked');
    writeSync(copy, Uint8Array.of(1, 1), 0, 2, FORMAT_VERSIONS_OFFSET);
    return true;
  } finally {
    db.close();
  }
}

/** Also works on a file whose schema does not parse. */
function isInWalMode(db: Connection): boolean {
  db.unsafeMode(true).pragma('writable_schema = ON');
  return db.pragma('journal_mode', { simple: true }) === 'wal';
}
