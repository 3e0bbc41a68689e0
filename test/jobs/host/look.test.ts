import { rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { hostJob } from '#src/jobs/host/job.js';
import { freeBytes } from '#src/system/files.js';
import { useScratch } from '../../support/fixtures.js';
import { InProcessJob } from '../../support/in-process-job.js';
import { addMessages, createStore, withStore } from '../../support/store.js';
import { useHolder } from '../../support/store-holder.js';

async function useHost(settings = {}) {
  const scratch = await useScratch();
  const job = new InProcessJob(scratch, hostJob, { min_free_mb: 0, ...settings });
  const failing = async () => (await job.look()).filter(({ state }) => state === 'failing');
  return { scratch, job, failing, store: createStore(join(scratch.hermesHome, 'state.db')) };
}

test('a disk is low under the limit, once for all that is on it, and stays so until well above it', async () => {
  const { scratch, job } = await useHost();
  const withLimit = (share: number) =>
    job.look({ settings: { ...job.context.settings, min_free_mb: (freeBytes(scratch.home) / 1e6) * share } });
  expect(await withLimit(0.9)).toMatchObject([{ state: 'ok', subject: scratch.hermesHome }]);
  expect(await withLimit(1.1)).toMatchObject([{ reason: 'disk-low' }]);
  expect(await withLimit(0.9)).toMatchObject([{ reason: 'disk-low' }]);
  expect(await withLimit(0.7)).toMatchObject([{ state: 'ok' }]);
});

test('a WAL that a reader keeps from its checkpoint is reported with that reader, and a merely large file is not', async () => {
  const { store, failing } = await useHost({ max_wal_mb: 1 });
  await useHolder(store);
  const reader = await useHolder(store, "db.exec('BEGIN; SELECT count(*) FROM messages')");
  withStore(store, (db) => addMessages(db, 400));
  expect(await failing()).toMatchObject([
    { reason: 'wal-growing', message: expect.stringContaining(`pid ${reader.pid}`) },
  ]);

  await reader.end();
  withStore(store, (db) => db.pragma('wal_checkpoint(PASSIVE)'));
  expect(statSync(`${store}-wal`).size).toBeGreaterThan(1e6);
  expect(await failing()).toEqual([]);
});

test('a sudden fall of the message count is a notice for an hour, and a small one is nothing', async () => {
  const { store, job, failing } = await useHost();
  const keep = (count: number) => withStore(store, (db) => db.exec(`DELETE FROM messages WHERE id > ${count}`));
  expect(await failing()).toEqual([]);
  keep(340);
  expect(await failing()).toEqual([]);
  keep(100);
  const fell = [
    { reason: 'messages-fell', tone: 'notice', message: expect.stringContaining('from 340 messages to 100') },
  ];
  expect(await failing()).toMatchObject(fell);
  expect(await failing()).toMatchObject(fell);
  job.advanceClock(61 * 60_000);
  expect(await failing()).toEqual([]);
});

test('a store that vanishes has fallen to zero, but one that cannot be read has not', async () => {
  const { scratch, store, failing } = await useHost();
  await failing();
  for (const suffix of ['-wal', '-shm']) rmSync(store + suffix, { force: true });
  scratch.write(store, 'not a database, and long enough to be taken for one '.repeat(100));
  expect(await failing()).toEqual([]);
  rmSync(store);
  expect(await failing()).toMatchObject([{ message: expect.stringContaining('from 400 messages to 0') }]);
});
