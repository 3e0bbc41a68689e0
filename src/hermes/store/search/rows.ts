import { type Connection, countOf } from '../open.js';
import { indexedValues, isBackfilled, sourceQuery, upToNul } from './index-sql.js';
import { editSchema } from './schema-edit.js';
import { type SearchIndex, TOOL_CUT_LENGTH } from './search-index.js';
import { varintAt } from './varints.js';
import { IndexFault, TRIGRAM_INDEX } from './verdict.js';

/** Compares the ids in the index with those of the messages, within a range. */
export function checkIds(db: Connection, index: SearchIndex, from: number, to: number): void {
  const { name, source, columns } = index;
  // The oldest layout was filled without the messages that have no text.
  const hasText = source === 'messages' && columns.length === 1 ? 'AND content IS NOT NULL' : '';
  const missing = countOf(
    db,
    `(${sourceQuery(index)}) s WHERE id BETWEEN ? AND ? AND ${isBackfilled(index, 's')} ${hasText}
     AND NOT EXISTS (SELECT 1 FROM main.${name}_docsize d WHERE d.id = s.id)`,
    [from, to],
  );
  if (missing > 0) throw new IndexFault('rows', `lacks ${missing} of the messages`);

  const extra = countOf(
    db,
    `main.${name}_docsize d WHERE id BETWEEN ? AND ? AND NOT EXISTS (SELECT 1 FROM (${allowedRows(index)}) s WHERE s.id = d.id)`,
    [from, to],
  );
  if (extra > 0) throw new IndexFault('rows', `still holds ${extra} of the messages that are gone`);
}

/** Whether the newest text with a NUL in it was indexed only up to there. Nothing if there is none that would tell. */
export function nulEvidence(db: Connection, index: SearchIndex): boolean | undefined {
  const newest = db
    .prepare<[], { sz: unknown; length: number }>(
      `SELECT sz, length(content) AS length FROM (${sourceQuery(index)}) CROSS JOIN main.${index.name}_docsize USING (id)
       WHERE octet_length(content) > octet_length(${upToNul('content')}) + 4 ORDER BY id DESC LIMIT 1`,
    )
    .get();
  return newest && varintAt(newest.sz, 0) === Math.max(newest.length - 2, 0);
}

export function lastMessageId(db: Connection): number {
  return db.prepare('SELECT coalesce(max(id), 0) FROM main.messages').pluck().get() as number;
}

/**
 * Has SQLite compare every token in the index with the text that it should hold. This rewrites the index's definition,
 * so it runs on a copy, in a transaction that is rolled back.
 */
export function checkText(db: Connection, index: SearchIndex): void {
  const { name, columns, source } = index;
  if (source === 'inline') checkInlineCopy(db, index);
  const rows = source === 'inline' ? `SELECT id, c0 AS content FROM ${name}_content` : allowedRows(index);
  const texts = columns.map(
    (column, at) => `${name === TRIGRAM_INDEX ? asTokenized(column, at) : column} AS ${column}`,
  );
  const tokenizer = name === TRIGRAM_INDEX ? 'trigram' : 'unicode61';

  db.function('varint_at', { deterministic: true }, (bytes, position) => varintAt(bytes, Number(position)));
  db.exec(`CREATE VIEW expected_text AS SELECT id, ${texts} FROM (${rows}) CROSS JOIN ${name}_docsize USING (id)`);
  editSchema(
    db,
    'UPDATE main.sqlite_master SET sql = ? WHERE name = ?',
    `CREATE VIRTUAL TABLE ${name} USING fts5(${columns}, content=expected_text, content_rowid=id, tokenize=${tokenizer})`,
    name,
  );
  db.exec(`INSERT INTO ${name}(${name}, rank) VALUES ('integrity-check', 1)`);
}

/** Before 3.48 the trigram tokenizer stopped at a NUL. The stored token count tells which engine indexed each text. */
function asTokenized(column: string, position: number): string {
  return `CASE WHEN octet_length(${upToNul(column)}) < octet_length(${column})
    AND varint_at(sz, ${position}) = max(length(${column}) - 2, 0) THEN ${upToNul(column)} ELSE ${column} END`;
}

/** A session can be hidden after its messages were indexed. They stay in the index, and that does no harm. */
function allowedRows(index: SearchIndex): string {
  const hidesSessions = index.hiddenSources.length > 0 || index.hidesDelegates;
  return hidesSessions ? `SELECT id, ${index.columns} FROM main.messages WHERE role <> 'tool'` : sourceQuery(index);
}

/** Tool output is whole or cut, depending on which Hermes stored it. */
function checkInlineCopy(db: Connection, index: SearchIndex): void {
  const { name } = index;
  const [whole] = indexedValues({ ...index, cut: undefined }, 'm');
  const [cut] = indexedValues(
    { ...index, cut: { length: index.cut?.length ?? TOOL_CUT_LENGTH, aboveMark: false } },
    'm',
  );
  const right = countOf(db, `${name}_content c CROSS JOIN messages m USING (id) WHERE c0 = ${whole} OR c0 = ${cut}`);
  if (right === countOf(db, `${name}_content`) && right === countOf(db, `${name}_docsize`)) return;
  throw new IndexFault('rows', 'holds text that differs from the messages');
}
