import { type Connection, quoteName, SMALL_CACHE } from '../../hermes/store/open.js';
import { hasResultCode, ifReadable } from '../../hermes/store/result-codes.js';
import { MIB } from '../../system/files.js';
import { type LongRow, LongText } from '../pages/long-text.js';
import type { Value } from '../pages/page-file.js';

export type Row = Record<string, Value>;

export interface Column {
  name: string;
  type: string;
  notnull: number;
  dflt_value: string | null;
  pk: number;
}

/** What it takes to match the rows of a table with those of an earlier copy. */
export interface Table {
  name: string;
  info: Column[];
  columns: string[];
  /** Those that hold what a message says, which may be of any size. */
  texts: string[];
  /** The primary key, or `rowid` for a table without one. */
  key: string[];
  /** The key, if SQLite hands it out. Two histories of one store then give the same number to different rows. */
  number?: string;
  /** The column that says when a row was made, in seconds. */
  time?: string;
  /** The column that names the chat or the card that a row belongs to. */
  owner?: string;
  hasRowid: boolean;
}

/** The tables of chats and of cards, by the column in which other tables name them. */
export const OWNERS: Record<string, string> = { session_id: 'sessions', task_id: 'tasks' };
/** Hermes deletes the rows of these tables only with their card. */
export const PARTS_OF_CARD: Record<string, string> = { task_comments: 'comments', task_runs: 'runs' };
const TIME_COLUMNS = ['timestamp', 'created_at', 'started_at'];
const LONG_TEXT_BYTES = MIB;
const TEXT_COLUMNS = /content$|^tool_calls$|^reasoning|_items$/;

/** Undefined if the table is not there, or its definition cannot be read. */
export function describeTable(db: Connection, name: string): Table | undefined {
  const info = ifReadable(() => db.pragma(`table_info(${quoteName(name)})`) as Column[]);
  if (!info?.length) return undefined;
  const columns = info.map((column) => column.name);
  const key = info.filter(({ pk }) => pk > 0);
  const hasRowid = ifReadable(() => db.prepare(`SELECT rowid FROM ${quoteName(name)}`)) !== undefined;
  return {
    name,
    info,
    columns,
    texts: info
      .filter((column) => name === 'messages' && TEXT_COLUMNS.test(column.name) && !column.notnull)
      .map((column) => column.name),
    key: key.length > 0 ? key.map((column) => column.name) : ['rowid'],
    number: hasRowid && key.length === 1 && key[0]?.type.toUpperCase() === 'INTEGER' ? key[0].name : undefined,
    time: TIME_COLUMNS.find((column) => columns.includes(column)),
    owner: Object.values(OWNERS).includes(name) ? 'id' : Object.keys(OWNERS).find((column) => columns.includes(column)),
    hasRowid,
  };
}

/** Reads and writes the rows of one table by their keys. A column that the table lacks is passed over. */
export class Rows {
  readonly #statements = new Map<string, ReturnType<Connection['prepare']>>();
  readonly #from: string;
  readonly #isKey: string;
  #outlines?: Rows;

  constructor(
    private readonly db: Connection,
    readonly table: Table,
    private readonly selected = '*',
  ) {
    this.#from = quoteName(table.name);
    this.#isKey = table.key.map((column) => `${quoteName(column)} IS ?`).join(' AND ');
  }

  /** The same rows without their texts. */
  get outlines(): Rows {
    const { columns, texts } = this.table;
    this.#outlines ??= this.only(columns.filter((column) => !texts.includes(column)).map(quoteName));
    return this.#outlines;
  }

  /** The same rows, read as these SQL expressions. */
  only(selected: string[]): Rows {
    return new Rows(this.db, this.table, selected.join());
  }

  /** Each row with nothing but its key. */
  keys(): IterableIterator<Row> {
    return this.only(this.table.key.map(quoteName)).iterate(this.table.hasRowid ? '1 ORDER BY rowid' : '1');
  }

  keyOf(row: Row): Value[] {
    return this.table.key.map((column) => row[column] ?? null);
  }

  get(keyed: Row): Row | undefined {
    return this.#prepare(this.#select(this.#isKey)).get(this.keyOf(keyed)) as Row | undefined;
  }

  /** The connection can do nothing else meanwhile. */
  iterate(where = '1', ...values: Value[]): IterableIterator<Row> {
    return this.#prepare(this.#select(where)).iterate(values) as IterableIterator<Row>;
  }

  /** The same, but a long text comes as its bytes. */
  *iterateLong(where: string, ...values: Value[]): Generator<LongRow> {
    const texts = this.db.pragma('encoding', { simple: true }) === 'UTF-8' ? this.table.texts : [];
    const isLong = (name: string): string => `typeof(${name}) = 'text' AND octet_length(${name}) > ${LONG_TEXT_BYTES}`;
    const selected = this.table.columns.map((column) => {
      const name = quoteName(column);
      return texts.includes(column)
        ? `CASE WHEN ${isLong(name)} THEN CAST(${name} AS BLOB) ELSE ${name} END AS ${name}`
        : name;
    });
    const flags = texts.map((column) => `(${isLong(quoteName(column))})`).join(' || ') || "''";
    for (const { longTexts, ...row } of this.only([...selected, `${flags} AS longTexts`]).iterate(where, ...values)) {
      const long = texts.filter((_, at) => `${longTexts}`[at] === '1');
      yield { ...row, ...Object.fromEntries(long.map((column) => [column, new LongText(row[column] as Buffer)])) };
    }
  }

  /** False if the table refuses the row. */
  insert(row: LongRow): boolean {
    const columns = this.#columnsOf(row);
    const values = columns.map((column) => row[column] ?? null);
    return this.#change(
      `INSERT INTO ${this.#from} (${columns.map(quoteName)}) VALUES (${values.map(placeholder)})`,
      values,
    );
  }

  /** Returns what inserts a row straight from the attached past, without some columns. It says whether the table took it. */
  copierFrom(past: Rows, without: string[] = []): (keyed: Row) => boolean {
    const { columns, key } = past.table;
    const copied = this.#columnsOf(Object.fromEntries([...columns, ...key].map((column) => [column, null])))
      .filter((column) => !without.includes(column))
      .map(quoteName);
    const sql = `INSERT INTO main.${this.#from} (${copied}) SELECT ${copied} FROM past.${this.#from} WHERE ${past.#isKey}`;
    return (keyed) => this.#change(sql, past.keyOf(keyed));
  }

  /** Sets the columns that `row` has. False if there is no such row. */
  update(row: LongRow): boolean {
    const keyed = row as Row;
    const columns = this.#columnsOf(row).filter((column) => !this.table.key.includes(column));
    if (columns.length === 0) return this.get(keyed) !== undefined;
    const settings = columns.map((column) => `${quoteName(column)} = ${placeholder(row[column])}`);
    const sql = `UPDATE ${this.#from} SET ${settings} WHERE ${this.#isKey}`;
    return this.#change(sql, [...columns.map((column) => row[column] ?? null), ...this.keyOf(keyed)]);
  }

  /** The highest id that SQLite has handed out. */
  sequence(): number {
    const counted = ifReadable(() =>
      this.db.prepare('SELECT seq FROM sqlite_sequence WHERE name = ?').pluck().get(this.table.name),
    );
    const highest = ifReadable(() => this.db.prepare(`SELECT max(rowid) FROM ${this.#from}`).pluck().get());
    return Math.max(Number(counted ?? 0), Number(highest ?? 0));
  }

  remove(keyed: Row): boolean {
    return this.#change(`DELETE FROM ${this.#from} WHERE ${this.#isKey}`, this.keyOf(keyed));
  }

  #columnsOf(row: LongRow): string[] {
    const { columns, number, hasRowid } = this.table;
    return [...(hasRowid && !number ? ['rowid'] : []), ...columns].filter((column) => column in row);
  }

  #select(where: string): string {
    return `SELECT ${this.table.key[0] === 'rowid' ? 'rowid,' : ''} ${this.selected} FROM ${this.#from} WHERE ${where}`;
  }

  #change(sql: string, values: (Value | LongText)[]): boolean {
    try {
      return (
        this.#prepare(sql).run(values.map((value) => (value instanceof LongText ? value.bytes : value))).changes > 0
      );
    } catch (error) {
      if (hasResultCode(error, 'CONSTRAINT', 'MISMATCH')) return false;
      throw error;
    }
  }

  #prepare(sql: string): ReturnType<Connection['prepare']> {
    const statement = this.#statements.get(sql) ?? this.db.prepare(sql).safeIntegers();
    this.#statements.set(sql, statement);
    return statement;
  }
}

function placeholder(value: Value | LongText | undefined): string {
  return value instanceof LongText ? 'CAST(? AS TEXT)' : '?';
}

/** Lets `db` copy rows from that file without our reading them. A repair's copy may have definitions that do not parse. */
export function attachPast(db: Connection, path: string): void {
  db.pragma('writable_schema = ON');
  db.prepare('ATTACH ? AS past').run(path);
  db.pragma(`past.${SMALL_CACHE}`);
}

export function rowsOf(db: Connection, name: string): Rows | undefined {
  const table = describeTable(db, name);
  return table && new Rows(db, table);
}

/** A whole number is the same whether it is stored as an integer or as a real. */
export function isSame(one: Value | undefined, other: Value | undefined): boolean {
  if (Buffer.isBuffer(one) && Buffer.isBuffer(other)) return one.equals(other);
  if (typeof one === 'number' && typeof other === 'bigint') return one === Number(other);
  if (typeof one === 'bigint' && typeof other === 'number') return other === Number(one);
  return (one ?? null) === (other ?? null);
}
