// What is left of the file that a restore replaces: its schema, its rows, and all else in it that speaks of them.

import Database from 'better-sqlite3';
import { listSchema } from '../../hermes/search-index/schema-edit.js';
import type { SchemaObject } from '../../hermes/search-index/search-index.js';
import { SQLITE_HEADER } from '../../hermes/store/header.js';
import { type Connection, quoteName } from '../../hermes/store/open.js';
import { ifReadable } from '../../hermes/store/result-codes.js';
import { KeySet } from '../pages/key-set.js';
import { PageFile, type Value } from '../pages/page-file.js';
import { BATCH, Places } from '../pages/places.js';
import { type Fits, type Standing, Tree } from '../pages/tree.js';
import { type Column, type Row, rowsOf, type Table } from './table.js';

/** One reading of a row. There may be several of one id, from different pages. */
export interface Reading {
  row: Row;
  standing: Standing;
  isWhole: boolean;
}

/** A table's own tree, or an index that names its rows. */
export interface Witness {
  tree: Tree;
  holds(id: number): boolean | undefined;
  /** Of an ordinary index: the columns that it has a copy of. */
  columns?: string[];
  read(id: number): Reading[];
  /** Every page of it could be read. */
  isWhole: boolean;
}

type Defined = SchemaObject & { root: number };

const SHADOW = /_(data|idx|docsize|config|content)$/;
const isText = (type: number | undefined): boolean => type !== undefined && type >= 13 && type % 2 === 1;
const fitsSchema: Fits = (types) => types.length === 5 && types.slice(0, 3).every(isText) && !isText(types[3]);

export class Remains {
  readonly file: PageFile;
  /** An empty database of the schema that could be read, with Hermes's notes on its search indexes. */
  readonly schema: Connection = new Database(':memory:');
  /** It has no name, so SQLite keeps in a temporary file what outgrows its cache. It is never committed. */
  readonly #places: Connection = new Database('').exec('PRAGMA cache_size = -4000; BEGIN');
  readonly #claimed = new KeySet();
  readonly #roots: Map<string, number>;
  readonly #trees = new Map<string, Tree>();
  readonly #adopting: Tree[] = [];

  /** `past` is an earlier copy, and `pastRoots` is where its tables began, in case the schema is gone. */
  constructor(path: string, past: Connection, pastRoots: Record<string, number> = {}) {
    const setting = (name: string): unknown => past.pragma(name, { simple: true });
    this.file = new PageFile(path, { pageSize: Number(setting('page_size')), encoding: String(setting('encoding')) });
    const tree = this.#tree('sqlite_schema', fitsSchema, 1);
    // Without the header it is some other page, which may be just one leaf of the schema.
    const isWhole = tree.gaps.length === 0 && this.headerValue(0) !== undefined;
    if (!isWhole) this.adoptStrays();
    const objects = readSchema(tree, past);
    const fallback = isWhole ? [] : Object.entries(pastRoots);
    this.#roots = new Map([...fallback, ...objects.map(({ name, root }) => [name, root] as const)]);
    for (const { type, name, sql } of objects) {
      const isMadeBySqlite = name.startsWith('sqlite_') || (type === 'table' && /fts/.test(name) && SHADOW.test(name));
      if (!isMadeBySqlite && /^create\s/i.test(sql)) define(this.schema, sql);
    }
    const meta = rowsOf(this.schema, 'state_meta');
    for (const row of meta ? allRows(this.table(meta.table)) : []) if (/^fts_/.test(`${row.key}`)) meta?.insert(row);
  }

  close(): void {
    this.file.close();
    this.schema.close();
    this.#places.close();
  }

  /** A number in the file's header, unless that is gone. */
  headerValue(offset: number): number | undefined {
    const first = this.file.page(1);
    return first.subarray(0, SQLITE_HEADER.length).equals(SQLITE_HEADER) ? first.readInt32BE(offset) : undefined;
  }

  table({ name, info, number, hasRowid }: Table, { adopts = true } = {}): Witness {
    // A table without row ids is stored as an index, with its key first.
    const stored = hasRowid ? info : info.toSorted((a, b) => (a.pk || info.length + 1) - (b.pk || info.length + 1));
    const required = stored.findLastIndex((column) => (column.notnull || column.pk) && column.dflt_value === null);
    const fits: Fits = (types) =>
      types.length > required &&
      types.length <= stored.length &&
      types.every((type, at) => (stored[at]?.name === number ? type === 0 : fitsColumn(type, stored[at])));
    const tree = this.#tree(name, fits, this.#roots.get(name), hasRowid ? 'table' : 'index', {
      adopts,
      hasIds: hasRowid,
    });
    // A row that is older than a column has no value for it.
    const defaults = stored.map(
      ({ dflt_value }) =>
        ifReadable(() => this.schema.prepare(`SELECT ${dflt_value}`).pluck().safeIntegers().get() as Value) ?? null,
    );
    return witnessOf(tree, (values, id) => {
      const row: Row = {};
      for (const [at, column] of stored.entries())
        row[column.name] = at < values.length ? (values[at] ?? null) : (defaults[at] ?? null);
      // A damaged id may be past what SQLite takes.
      if (hasRowid) row[number ?? 'rowid'] = BigInt.asIntN(64, BigInt(id));
      return row;
    });
  }

  /** The ordinary indexes that name every row of a table. `db` has their definitions. */
  indexesOf(db: Connection, { name, info, hasRowid }: Table): Witness[] {
    const indexes = db.pragma(`index_list(${quoteName(name)})`) as { name: string; partial: number }[];
    return indexes.flatMap((index) => {
      if (index.partial || !hasRowid || !this.#roots.has(index.name)) return [];
      const parts = db.pragma(`index_xinfo(${quoteName(index.name)})`) as { cid: number }[];
      const columns = parts.map(({ cid }) => info[cid]);
      const fits: Fits = (types) =>
        types.length === columns.length &&
        (types.at(-1) ?? 0) < 10 &&
        types.every((type, at) => fitsColumn(type, columns[at]));
      const tree = this.#tree(index.name, fits, this.#roots.get(index.name), 'index');
      const toRow = (values: Value[]): Row =>
        Object.fromEntries(columns.flatMap((column, at) => (column ? [[column.name, values[at] ?? null]] : [])));
      return { ...witnessOf(tree, toRow), columns: columns.flatMap((column) => column?.name ?? []) };
    });
  }

  /** One of the tables under a search index, which all have an id and one more column. */
  shadowTable(name: string, type: 'TEXT' | 'BLOB'): Witness | undefined {
    const info = [
      { name: 'id', pk: 1 },
      { name: 'value', pk: 0 },
    ].map((column) => ({ ...column, type, notnull: 0, dflt_value: null }));
    const table = { name, info, columns: [], texts: [], key: [], number: 'id', hasRowid: true };
    // Those of blobs look too much alike for a stray page to be placed.
    return this.#roots.has(name) ? this.table(table, { adopts: type === 'TEXT' }) : undefined;
  }

  /** The highest id that SQLite has handed out in each table, as far as that can be read. */
  sequences(): Map<string, number> & { isWhole: boolean } {
    const fits: Fits = (types) => types.length === 2 && isText(types[0]) && (types[1] ?? 0) < 10;
    const tree = this.#tree('sqlite_sequence', fits, this.#roots.get('sqlite_sequence'));
    const rows = allRows(witnessOf(tree, ([name = null, seq = null]) => ({ name, seq })));
    return Object.assign(new Map(rows.map(({ name, seq }) => [String(name), Number(seq)])), {
      isWhole: tree.gaps.length === 0,
    });
  }

  /** Offers each leaf that no tree has claimed to the tables. Call it once all of them have been walked. */
  adoptStrays(): void {
    const free = this.file.freePages();
    for (let page = 1; page <= this.file.pageCount; page++) {
      if (this.#claimed.has(page) || this.file.page(page).readUInt8() !== 13) continue;
      const { cells } = this.file.node(page);
      for (const tree of this.#adopting) tree.adopt(cells, free.has(page) ? 'freed' : 'stray');
    }
  }

  #tree(
    name: string,
    fits: Fits,
    root = 0,
    type: 'table' | 'index' = 'table',
    { adopts = true, hasIds = true } = {},
  ): Tree {
    const tree =
      this.#trees.get(name) ??
      new Tree(this.file, type, fits, this.#claimed, new Places(this.#places), hasIds).walk(root);
    if (adopts && type === 'table' && !this.#trees.has(name)) this.#adopting.push(tree);
    this.#trees.set(name, tree);
    return tree;
  }
}

/** Each id that any of them has a cell for, in order. */
export function* idsOf(...witnesses: Witness[]): Generator<number> {
  for (let last: number | undefined = Number.NEGATIVE_INFINITY; last !== undefined; ) {
    const after: number = last;
    const next = new Set(witnesses.flatMap(({ tree }) => tree.places.idsAfter(after)));
    const batch = Float64Array.from(next).sort().subarray(0, BATCH);
    yield* batch;
    last = batch.at(-1);
  }
}

/** The likeliest reading of each row that is not known to be deleted. */
function allRows(witness: Witness): Row[] {
  const readings = Array.from(idsOf(witness), (id) =>
    witness.read(id).find(({ standing, isWhole }) => isWhole && standing !== 'freed'),
  );
  return readings.filter((reading) => reading !== undefined).map(({ row }) => row);
}

function witnessOf(tree: Tree, toRow: (values: Value[], id: number) => Row): Witness {
  return {
    tree,
    isWhole: tree.gaps.length === 0,
    holds: (id) => tree.holds(id),
    read: (id) =>
      tree.cellsOf(id).map(({ cell, standing }) => {
        const { values, isWhole } = cell.decode();
        return { row: toRow(values, id), standing, isWhole };
      }),
  };
}

/** SQLite turns a number into text in a text column. Hermes stores no text in a column of numbers, if it must be filled. */
function fitsColumn(type: number, column: Column | undefined): boolean {
  if (!column) return true;
  if (type === 0) return !column.notnull;
  return /TEXT/i.test(column.type)
    ? type >= 12
    : type < 10 || (type >= 12 && !(column.notnull && /INT|REAL/i.test(column.type)));
}

/** Stray bytes change a definition and keep its length, which a migration does not. Such a one is taken from the past. */
function readSchema(tree: Tree, past: Connection): Defined[] {
  const before = listSchema(past);
  const rows = allRows(witnessOf(tree, (values) => ({ ...values }) as unknown as Row));
  const objects = rows.map((row): Defined => {
    const [type = '', name = '', table = '', root, sql = ''] = [0, 1, 2, 3, 4].map((at) => String(row[at] ?? ''));
    const old = before.find(
      (each) => (each.name === name || (sql !== '' && each.sql === sql)) && [...each.sql].length === [...sql].length,
    );
    return { type, name, table, sql, ...old, root: Number(root) };
  });
  return objects.sort((a, b) => Number(b.type === 'table') - Number(a.type === 'table'));
}

function define(db: Connection, sql: string): void {
  try {
    db.prepare(sql).run();
  } catch {
    // A garbled definition, or one that needs a tokenizer of Hermes's.
  }
}
