// What the daemon's looks at a store write to the disk, and what they leave open.
import { copyFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { defaultProfile, stateDbPath } from '#src/hermes/home.js';
import { findHolders } from '#src/hermes/store/holders.js';
import { indexJob } from '#src/jobs/index/job.js';
import { look } from '#src/jobs/index/look.js';
import { journalJob } from '#src/jobs/journal/job.js';
import { contextFor, lookAt } from '#src/supervisor/look.js';
import { addMessage, createStore, withStore } from '../../support/store.js';
import { DAMAGE } from '../../support/store-damage.js';
import { useSupervisor } from '../../support/supervisor.js';

function useStore(size: 'small' | 'large') {
  const supervisor = useSupervisor();
  const profile = defaultProfile(supervisor.places.root);
  const path = createStore(stateDbPath(profile), { messages: 400 });
  if (size === 'large') withStore(path, (db) => db.exec('CREATE TABLE ballast AS SELECT zeroblob(18000000)'));
  const write = () => withStore(path, (db) => db.exec('UPDATE sessions SET started_at = started_at + 1'));
  /** The reasons that a look gives after a write, and whether it copied the store to the disk. */
  const lookAgain = async (pass = 'routine') => {
    write();
    const steps = [];
    const context = contextFor({ ...supervisor, progress: (step) => steps.push(step) }, indexJob, profile, { pass });
    const found = await look(context);
    return [
      (found.find(({ state }) => state !== 'ok') ?? found[0]).reason,
      ...(steps.includes('Copying state.db') ? ['copied'] : []),
    ];
  };
  return { supervisor, profile, path, lookAgain };
}

function useDamagedStore(size: 'small' | 'large') {
  const { path, lookAgain } = useStore(size);
  copyFileSync(path, `${path}.saved`);
  withStore(path, (db) => addMessage(db, 'newer than the copy'));
  DAMAGE.D11(path);
  return { path, lookAgain, putBack: () => copyFileSync(`${path}.saved`, path) };
}

test('a healthy small store is checked deeply with no copy on the disk', async () => {
  const { path, lookAgain } = useStore('small');
  expect([await lookAgain(), await lookAgain()]).toEqual([['index-healthy'], ['index-healthy']]);
  DAMAGE.D11(path);
  expect(await lookAgain()).toEqual(['store-damaged', 'copied']);
  expect(await lookAgain()).toEqual(['store-damaged']);
});

test.for(['small', 'large'] as const)(
  'a damaged %s store is copied once, and is seen to be mended in place',
  async (size) => {
    const { lookAgain, putBack } = useDamagedStore(size);
    expect(await lookAgain('deep')).toEqual(['store-damaged', 'copied']);
    for (let looks = 0; looks < 2; looks++) expect(await lookAgain()).toEqual(['store-damaged']);
    putBack();
    expect(await lookAgain()).toContain('index-healthy');
  },
);

test.for(['small', 'large'] as const)(
  'a %s store that is restored in place, and whose index breaks before the next look, is no longer called damaged',
  async (size) => {
    const { path, lookAgain, putBack } = useDamagedStore(size);
    expect(await lookAgain('deep')).toEqual(['store-damaged', 'copied']);
    expect(await lookAgain()).toEqual(['store-damaged']);
    putBack();
    DAMAGE.D4(path);
    expect(await lookAgain()).toEqual(['index-damaged', 'copied']);
  },
);

test('an index that is rebuilt by hand is seen to be mended', async () => {
  const { path, lookAgain } = useStore('large');
  DAMAGE.D4(path);
  expect(await lookAgain()).toEqual(['index-damaged', 'copied']);
  expect(await lookAgain()).toEqual(['index-damaged']);
  withStore(path, (db) => db.exec("INSERT INTO messages_fts_trigram(messages_fts_trigram) VALUES ('rebuild')"));
  expect(await lookAgain()).toEqual(['index-healthy', 'copied']);
});

test('the process that lives on between looks holds no database', async () => {
  const { supervisor, profile, path } = useStore('small');
  for (const job of [indexJob, journalJob]) {
    expect((await lookAt(supervisor, job, profile))[0].state).toBe('ok');
    expect(findHolders(path)).toEqual([]);
  }
});
