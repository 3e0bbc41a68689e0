import Database from 'better-sqlite3';
import { type Connection, classifyError } from '../open.js';
import { findLostTable, type Layout, readLayout } from './layout.js';
import { checkPages } from './pages.js';
import { hasFixedLeaves, judgeIndexes, probeIndex } from './probe.js';
import { checkIds, checkText, lastMessageId } from './rows.js';
import { forgetObjects, thenUndo } from './schema-edit.js';
import { scrubBlocks } from './scrub.js';
import { objectNames, type SearchIndex } from './search-index.js';
import { testWrite } from './test-write.js';
import { damagedStore, IndexFault, type Verdict } from './verdict.js';
import { saveVerified, type Verified } from './verified.js';

/**
 * Checks everything in a snapshot: its pages, and each index's structure, rows, text and triggers. The file is not
 * changed. The checksums of the indexes that pass go to `verifiedFile`, for routine checks to compare with.
 */
export function checkSnapshot(path: string, verifiedFile?: string): Verdict {
  const verified: Verified = {};
  const db = new Database(path, { fileMustExist: true });
  try {
    const verdict = judge(db, verified);
    if (verifiedFile) saveVerified(verifiedFile, verified);
    return verdict;
  } catch (error) {
    if (classifyError(error) !== 'damaged' || !(error instanceof Error)) throw error;
    return damagedStore(error.message);
  } finally {
    db.close();
  }
}

function judge(db: Connection, verified: Verified): Verdict {
  const layout = readLayout(db);
  // Trial writes stay in memory until they are undone.
  db.exec('PRAGMA journal_mode = MEMORY; PRAGMA cache_spill = OFF; PRAGMA foreign_keys = OFF');
  const lost = findLostTable(layout);
  if (lost) return damagedStore(lost);
  const { damaged, storeDamage } = checkPages(db, layout);
  if (storeDamage) return damagedStore(storeDamage);

  const unloadable = layout.indexes.filter(({ breaksSchema }) => breaksSchema).flatMap(({ name }) => objectNames(name));
  return judgeIndexes(db, layout, (index) =>
    thenUndo(db, () => {
      if (damaged.includes(index.name))
        throw new IndexFault('pages', 'lies on damaged pages', !canWrite(db, index, layout));
      if (!index.breaksSchema) forgetObjects(db, unloadable);
      verified[index.name] = checkIndex(db, index, layout);
    }),
  );
}

function checkIndex(db: Connection, index: SearchIndex, layout: Layout): Verified[keyof Verified] {
  probeIndex(db, index, layout);
  const scrub = hasFixedLeaves(db, index) ? scrubBlocks(db, index.name, Number.POSITIVE_INFINITY) : undefined;
  checkIds(db, index, Number.NEGATIVE_INFINITY, Number.POSITIVE_INFINITY);
  testWrite(db, index.name);
  checkText(db, index);
  return { blocks: scrub?.memory, lastId: lastMessageId(db) };
}

function canWrite(db: Connection, index: SearchIndex, layout: Layout): boolean {
  const { damage } = judgeIndexes(db, { ...layout, indexes: [index] }, () => probeIndex(db, index, layout));
  return !damage.some(({ failsWrites }) => failsWrites);
}
