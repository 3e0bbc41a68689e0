import { execFileSync } from 'node:child_process';
import { existsSync, statSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { classifyError, readDatabase } from '#src/hermes/store/open.js';
import { takeSnapshot } from '#src/hermes/store/snapshot.js';
import { fileDigest, withStore } from '../../support/store.js';
import { dataOf, expectSqliteToAgree, snapshotOf, useStore } from '../../support/store-engine.js';
import { useHolder } from '../../support/store-holder.js';

const WRITE_WITHOUT_PAUSE = `db.pragma('synchronous = OFF');
  setInterval(db.transaction(() => db.exec(\`INSERT INTO messages (session_id, role, content, timestamp) VALUES ('s0', 'user', hex(randomblob(99)), 0);
    UPDATE sessions SET message_count = (SELECT count(*) FROM messages) WHERE id = 's0'\`)).immediate, 1)`;

test.each(['wal', 'delete'] as const)(
  'a snapshot in %s mode has the same rows, is private, and leaves the store alone',
  async (journalMode) => {
    const path = useStore({ journalMode });
    const digest = fileDigest(path);
    const snapshot = await snapshotOf(path);
    expect(statSync(snapshot).mode & 0o777).toBe(0o600);
    expect(fileDigest(path)).toBe(digest);
    expect(dataOf(snapshot)).toEqual(dataOf(path));
  },
);

test.each(['wal', 'delete'] as const)(
  'a snapshot in %s mode is of one instant, under a writer that never pauses',
  async (journalMode) => {
    const path = useStore({ journalMode, messages: 600 });
    withStore(path, (db) => db.exec("UPDATE sessions SET message_count = 600 WHERE id = 's0'"));
    await useHolder(path, WRITE_WITHOUT_PAUSE);
    const snapshot = await snapshotOf(path);
    const isWhole = "SELECT message_count = (SELECT count(*) FROM messages) FROM sessions WHERE id = 's0'";
    expect(readDatabase(snapshot, (db) => db.prepare(isWhole).pluck().get())).toBe(1);
    expectSqliteToAgree(snapshot);
  },
);

test('a store that is locked is busy, and no copy is left', async () => {
  const path = useStore({ journalMode: 'delete' });
  await useHolder(path, "db.exec('BEGIN EXCLUSIVE')");
  expect(classifyError(await snapshotOf(path).catch((error) => error))).toBe('busy');
  await expect(takeSnapshot(`${path}.none`, `${path}.copy`)).rejects.toThrow(/ENOENT/);
  expect(existsSync(`${path}.copy`)).toBe(false);
});

test('a file of junk is damaged, and a FIFO is unreadable without being opened', async () => {
  const path = useStore();
  writeFileSync(path, 'junk'.repeat(2000));
  execFileSync('mkfifo', [`${path}.fifo`]);
  expect(classifyError(await snapshotOf(path).catch((error) => error))).toBe('damaged');
  expect(classifyError(await snapshotOf(`${path}.fifo`).catch((error) => error))).toBe('unreadable');
});
