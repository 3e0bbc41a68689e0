import { randomBytes } from 'node:crypto';
import {
  closeSync,
  constants,
  existsSync,
  fchmodSync,
  fstatSync,
  fsyncSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statfsSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import prettyBytes from 'pretty-bytes';
import { KnownError, messageOf, unlessMissing } from './errors.js';
import { isFenced, reach, reachName, unlessRefused } from './fence.js';

export const MIB = 1024 * 1024;

/** For reading. Like every function here that opens or changes something, it keeps to the fence: see fence.ts. */
export function openFile(path: string): number {
  return reach(path, 'read', (file) => openSync(file, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOCTTY));
}

/** Opens a new file in the place of whatever has the name. */
export function createFile(path: string): number {
  removeFile(path);
  return reachName(path, (name) => openSync(name, 'wx', 0o600));
}

/** A link is removed, not followed. A missing file is no error. */
export function removeFile(path: string): void {
  unlessMissing(() => reachName(path, (name) => rmSync(name, { force: true })));
}

/** Runs `use` on an open regular file. Undefined if the file is missing; a FIFO or a device is refused without blocking. */
export function withFile<T>(path: string, use: (fd: number, size: number) => T): T | undefined {
  const fd = unlessMissing(() => openFile(path));
  if (fd === undefined) return undefined;
  try {
    const stats = fstatSync(fd);
    if (!stats.isFile()) throw new KnownError('not-a-file', `${path} is not a regular file.`);
    return use(fd, stats.size);
  } finally {
    closeSync(fd);
  }
}

/** A whole file, or undefined if it is missing. Never use it on a database: closing it drops SQLite's locks. */
export function readBytes(path: string, maxBytes: number = MIB): Buffer | undefined {
  return withFile(path, (fd, size) => {
    if (size <= maxBytes) return readFileSync(fd);
    const [actual, limit] = [size, maxBytes].map((bytes) => prettyBytes(bytes, { binary: true }));
    throw new KnownError('file-too-large', `${path} is ${actual}; the limit is ${limit}.`);
  });
}

/** UTF-8 text without its BOM. */
export function readText(path: string, maxBytes?: number): string | undefined {
  const bytes = readBytes(path, maxBytes);
  return bytes && new TextDecoder().decode(bytes);
}

export function readJson(path: string, maxBytes?: number): unknown {
  const text = readText(path, maxBytes);
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch (error) {
    // V8 quotes the text around the mistake, and that may be a secret.
    const position = /position \d+/.exec(messageOf(error));
    throw new KnownError('file-malformed', `${path} is not valid JSON${position ? ` at ${position[0]}` : ''}.`);
  }
}

/** After a crash or a full disk the file has its old content or its new one. A link at `path` is replaced, not followed. */
export function writeAtomically(path: string, content: string | Uint8Array, mode: number = 0o600): void {
  reachName(path, (name) => replaceByDraft(name, content, mode));
}

function replaceByDraft(path: string, content: string | Uint8Array, mode: number): void {
  const draft = join(dirname(path), `.${basename(path)}.${randomBytes(4).toString('hex')}.draft`);
  const fd = openSync(draft, 'wx', mode);
  try {
    fchmodSync(fd, mode);
    writeFileSync(fd, content);
    fsyncSync(fd);
    renameSync(draft, path);
  } catch (error) {
    rmSync(draft, { force: true });
    throw error;
  } finally {
    closeSync(fd);
  }
  syncToDisk(dirname(path));
}

/** Makes a file's content, or a folder's list of names, survive a power cut. */
export function syncToDisk(path: string): void {
  const fd = openSync(path, 'r');
  try {
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}

export function makePrivateDir(path: string): string {
  if (!isFenced(path)) mkdirSync(path, { recursive: true, mode: 0o700 });
  else if (!existsSync(path)) {
    makePrivateDir(dirname(path));
    reachName(path, (name) => mkdirSync(name, { recursive: true, mode: 0o700 }));
  }
  return path;
}

/** Sorted names; none if the folder is missing, or lies beyond the fence. */
export function listDir(path: string): string[] {
  // Many folders are missing at every look, and asking first costs far less than an error.
  const list = (folder: string): string[] => (lstatSync(folder, { throwIfNoEntry: false }) ? readdirSync(folder) : []);
  return (unlessRefused(() => unlessMissing(() => reach(path, 'read', list))) ?? []).sort();
}

/** A value that changes whenever one of the files does. It opens nothing, so it is safe on a database. */
export function stampOf(...paths: string[]): string {
  return paths
    .map((path) => statSync(path, { throwIfNoEntry: false }))
    .map((stats) => (stats ? `${stats.ino}:${stats.size}:${stats.mtimeMs}` : '-'))
    .join(' ');
}

export function freeBytes(path: string): number {
  const { bavail, bsize } = statfsSync(path);
  return bavail * bsize;
}

/** Keeps one value for each key, and makes it anew when the key's stamp has changed. A promise is kept once it is fulfilled. */
export function stampCache<Value>(): (key: string, stamp: string, make: () => Value) => Value {
  const entries = new Map<string, { stamp: string; value: Value }>();
  return (key, stamp, make) => {
    const known = entries.get(key);
    if (known?.stamp === stamp) return known.value;
    const value = make();
    const keep = (): unknown => entries.set(key, { stamp, value });
    if (value instanceof Promise) value.then(keep, () => {});
    else keep();
    return value;
  };
}
