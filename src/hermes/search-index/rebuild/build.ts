import { Refusal } from '../../../system/errors.js';
import { type Connection, openOwnCopy, SMALL_CACHE, thenClose } from '../../store/open.js';
import { ifReadable } from '../../store/result-codes.js';
import { type Damage, TRIGRAM_INDEX } from '../health.js';
import { BACKFILL_KEYS, sourceQuery, tableSql } from '../index-sql.js';
import { type Layout, readLayout } from '../layout.js';
import { lastMessageId, nulEvidence } from '../rows.js';
import { type SearchIndex, storedSql } from '../search-index.js';
import { attachDraft, type DraftIndex, wantedRows } from './draft.js';
import type { RebuildHints } from './hints.js';

/** Options that someone may have tuned on the old index. */
const KEPT_OPTIONS = ['automerge', 'crisismerge', 'usermerge', 'pgsz', 'secure-delete'];

/** FTS5 allows 2,000 segments in all. */
const WIDEST_MERGE = 500n;

export interface BuiltIndex extends DraftIndex {
  /** The old tables lie on damaged pages, so dropping them could free pages of other tables. */
  cutLoose: boolean;
  /** The old inline copy of the text can stay, once the rows listed in the draft are mended. */
  keepsCopy: boolean;
  lastId: bigint;
}

/** Builds new indexes from a snapshot, in a file of their own. Neither the snapshot nor the store is written. */
export function buildDrafts(snapshot: string, draftPath: string, damage: Damage[], hints: RebuildHints): BuiltIndex[] {
  return thenClose(openOwnCopy(snapshot), (db) => {
    const layout = readLayout(db);
    db.pragma(SMALL_CACHE);
    openOwnCopy(draftPath, { mayCreate: true }).close();
    attachDraft(db, draftPath);
    return chooseIndexes(layout, damage).map((index) => {
      const cutLoose = damage.some((found) => found.index === index.name && found.kind === 'pages');
      const stopsAtNul =
        index.name === TRIGRAM_INDEX &&
        (hints.stopsAtNul ?? ifReadable(() => nulEvidence(db, index)) ?? hints.lastWriterStopsAtNul);
      fill(db, { index, stopsAtNul });
      const keepsCopy = !cutLoose && ifReadable(() => listWrongCopies(db, index)) === true;
      return { index, stopsAtNul, cutLoose, keepsCopy, lastId: lastMessageId(db) };
    });
  });
}

/** Throws the Refusal that `buildDrafts` would. */
export function refuseUnbuildable(snapshot: string, damage: Damage[]): void {
  thenClose(openOwnCopy(snapshot), (db) => chooseIndexes(readLayout(db), damage));
}

export function isBackfilling({ meta }: Layout): boolean {
  return BACKFILL_KEYS.some((key) => meta.has(key));
}

/** Both indexes share one backfill, so it can only be ended for both. */
function chooseIndexes(layout: Layout, damage: Damage[]): SearchIndex[] {
  if (damage.length === 0 || !isBackfilling(layout)) {
    return layout.indexes.filter(({ name }) => damage.some(({ index }) => index === name));
  }
  if (layout.unrecognised.length === 0) return layout.indexes;
  throw new Refusal('index-unrecognised', `Hermes is filling ${layout.unrecognised}, whose definition is not known.`);
}

function fill(db: Connection, draft: DraftIndex): void {
  const { name } = draft.index;
  const setOption = (key: string, value: unknown): unknown =>
    db.prepare(`INSERT INTO draft.${name}(${name}, rank) VALUES (?, ?)`).run(key, value);
  db.exec(tableSql({ ...draft.index, source: 'inline' }, 'draft.'));
  db.exec(`CREATE TABLE draft.${name}_changed (id INTEGER PRIMARY KEY)`);

  // One wide merge at the end rewrites each token once, and leaves Hermes no merging to catch up on.
  setOption('automerge', 0n);
  setOption('crisismerge', WIDEST_MERGE);
  db.pragma('draft.journal_mode = OFF');
  // In two steps, since FTS5 would otherwise hold three copies of a long text while it tokenizes one.
  db.exec(`INSERT INTO draft.${name}_content SELECT * FROM (${wantedRows(draft)}) ORDER BY id`);
  db.exec(`INSERT INTO draft.${name}(${name}) VALUES ('rebuild')`);
  db.exec(`INSERT INTO draft.${name}(${name}) VALUES ('optimize')`);
  db.exec(`DELETE FROM draft.${name}_config WHERE k <> 'version'`);
  db.pragma('draft.journal_mode = MEMORY');

  for (const key of KEPT_OPTIONS) {
    ifReadable(() => {
      const value = db.prepare(`SELECT v FROM main.${name}_config WHERE k = ?`).pluck().safeIntegers().get(key);
      return value === undefined || setOption(key, value);
    });
  }
}

/** Rewriting only these rows of an inline copy saves most of the time under the lock. */
function listWrongCopies(db: Connection, index: SearchIndex): boolean {
  const copy = `${index.name}_content`;
  if (index.source !== 'inline' || !storedSql(index, copy)) return false;
  db.exec(`INSERT INTO draft.${index.name}_changed
    SELECT s.id FROM (${sourceQuery(index)}) s LEFT JOIN main.${copy} c USING (id) WHERE c.c0 IS NOT s.content
    UNION ALL SELECT id FROM main.${copy} WHERE id NOT IN (SELECT id FROM main.messages)`);
  return true;
}
