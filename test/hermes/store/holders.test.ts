import { readFileSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { expect, test } from 'vitest';
import { findHolders, locksAreIntact } from '#src/hermes/store/holders.js';
import { holdingStoreLocks, refuseIfStoreLocked } from '#src/hermes/store/lock-files.js';
import { readDatabase } from '#src/hermes/store/open.js';
import { useStore } from '../../support/store-engine.js';
import { useHolder } from '../../support/store-holder.js';

test.each(['wal', 'delete'] as const)(
  'a process that holds a store in %s mode is found, also through a link, with its locks intact',
  async (journalMode) => {
    const path = useStore({ journalMode, messages: 4 });
    expect(findHolders(path)).toEqual([]);
    const { pid } = await useHolder(path);
    await useHolder(useStore({ messages: 4 }));
    symlinkSync(path, `${path}.link`);
    expect(findHolders(`${path}.link`)).toMatchObject([{ pid }]);
    expect(locksAreIntact(findHolders(path))).toBe(true);
  },
);

test('a holder that dropped its lock on the file is not safe to write beside, but can be read beside', async () => {
  const path = useStore({ messages: 4 });
  await useHolder(path, "db.exec('DELETE FROM messages'); fs.closeSync(fs.openSync(path))");
  expect(locksAreIntact(findHolders(path))).toBe(false);
  expect(readDatabase(path, (db) => db.prepare('SELECT count(*) FROM messages').pluck().get())).toBe(0);
  expect(findHolders(path)[0].files.some(({ deleted }) => deleted)).toBe(false);
});

test('a store is not opened while its holder has lost the lock on the WAL index', async () => {
  const path = useStore({ messages: 4 });
  await useHolder(path, "fs.closeSync(fs.openSync(path + '-shm'))");
  const { mtimeMs } = statSync(`${path}-shm`);
  expect(() => readDatabase(path, (db) => db.pragma('schema_version'))).toThrow(/lost its locks/);
  expect(statSync(`${path}-shm`).mtimeMs).toBe(mtimeMs);
});

test('a deleted WAL is found and can still be read', async () => {
  const path = useStore({ messages: 4 });
  await useHolder(path, "db.exec(`UPDATE sessions SET title = 'zeppelin'`)");
  rmSync(`${path}-wal`);
  const holders = findHolders(path);
  const deleted = holders[0].files.filter((file) => file.deleted);
  expect(deleted).toMatchObject([{ part: 'wal' }]);
  expect(readFileSync(deleted[0].descriptor).includes('zeppelin')).toBe(true);
  expect(locksAreIntact(holders)).toBe(false);
});

test("Hermes's lock files exclude a second holder, and are free again after a failure", async () => {
  const path = useStore({ messages: 4 });
  const work = async () => {
    expect(() => refuseIfStoreLocked(path)).toThrow(`pid ${process.pid}`);
    await holdingStoreLocks(path, async () => {});
  };
  await expect(holdingStoreLocks(path, work)).rejects.toMatchObject({ reason: 'store-held' });
  expect(await holdingStoreLocks(path, async () => 'free')).toBe('free');
});
