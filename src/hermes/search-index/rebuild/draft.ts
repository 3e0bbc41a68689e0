// A draft is a new index in a file of its own, attached as `draft`. It keeps a copy of the text that it was built from,
// whatever the store's layout, so that it can be compared with the store and brought up to date.
import { type Connection, countOf } from '../../store/open.js';
import { TRIGRAM_INDEX } from '../health.js';
import { sourceQuery, upToNul } from '../index-sql.js';
import type { SearchIndex } from '../search-index.js';

export interface DraftIndex {
  index: SearchIndex;
  /** Hermes's SQLite is older than 3.48, and its trigram tokenizer reads no further than a NUL. */
  stopsAtNul: boolean;
}

export function attachDraft(db: Connection, path: string): void {
  db.prepare('ATTACH ? AS draft').run(path);
  // A draft is thrown away after any crash, and is read from end to end, for which large pages are quicker.
  db.exec('PRAGMA draft.page_size = 65536; PRAGMA draft.synchronous = OFF; PRAGMA draft.journal_mode = MEMORY');
  // SQLite sized the cache in small pages, and would fill sixteen times as much memory with large ones.
  db.pragma('draft.cache_size = -4000');
}

/** The rows that the draft should hold, with its columns named as in its copy of the text. */
export function wantedRows({ index, stopsAtNul }: DraftIndex): string {
  const isCut = stopsAtNul && index.name === TRIGRAM_INDEX;
  const texts = index.columns.map((column, at) => `${isCut ? upToNul(column) : column} AS c${at}`);
  return `SELECT id, ${texts} FROM (${sourceQuery(movesMark(index) ? { ...index, cut: undefined } : index)})`;
}

/** The ids above `afterId` of the rows that were added, edited or deleted since the draft last saw them. */
export function findChanges(db: Connection, draft: DraftIndex, afterId?: bigint): bigint[] {
  const { name } = draft.index;
  return db
    .prepare<{ afterId: bigint | number }, bigint>(
      `SELECT s.id FROM ${sideBySide(draft)} WHERE s.id > :afterId AND ${differs(draft)}
       UNION ALL SELECT id FROM draft.${name}_docsize d
       WHERE id > :afterId AND NOT EXISTS (SELECT 1 FROM (${wantedRows(draft)}) s WHERE s.id = d.id)`,
    )
    .pluck()
    .safeIntegers()
    .all({ afterId: afterId ?? Number.NEGATIVE_INFINITY });
}

/** Whether `findChanges` would find none, in one scan of the messages where that takes two. */
export function matchesStore(db: Connection, draft: DraftIndex): boolean {
  const sql = `SELECT count(*) AS wanted, total(${differs(draft)}) AS wrong FROM ${sideBySide(draft)}`;
  const { wanted, wrong } = db.prepare(sql).get() as { wanted: number; wrong: number };
  return wrong === 0 && wanted === countOf(db, `draft.${draft.index.name}_docsize`);
}

function sideBySide(draft: DraftIndex): string {
  return `(${wantedRows(draft)}) s LEFT JOIN draft.${draft.index.name}_content d USING (id)`;
}

function differs({ index }: DraftIndex): string {
  return `(d.id IS NULL OR ${index.columns.map((_, at) => `s.c${at} IS NOT d.c${at}`).join(' OR ')})`;
}

/** Indexes these rows again, as the store has them now. */
export function applyChanges(db: Connection, draft: DraftIndex, ids: bigint[]): void {
  const { name, columns } = draft.index;
  const remove = db.prepare(`DELETE FROM draft.${name} WHERE rowid = ?`);
  const insert = db.prepare(
    `INSERT INTO draft.${name}(rowid, ${columns}) SELECT * FROM (${wantedRows(draft)}) WHERE id = ?`,
  );
  const note = db.prepare(`INSERT OR IGNORE INTO draft.${name}_changed VALUES (?)`);
  for (const id of ids) for (const statement of [remove, insert, note]) statement.run(id);
  db.exec(`INSERT INTO draft.${name}(${name}) VALUES ('flush')`);
}

/** An external index that cuts tool output above a mark is rebuilt whole, and the mark moves up to the last message. */
export function movesMark({ source, cut }: SearchIndex): boolean {
  return source === 'messages' && cut?.aboveMark === true;
}
