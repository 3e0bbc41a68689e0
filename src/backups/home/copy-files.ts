// Brings the copy of the home up to date. It opens databases, also as plain files, so it runs in a child process.

import {
  chmodSync,
  closeSync,
  createReadStream,
  existsSync,
  fstatSync,
  linkSync,
  lstatSync,
  readdirSync,
  readlinkSync,
  readSync,
  renameSync,
  rmdirSync,
  rmSync,
  type Stats,
  statSync,
  utimesSync,
} from 'node:fs';
import { copyFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import * as z from 'zod';
import { contentStamp } from '../../hermes/databases.js';
import { isLeftOut } from '../../hermes/files/left-out.js';
import { SQLITE_HEADER } from '../../hermes/store/header.js';
import { encryptToFile } from '../../secrets/recovery/age.js';
import { secretFinder } from '../../secrets/scan/holds-secret.js';
import { digestOf } from '../../system/digest.js';
import { requireDiskSpace } from '../../system/disk-space.js';
import { codeOf, isDiskFull, messageOf, Refusal, unlessFailing } from '../../system/errors.js';
import { reach } from '../../system/fence.js';
import { MIB, makePrivateDir, openFile, readJson, writeAtomically } from '../../system/files.js';
import { copyDatabase } from '../copy.js';
import { CONTENTS, type Contents, NEEDS_KEY, PLAIN, SEALED } from './contents.js';

interface Order {
  root: string;
  /** The copy, and a folder for drafts on its file system. */
  dir: string;
  workDir: string;
  /** Paths that are not to be copied, beside those that never are. */
  except: string[];
  /** Files of ours, by their names under `own/`. */
  own: Record<string, string>;
  /** Files of ours that are only ever added to or replaced, by their paths in the copy. They take no room of their own. */
  linked: Record<string, string>;
  /** Without one, a file with a secret is skipped. */
  recipient?: string;
  secrets: string[];
  maxBytes: number;
}

type Found = Pick<Contents, 'links' | 'emptyFolders' | 'skipped'>;
type Copied = Found & Pick<Contents, 'files' | 'sealedFiles' | 'bytes'>;

/** `name` starts with `home/` or `own/`. */
interface File {
  name: string;
  path: string;
  stats: Stats;
}

/** By each file's name, what its copy was made from. The others are digests of the order of that time. */
const stampsShape = z.object({ recipient: z.string(), secrets: z.string(), files: z.record(z.string(), z.string()) });
const SIDE_FILE = /-(?:wal|shm|journal)$/;

export async function copyFiles(order: Order): Promise<Copied> {
  const { dir, recipient, secrets } = order;
  const found: Found = { links: {}, emptyFolders: [], skipped: {} };
  const own = Object.entries(order.own).flatMap(([name, path]) => {
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats ? [{ name: `own/${name}`, path, stats }] : [];
  });
  const files = [...walk(order, '', found), ...own];
  if (sizeOf(files) > order.maxBytes) {
    const hint = 'Raise jobs.remote.max_gib, or name folders in jobs.remote.leave_out.';
    throw new Refusal('no-room', `The files of ${order.root} are too large to keep a copy of on this disk.`, hint);
  }

  const digests = { recipient: digestOf([recipient]), secrets: digestOf([recipient, secrets.toSorted()]) };
  const known = stampsShape.safeParse(unlessFailing(() => readJson(`${dir}.json`, 256 * MIB))).data;
  const copyOf = ({ name }: File): string | undefined => placesOf(dir, name).find(existsSync);
  const stamps = Object.fromEntries(files.map(({ name, path }) => [name, unlessFailing(() => contentStamp(path))]));
  const due = files.filter(
    (file) => known?.secrets !== digests.secrets || known.files[file.name] !== stamps[file.name] || !copyOf(file),
  );
  const largest = due.reduce((most, { stats }) => Math.max(most, stats.size), 0);
  requireDiskSpace('The copy of the home', sizeOf(due.filter((file) => !copyOf(file))) + largest, makePrivateDir(dir));

  // First, since a folder may have taken a file's name. What lies in a folder that has become unreadable stays.
  // One file that is left encrypted for an earlier key would stop a whole restore.
  const isNewKey = recipient !== undefined && known?.recipient !== digests.recipient;
  const closed = Object.keys(found.skipped).flatMap((path) =>
    (isNewKey ? [PLAIN] : [PLAIN, SEALED]).map((each) => join(dir, each, 'home', path)),
  );
  const wanted = [CONTENTS, ...Object.keys(order.linked)].map((name) => join(dir, name));
  sweep(dir, new Set([...wanted, ...files.flatMap(({ name }) => placesOf(dir, name))]), closed);
  // Before the files, which may take long enough for a backup to expire.
  for (const [name, path] of Object.entries(order.linked)) link(path, join(dir, name), order.workDir);
  const holdsSecret = secretFinder(secrets);
  for (const file of due) {
    const problem = await copyOne(order, file, holdsSecret).catch(problemOf);
    if (!problem) continue;
    found.skipped[file.name.replace(/^home\//, '')] = problem;
    stamps[file.name] = undefined;
    const [, sealed] = placesOf(dir, file.name);
    if (isNewKey && existsSync(sealed)) rmSync(sealed);
  }
  // In the work folder, which is cleared away after a kill.
  const draft = join(order.workDir, 'stamps.json');
  writeAtomically(draft, JSON.stringify({ ...digests, files: stamps }));
  renameSync(draft, `${dir}.json`);
  const copied = files.filter(copyOf);
  const sealedFiles = copied.filter(({ name }) => existsSync(placesOf(dir, name)[1])).length;
  return { ...found, files: copied.length, sealedFiles, bytes: sizeOf(copied) };
}

function* walk(order: Order, folder: string, found: Found): Generator<File> {
  const { root, except } = order;
  const attempt = <T>(inner: string, read: (path: string) => T): T | undefined => {
    try {
      return read(join(root, inner));
    } catch (error) {
      // Node cannot open a name that is not UTF-8.
      const problem = inner.includes('\uFFFD') ? 'its name is not UTF-8' : problemOf(error);
      if (inner === '') throw error;
      if (problem) found.skipped[inner] = problem;
      return undefined;
    }
  };
  const names = attempt(folder, (path) => reach(path, 'read', (pinned) => readdirSync(pinned)));
  if (names?.length === 0) found.emptyFolders.push(folder);
  for (const name of names ?? []) {
    const [inner, path] = [join(folder, name), join(root, folder, name)];
    if (isLeftOut(inner) || except.includes(path) || isSideFile(path, except)) continue;
    const stats = attempt(inner, (each) => lstatSync(each));
    const target = stats?.isSymbolicLink() && attempt(inner, (each) => readlinkSync(each));
    if (target) found.links[inner] = target;
    else if (stats?.isDirectory()) yield* walk(order, inner, found);
    else if (stats?.isFile()) yield { name: `home/${inner}`, path, stats };
  }
}

/** A WAL or a rollback journal, which would damage the restored database that it lay beside. */
function isSideFile(path: string, except: string[]): boolean {
  const main = path.replace(SIDE_FILE, '');
  return main !== path && (except.includes(main) || unlessFailing(() => startsAsDatabase(main)) === true);
}

/** Returns what is wrong, if anything. The copy before it stays until this one is whole. */
async function copyOne(
  { dir, workDir, recipient }: Order,
  { name, path, stats }: File,
  holdsSecret: ReturnType<typeof secretFinder>,
): Promise<string | undefined> {
  const [plain, sealed] = placesOf(dir, name);
  const [snapshot, draft] = [join(workDir, 'snapshot'), join(workDir, 'draft')];
  const isDatabase = startsAsDatabase(path);
  if (isDatabase) for (const old of [snapshot, `${snapshot}-wal`]) rmSync(old, { force: true });
  const damage = isDatabase ? await copyDatabase(path, snapshot) : undefined;
  const problem = damage && `it is damaged: ${damage}`;
  if (problem && [plain, sealed].some(existsSync)) return problem;
  const fd = openFile(isDatabase ? snapshot : path);
  try {
    // Once encrypted, always: its key may be unknown now only because a store is locked or lost.
    const isSealed = existsSync(sealed) || holdsSecret(name, fd, fstatSync(fd).size);
    const opened = `/proc/self/fd/${fd}`;
    if (isSealed) rmSync(plain, { force: true });
    if (isSealed && !recipient) return NEEDS_KEY;
    if (isSealed && recipient) await encryptToFile(createReadStream(opened), draft, recipient);
    else if (isDatabase) renameSync(snapshot, draft);
    else await copyFile(opened, draft);
    chmodSync(draft, 0o600 | (stats.mode & 0o100));
    utimesSync(draft, stats.atime, stats.mtime);
    const target = isSealed ? sealed : plain;
    makePrivateDir(dirname(target));
    renameSync(draft, target);
    return problem;
  } finally {
    closeSync(fd);
  }
}

function startsAsDatabase(path: string): boolean {
  const [fd, header] = [openFile(path), Buffer.alloc(SQLITE_HEADER.length)];
  try {
    readSync(fd, header, 0, header.length, 0);
    return header.equals(SQLITE_HEADER);
  } finally {
    closeSync(fd);
  }
}

/** Nothing for a file that has gone meanwhile. A full disk is not one file's trouble. */
function problemOf(error: unknown): string | undefined {
  if (isDiskFull(error)) throw error;
  return codeOf(error) === 'ENOENT' ? undefined : messageOf(error);
}

/** Linking again would change the file's time, and restic would read it again. */
function link(source: string, target: string, workDir: string): void {
  if (statSync(source).ino === statSync(target, { throwIfNoEntry: false })?.ino) return;
  makePrivateDir(dirname(target));
  linkSync(source, join(workDir, 'link'));
  renameSync(join(workDir, 'link'), target);
}

function sweep(folder: string, wanted: Set<string>, closed: string[]): void {
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    const path = join(folder, entry.name);
    if (entry.isDirectory() ? closed.includes(path) : wanted.has(path)) continue;
    if (!entry.isDirectory()) rmSync(path);
    else {
      sweep(path, wanted, closed);
      if (readdirSync(path).length === 0) rmdirSync(path);
    }
  }
}

function placesOf(dir: string, name: string): [plain: string, sealed: string] {
  return [join(dir, PLAIN, name), join(dir, SEALED, `${name}.age`)];
}

function sizeOf(files: File[]): number {
  return files.reduce((sum, { stats }) => sum + stats.size, 0);
}
