import { createHash } from 'node:crypto';
import { type Connection, countOf, quoteName, readDatabase } from './open.js';

export interface TableFingerprint {
  rows: number;
  /** SHA-256 of every value of every row. */
  digest: string;
}

/** Tables that hold data of their own: all but the search indexes, their leftovers and the planner's statistics. */
export function listDataTables(db: Connection): string[] {
  return db
    .prepare<[], string>(
      `SELECT DISTINCT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0
       AND name NOT GLOB 'messages_fts*' AND name NOT GLOB 'fts_v22_trash_*' AND name NOT GLOB 'sqlite_stat*'
       ORDER BY name`,
    )
    .pluck()
    .all();
}

export function countRows(db: Connection, table: string): number {
  return countOf(db, quoteName(table));
}

export function countTables(path: string): Record<string, number> {
  return readDatabase(path, (db) => {
    // The schema may not load, for damage to an index.
    db.unsafeMode(true).pragma('writable_schema = ON');
    return Object.fromEntries(listDataTables(db).map((table) => [table, countRows(db, table)]));
  });
}

/** Reads every data table whole, so it throws on damage that a count passes over. */
export function fingerprintTables(db: Connection): Record<string, TableFingerprint> {
  return Object.fromEntries(listDataTables(db).map((table) => [table, fingerprintTable(db, table)]));
}

function fingerprintTable(db: Connection, table: string): TableFingerprint {
  const columns = db.prepare<[string], string>('SELECT name FROM pragma_table_info(?)').pluck().all(table);
  // Text functions stop at a NUL, which Hermes stores routinely; concatenation and byte lengths do not.
  const values = columns
    .map(quoteName)
    .map((column) => `typeof(${column}), octet_length(${column}), ':', ${column}`)
    .map((parts) => `concat(${parts})`);
  const rows = db
    .prepare<[], Buffer>(`SELECT CAST(concat(${values.join(', ')}) AS BLOB) FROM ${quoteName(table)} NOT INDEXED`)
    .pluck();
  const hash = createHash('sha256');
  let count = 0;
  for (const row of rows.iterate()) {
    hash.update(row);
    count++;
  }
  return { rows: count, digest: hash.digest('hex') };
}
