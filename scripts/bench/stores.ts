import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../test/support/paths.js';
import { addMessages, createStore, type MessageOptions, withStore } from '../../test/support/store.js';
import type { Layout } from '../../test/support/store-layouts.js';

const CACHE = join(ROOT, '.cache/bench');
const MESSAGES_PER_STEP = 1000;
const LARGEST_SOURCE_BYTES = 200_000;

export interface StoreSpec {
  layout: Layout;
  megabytes: number;
  seed: number;
}

/** The path of a healthy store of about this size. It is generated once and must not be changed. */
export function cachedStore(spec: StoreSpec): string {
  const path = join(CACHE, `${spec.layout}-${spec.megabytes}-${spec.seed}.db`);
  if (existsSync(path)) return path;
  console.error(`Generating ${path}`);
  const draft = `${path}.draft`;
  mkdirSync(CACHE, { recursive: true });
  for (const suffix of ['', '-wal', '-shm']) rmSync(draft + suffix, { force: true });
  withStore(createStore(draft, { layout: spec.layout, messages: 0 }), (db) => {
    db.pragma('journal_mode = OFF');
    while (statSync(draft).size < spec.megabytes * 1e6) addMessages(db, MESSAGES_PER_STEP, realText(spec));
    db.pragma('journal_mode = WAL');
  });
  renameSync(draft, path);
  return path;
}

let corpus: string[] | undefined;

/** Passages from the manuals and the source code of the installed packages, three times as long as the tests' messages. */
export function realText({ seed }: StoreSpec): MessageOptions {
  corpus ??= [readAll(/\.md$/), readAll(/(?<!\.min)\.(js|ts|c|h)$/)];
  const [prose = '', code = ''] = corpus;
  return {
    seed,
    text(random, length) {
      const source = length < 800 && random() < 0.7 ? prose : code;
      const start = Math.floor(random() * (source.length - 3 * length));
      return source.slice(start, start + 3 * length);
    },
  };
}

function readAll(name: RegExp): string {
  const folder = join(ROOT, 'node_modules');
  return readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((file) => name.test(file))
    .sort()
    .map((file) => join(folder, file))
    .filter((file) => statSync(file).isFile() && statSync(file).size < LARGEST_SOURCE_BYTES)
    .map((file) => readFileSync(file, 'utf8').replaceAll('\0', ''))
    .join('\n');
}
