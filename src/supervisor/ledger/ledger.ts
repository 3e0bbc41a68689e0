import { existsSync, readlinkSync, renameSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import Database from 'better-sqlite3';
import { codeOf, KnownError, messageOf, unlessFailing, unlessMissing } from '../../system/errors.js';
import { freeBytes, MIB } from '../../system/files.js';
import { MIGRATIONS } from './migrations.js';

/** Given up when the disk fills, so that the intent can still be written and the alert queued. */
const RESERVE_BYTES = 2 * MIB;
const CHECKPOINT_PAGES = 128;

/** Our own database. A damaged one is set aside and begun again, since watching must go on. */
export class Ledger {
  /** Called with the name of a stored value that could not be read. */
  onSetAside: (name: string) => void = () => {};
  readonly path: string;
  readonly #statements = new Map<string, Database.Statement>();
  #db: Database.Database | undefined;
  #inode = 0;
  #hasFailed = false;
  /** Why the file was left for a copy in memory. */
  #leftFor: string | undefined;

  constructor(stateDir: string) {
    this.path = join(stateDir, 'ledger.db');
  }

  all<Row>(sql: string, ...values: unknown[]): Row[] {
    return this.#mending(() => this.#prepare(sql).all(...values) as Row[]);
  }

  get<Row>(sql: string, ...values: unknown[]): Row | undefined {
    return this.#mending(() => this.#prepare(sql).get(...values) as Row | undefined);
  }

  /** Returns the id of the row that it inserted, if it did. */
  run(sql: string, ...values: unknown[]): number {
    return this.#mending(() => Number(this.#prepare(sql).run(...values).lastInsertRowid));
  }

  /** `work` may be run twice, so it must do nothing but use the ledger. */
  atomically<T>(work: () => T): T {
    return this.#mending(() => this.#connection().transaction(work).immediate());
  }

  /**
   * For what a look has merely seen, and the next would see again. It reaches the disk with the next other write, or
   * within the kernel's half minute: a flush for each would wear out a memory card.
   */
  unflushed(work: () => void): void {
    const isOwnCommit = !this.#db?.inTransaction;
    if (isOwnCommit) this.#mending(() => this.#connection().exec('PRAGMA synchronous = NORMAL'));
    try {
      work();
    } finally {
      if (isOwnCommit) this.#db?.exec('PRAGMA synchronous = FULL');
    }
  }

  /** Where a damaged file was put, until someone has told the operator. */
  setAsideAt(): string | undefined {
    return unlessMissing(() => readlinkSync(`${this.path}.untold`));
  }

  forgetSetAside(): void {
    rmSync(`${this.path}.untold`, { force: true });
  }

  /** Why the file cannot be written, if it cannot. Unless a write has failed, finding that out writes nothing. */
  writeTrouble(): string | undefined {
    if (this.#leftFor) return this.#leftFor;
    try {
      this.atomically(() => this.run(`DELETE FROM memory WHERE job = '.probe'`));
      if (this.#hasFailed) this.run(`INSERT INTO memory VALUES ('.probe', '', '', '')`);
      this.#hasFailed = false;
      return undefined;
    } catch (error) {
      return error instanceof KnownError || codeOf(error) === 'SQLITE_BUSY' ? undefined : messageOf(error);
    }
  }

  /** What is written now is lost with the process, so no action may begin. */
  get isInMemory(): boolean {
    return this.#leftFor !== undefined;
  }

  /** Goes on with a copy in memory while the file cannot be written, and with `mayReturn` goes back once it can. */
  workAroundFile(mayReturn: boolean): void {
    if (this.#leftFor) {
      const file = new Ledger(dirname(this.path));
      file.#hasFailed = true;
      const isWritable = mayReturn && file.writeTrouble() === undefined;
      file.close();
      if (!isWritable) return;
      this.#leftFor = undefined;
      this.close();
    }
    const trouble = this.writeTrouble();
    if (!trouble) return;
    // A database in memory cannot be in WAL mode, which these two bytes say.
    const content = unlessFailing(() => this.#connection().serialize().fill(1, 18, 20));
    this.close();
    this.#db = new Database(content);
    migrate(this.#db, this.path);
    this.#leftFor = trouble;
  }

  /** Another process may have set the file aside and begun a new one. */
  followReplacement(): void {
    if (!this.#leftFor && statSync(this.path, { throwIfNoEntry: false })?.ino !== this.#inode) this.close();
  }

  /** Finds damage that no query has met yet. */
  verify(): void {
    if (this.get<{ quick_check: string }>('PRAGMA quick_check(1)')?.quick_check !== 'ok') this.#setAside();
    if (!this.#leftFor) this.#keepReserve();
  }

  close(): void {
    this.#statements.clear();
    this.#db?.close();
    this.#db = undefined;
  }

  #prepare(sql: string): Database.Statement {
    const statement = this.#statements.get(sql) ?? this.#connection().prepare(sql);
    this.#statements.set(sql, statement);
    return statement;
  }

  #mending<T>(use: () => T): T {
    if (this.#db?.inTransaction) return use();
    try {
      return use();
    } catch (error) {
      const code = codeOf(error) ?? '';
      this.#hasFailed = true;
      if (/^SQLITE_(CORRUPT|NOTADB)/.test(code)) this.#setAside();
      else if (/^(SQLITE_FULL|SQLITE_IOERR|ENOSPC)/.test(code)) rmSync(`${this.path}.reserve`, { force: true });
      else throw error;
      return use();
    }
  }

  #connection(): Database.Database {
    if (this.#db) return this.#db;
    // SQLite would create it readable by all, and gives its side files the same mode.
    if (!existsSync(this.path)) writeFileSync(this.path, '', { flag: 'a', mode: 0o600 });
    const file = statSync(this.path);
    if (!file.isFile()) throw new Database.SqliteError('not a regular file', 'SQLITE_NOTADB');
    const db = new Database(this.path, { timeout: 10_000 });
    try {
      migrate(db, this.path);
    } catch (error) {
      db.close();
      throw error;
    }
    this.#db = db;
    this.#inode = file.ino;
    this.#keepReserve();
    return db;
  }

  #setAside(): void {
    const aside = `${this.path}.damaged-${Date.now()}`;
    for (const suffix of ['-wal', '-shm', '']) unlessMissing(() => renameSync(this.path + suffix, aside + suffix));
    this.close();
    // A link needs no disk space, and outlasts a command that only reads.
    this.forgetSetAside();
    symlinkSync(aside, `${this.path}.untold`);
  }

  #keepReserve(): void {
    const reserve = `${this.path}.reserve`;
    if (existsSync(reserve) || freeBytes(dirname(this.path)) < 4 * RESERVE_BYTES) return;
    unlessFailing(() => writeFileSync(reserve, Buffer.alloc(RESERVE_BYTES), { mode: 0o600 }));
  }
}

function migrate(db: Database.Database, path: string): void {
  const format = (): number => Number(db.pragma('user_version', { simple: true }));
  if (format() > MIGRATIONS.length) {
    const message = `${path} has format ${format()}, and this release knows up to ${MIGRATIONS.length}.`;
    throw new KnownError('ledger-too-new', message, 'Install the newer release again.');
  }
  db.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
    PRAGMA wal_autocheckpoint = ${CHECKPOINT_PAGES}; PRAGMA cache_size = -512`);
  if (format() === MIGRATIONS.length) return;
  db.transaction(() => {
    for (const migration of MIGRATIONS.slice(format())) db.exec(migration);
    db.pragma(`user_version = ${MIGRATIONS.length}`);
  }).immediate();
}
