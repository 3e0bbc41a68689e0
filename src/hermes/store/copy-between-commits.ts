import { closeSync, fdatasyncSync, fstatSync, ftruncateSync, openSync, readSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Connection, holdingReadLock, openReadOnly, sqliteError } from './open.js';

const CHUNK_BYTES = 256 * 1024;
const FLUSH_BYTES = 4 * 1024 * 1024;
const UNLOCKED_PASSES = 6;
const PAUSE_MS = 100;
/** Hermes gives up on a write after 16 seconds. */
const LONGEST_LOCK_MS = 5000;

/**
 * Copies a database in rollback-journal mode, where a reader's lock stops every commit. Passes run without a lock, each
 * mending what differs, until one sees no commit from start to end. Only a writer that never pauses is made to wait,
 * for one last pass.
 */
export async function copyBetweenCommits(source: string, copy: number): Promise<void> {
  const db = openReadOnly(source);
  const original = openSync(source, 'r');
  try {
    for (let pass = 0; pass < UNLOCKED_PASSES; pass++) {
      const before = version(db, original);
      mendCopy(original, copy, () => fdatasyncSync(copy));
      if (version(db, original) === before) return;
      await sleep(PAUSE_MS);
    }
    holdingReadLock(db, () => {
      const deadline = performance.now() + LONGEST_LOCK_MS;
      mendCopy(original, copy, undefined, deadline);
    });
  } finally {
    // In this order: closing any descriptor of the file drops the locks that SQLite holds on it.
    db.close();
    closeSync(original);
  }
}

/** The change time gives away a transaction that spilled into the file and was then rolled back. */
function version(db: Connection, original: number): string {
  return holdingReadLock(
    db,
    () => `${db.pragma('data_version', { simple: true })} ${fstatSync(original, { bigint: true }).ctimeNs}`,
  );
}

function mendCopy(original: number, copy: number, flush?: () => void, deadline = Number.POSITIVE_INFINITY): void {
  const wanted = Buffer.allocUnsafe(CHUNK_BYTES);
  const present = Buffer.allocUnsafe(CHUNK_BYTES);
  let position = 0;
  let unflushed = 0;
  for (;;) {
    if (performance.now() > deadline) throw sqliteError('SQLITE_BUSY', 'the database is written too often to copy');
    const chunk = wanted.subarray(0, readSync(original, wanted, 0, CHUNK_BYTES, position));
    if (chunk.length === 0) break;
    if (!chunk.equals(present.subarray(0, readSync(copy, present, 0, chunk.length, position)))) {
      // A disk that fills up takes part of a write without an error.
      for (let done = 0; done < chunk.length; ) done += writeSync(copy, chunk, done, undefined, position + done);
      unflushed += chunk.length;
    }
    position += chunk.length;
    if (unflushed >= FLUSH_BYTES) {
      flush?.();
      unflushed = 0;
    }
  }
  ftruncateSync(copy, position);
}
