import { rmSync } from 'node:fs';
import Database from 'better-sqlite3';
import { readLayout } from '../../hermes/search-index/layout.js';
import { type Connection, countOf, quoteName, SMALL_CACHE } from '../../hermes/store/open.js';
import { ifReadable } from '../../hermes/store/result-codes.js';
import { countRows } from '../../hermes/store/tables.js';
import { bringBack, bringBackParents, findFork, type Rules } from './bring-back.js';
import { Carried } from './carry-over.js';
import { type MergedSchema, mergeSchemas } from './merged-schema.js';
import { Remains } from './remains.js';
import type { MergeReport, Note, TableReport } from './report.js';
import { mendText, searchWitnesses } from './search-text.js';
import { attachPast, PARTS_OF_CARD, rowsOf } from './table.js';
import { dropLater, followRenumbering, giveOrphansSessions, recount, tidySearchKeys } from './tidy.js';

export interface MergeOptions extends Rules {
  /** The table whose rows the notes name. */
  mainTable: string;
  /** The current file has passed a deep check, or is the result of a merge. */
  isSound?: boolean;
  /** The output will be thrown away. */
  isForReport?: boolean;
  /** Where each table began when the past was copied. */
  roots?: Record<string, number>;
}

/** The files of a merge. The past is read both by SQLite and page by page. */
interface Files {
  db: Connection;
  old: Connection;
  oldPages: Remains;
  remains: Remains;
}

/** Past this, a sequence is taken to be damaged itself. */
const MOST_NEW_ROWS = 5_000_000;
const HEADER_SETTINGS = { user_version: 60, application_id: 68 };

/**
 * Writes a new database at `output`: every row that can be had from `current`, and those of `past` that it has lost.
 * `current` is only read, and need not exist. The search indexes are defined but still empty.
 */
export function mergeDatabases(past: string, current: string, output: string, options: MergeOptions): MergeReport {
  const old = openPast(past);
  const remains = new Remains(current, old, options.roots);
  const oldPages = new Remains(past, old);
  const db = new Database(output).unsafeMode(true);
  try {
    const schema = mergeSchemas(old, remains.schema);
    copySettings(db, old, remains);
    // The output is thrown away after any failure.
    db.exec('PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF');
    db.exec('PRAGMA ignore_check_constraints = ON');
    old.pragma(SMALL_CACHE);
    attachPast(db, past);
    return db.transaction(() => fill({ db, old, oldPages, remains }, schema, options))();
  } finally {
    for (const open of [db, old, oldPages, remains]) open.close();
    rmSync(`${output}.text`, { force: true });
  }
}

/** A repair's copy may have definitions that do not parse. */
export function openPast(path: string, readonly = true): Connection {
  const db = new Database(path, { readonly, fileMustExist: true }).unsafeMode(true);
  db.pragma('writable_schema = ON');
  return db;
}

function fill(files: Files, schema: MergedSchema, options: MergeOptions): MergeReport {
  const { db, old, remains } = files;
  // A garbled index or trigger holds no rows, and Hermes defines those that it misses at its start.
  const define = ({ sql }: { sql: string }): unknown => ifReadable(() => db.exec(sql));
  for (const { sql } of schema.tables) db.exec(sql);
  schema.others.filter(({ type }) => type === 'index').forEach(define);
  const all = carryOver(files, schema, options);
  const sequences = remains.sequences();
  // A sequence behind its own table is on a stale page. A sound file that has none has stored no row yet.
  const sequenceOf = (name: string): number | undefined => {
    const { highestId = 0, sources } = all.get(name) ?? {};
    const isUnused =
      highestId === 0 &&
      sources?.own.isWhole &&
      sequences.isWhole &&
      /autoincrement/i.test(schema.tables.find((table) => table.name === name)?.sql ?? '');
    const sequence = sequences.get(name) ?? (isUnused ? 0 : undefined);
    return sequence !== undefined && sequence >= highestId && sequence < highestId + MOST_NEW_ROWS
      ? sequence
      : undefined;
  };
  const forks = new Map([...all].map(([name, carried]) => [name, findFork(carried, sequenceOf(name))]));
  const main = all.get(options.mainTable);
  const log =
    forks.get('messages') ??
    forks.get('task_events') ??
    (options.mainTable === 'tasks' ? forks.get('task_runs') : undefined);
  const lostCounts = new Map([...all].map(([name, carried]) => [name, countLost(carried, sequenceOf(name))]));
  if (options.until !== undefined) for (const carried of all.values()) dropLater(carried, options.until);

  const rules = { ...options, rewoundTo: options.rewoundTo ?? log?.time };
  // Messages come before their sessions do, since a session that is gone is what shows a deletion.
  const inOrder = [...all].sort(([a], [b]) => Number(a === 'sessions') - Number(b === 'sessions'));
  const back = new Map(
    inOrder.map(([name, carried]) => [name, bringBack(db, carried, rules, forks.get(name)?.id, all.get('sessions'))]),
  );
  bringBackParents(db, all);

  const tables: Record<string, TableReport> = {};
  for (const [name, { fromPast, newer }] of all) {
    const [rows, { deleted = 0, renumbering } = {}] = [countRows(db, name), back.get(name)];
    const lost = remains.file.wal.isTorn ? null : (lostCounts.get(name) ?? null);
    tables[name] = {
      rows,
      kept: rows - fromPast.size,
      newer: newer.size,
      fromBackup: fromPast.size,
      lost,
      deleted,
      renumbering,
    };
    raiseSequence(
      db,
      name,
      Math.max((sequenceOf(name) ?? 0) + (renumbering?.by ?? 0), all.get(name)?.sources.past?.sequence() ?? 0),
    );
  }
  const notes = [
    ...(main?.notes.byChat() ?? []),
    ...returnedParts(all),
    ...(options.isSound || options.until ? [] : shortfalls(db, old, all)),
  ];
  followRenumbering(db, tables.task_runs?.renumbering);
  giveOrphansSessions(db);
  recount(db, options.until ? undefined : notes.map(({ chat }) => chat));
  tidySearchKeys(db, schema.searchFrom && { current: remains.schema, backup: old }[schema.searchFrom]);
  schema.others.filter(({ type }) => type !== 'index').forEach(define);
  for (const sql of schema.search) db.exec(sql);
  const owners = rowsOf(db, options.mainTable === 'tasks' ? 'tasks' : 'sessions');
  const titled = (note: Note): Note => ({ ...note, title: owners?.get({ id: note.chat ?? null })?.title?.toString() });
  return {
    tables,
    notes: notes.map(titled),
    changed: main?.changed.byChat().map(titled) ?? [],
    wasRewound: log !== undefined,
  };
}

function carryOver(
  { db, old, oldPages, remains }: Files,
  schema: MergedSchema,
  { isSound = false, isForReport = false }: MergeOptions,
): Map<string, Carried> {
  const layout = ifReadable(() => readLayout(schema.searchFrom === 'current' ? remains.schema : old));
  const search = isSound ? [] : searchWitnesses(remains, layout);
  const all = new Map<string, Carried>();
  for (const { name } of schema.tables) {
    const rows = rowsOf(db, name);
    if (!rows) throw new Error(`The definition of ${name} cannot be read back.`);
    const others = isSound ? [] : [...remains.indexesOf(db, rows.table), ...(name === 'messages' ? search : [])];
    const [own, past] = [remains.table(rows.table), rowsOf(old, name)];
    const isAlike = rows.table.number && JSON.stringify(rows.table.info) === JSON.stringify(past?.table.info);
    const pastOwn = isAlike ? oldPages.table(rows.table) : undefined;
    all.set(name, new Carried({ rows, past, own, pastOwn, others, isSound, omitsTexts: isSound && isForReport }));
  }
  remains.sequences();
  if (!isSound) remains.adoptStrays();
  for (const carried of all.values()) carried.carryOver();
  const messages = all.get('messages');
  if (messages && !isSound) mendText(messages, search, old, `${db.name}.text`);
  return all;
}

/** Null unless the file accounts for every id since the past, up to its last. */
function countLost(carried: Carried, sequence: number | undefined): number | null {
  const { rows, past, own, others } = carried.sources;
  const named = carried.notes.byChat().reduce((sum, { fate, count }) => sum + (fate === 'lost' ? count : 0), 0);
  if (!rows.table.number) return [own, ...others].some(({ isWhole }) => isWhole) ? named : null;
  for (let id = (past?.sequence() ?? 0) + 1; id <= (sequence ?? carried.highestId + 1); id++)
    if (carried.vote(id) === undefined && !carried.newer.has(id)) return null;
  return sequence !== undefined || carried.vote(Number.MAX_SAFE_INTEGER) !== undefined ? named : null;
}

/** For the cards that are themselves in no note. */
function returnedParts(all: Map<string, Carried>): Note[] {
  return Object.entries(PARTS_OF_CARD).flatMap(([table, part]) =>
    (all.get(table)?.notes.byChat() ?? [])
      .filter(({ fate, chat = '' }) => fate === 'returned' && !all.get('tasks')?.notes.fateOf({ id: chat }))
      .map((note) => ({ ...note, part, count: 1, ids: [note.chat ?? ''] })),
  );
}

/** Chats whose session counts more messages than there are, unless it did so in the past too. */
function shortfalls(db: Connection, old: Connection, all: Map<string, Carried>): Note[] {
  const sql = `SELECT id, message_count - (SELECT count(*) FROM messages WHERE session_id = s.id) AS short, message_count AS counted
    FROM sessions s WHERE short > 0`;
  const shortIn = (from: Connection): { id: string; short: number; counted: number }[] =>
    ifReadable(() => from.prepare<[], { id: string; short: number; counted: number }>(sql).all()) ?? [];
  const named =
    all
      .get('messages')
      ?.notes.byChat()
      .filter(({ fate }) => fate === 'lost') ?? [];
  const before = shortIn(old);
  return shortIn(db).flatMap(({ id, short, counted }) => {
    const count =
      short - (before.find((chat) => chat.id === id)?.short ?? 0) - (named.find(({ chat }) => chat === id)?.count ?? 0);
    const isOldCount = Number(all.get('sessions')?.sources.past?.get({ id })?.message_count) === counted;
    return count > 0 && !isOldCount ? { fate: 'doubtful', chat: id, count, ids: [] } : [];
  });
}

/** Ids that were lost or deleted are never handed out again, since Hermes's other files may still name them. */
function raiseSequence(db: Connection, table: string, atLeast: number): void {
  const isCounted = countOf(db, "sqlite_master WHERE name = ? AND sql LIKE '%autoincrement%'", [table]) > 0;
  if (atLeast === 0 || !isCounted) return;
  db.prepare('DELETE FROM sqlite_sequence WHERE name = ?').run(table);
  db.prepare(`INSERT INTO sqlite_sequence SELECT ?, max(?, coalesce(max(rowid), 0)) FROM ${quoteName(table)}`).run(
    table,
    BigInt(atLeast),
  );
}

/** A file in WAL mode can only be overwritten with pages of its own size, and Hermes knows its store by its id. */
function copySettings(db: Connection, old: Connection, remains: Remains): void {
  const before = (name: string): unknown => old.pragma(name, { simple: true });
  db.exec(
    `PRAGMA encoding = '${before('encoding')}'; PRAGMA page_size = ${remains.file.pageSize}; PRAGMA auto_vacuum = ${before('auto_vacuum')}`,
  );
  for (const [name, offset] of Object.entries(HEADER_SETTINGS))
    db.pragma(`${name} = ${remains.headerValue(offset) || before(name)}`);
}
