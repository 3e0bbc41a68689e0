import { readdirSync, readFileSync, readlinkSync, realpathSync, statSync } from 'node:fs';

const PARTS = { main: '', wal: '-wal', shm: '-shm' } as const;
type Part = keyof typeof PARTS;

export interface HeldFile {
  part: Part;
  /** `/proc/PID/fd/N`, through which even a deleted file can be copied. */
  descriptor: string;
  /** The path no longer leads to this file, so whatever is written to it vanishes with the process. */
  deleted: boolean;
  locked: boolean;
}

export interface Holder {
  pid: number;
  /** The short process name. Arguments are left out, as they may hold secrets. */
  name: string;
  files: HeldFile[];
}

/** Every other process that we may inspect and that has the database, its WAL or its WAL index open. */
export function findHolders(path: string): Holder[] {
  const real = unlessGone(() => realpathSync(path)) ?? path;
  const parts = new Map(Object.entries(PARTS).map(([part, suffix]) => [real + suffix, part as Part]));
  return readdirSync('/proc')
    .map(Number)
    .filter((pid) => pid > 0 && pid !== process.pid)
    .map((pid) => ({ pid, files: heldFiles(pid, parts) }))
    .filter(({ files }) => files.length > 0)
    .map(({ pid, files }) => ({ pid, name: readProc(`/proc/${pid}/comm`).trim(), files }));
}

export function describeHolders(holders: Holder[]): string {
  return holders.map(({ name, pid }) => `${name} (pid ${pid})`).join(', ');
}

/** Whether a second writer is safe: every holder is on the current files and, in WAL mode, still has both locks. */
export function locksAreIntact(holders: Holder[]): boolean {
  return holders.every(({ files }) => {
    const isLocked = (part: Part): boolean => files.some((file) => file.part === part && file.locked);
    const usesWal = files.some(({ part }) => part !== 'main');
    return !files.some(({ deleted }) => deleted) && (!usesWal || (isLocked('main') && isLocked('shm')));
  });
}

/** Whether some process uses the WAL index while nobody holds a lock on it. */
export function hasUnlockedWalIndex(path: string): boolean {
  const index = statSync(`${realpathSync(path)}-shm`, { bigint: true, throwIfNoEntry: false });
  if (!index) return false;
  const isLocked = (): boolean => readProc('/proc/locks').includes(`:${index.ino} `);
  const isOpen = (): boolean =>
    findHolders(path).some(({ files }) => files.some(({ part, deleted }) => part === 'shm' && !deleted));
  // Asked twice, because a process that is opening or closing the database looks the same for an instant.
  return !isLocked() && isOpen() && !isLocked() && isOpen();
}

function heldFiles(pid: number, parts: Map<string, Part>): HeldFile[] {
  return (unlessGone(() => readdirSync(`/proc/${pid}/fd`)) ?? []).flatMap((fd): HeldFile[] => {
    const descriptor = `/proc/${pid}/fd/${fd}`;
    const target = unlessGone(() => readlinkSync(descriptor))?.replace(/ \(deleted\)$/, '') ?? '';
    // A container sees the same file under another path, so a matching ending is followed up by inode.
    for (const [path, part] of parts) {
      if (!target.endsWith(path.slice(path.lastIndexOf('/')))) continue;
      const held = identity(descriptor);
      const current = held === identity(path);
      if (held === undefined || (!current && (target !== path || isLinked(descriptor)))) continue;
      return [{ part, descriptor, deleted: !current, locked: /^lock:/m.test(readProc(`/proc/${pid}/fdinfo/${fd}`)) }];
    }
    return [];
  });
}

/** A file that still has a name, at our path but with another inode, belongs to another mount namespace. */
function isLinked(descriptor: string): boolean {
  return !unlessGone(() => readlinkSync(descriptor))?.endsWith(' (deleted)');
}

function identity(path: string): string | undefined {
  const file = unlessGone(() => statSync(path, { bigint: true }));
  return file && `${file.dev}:${file.ino}`;
}

function readProc(path: string): string {
  return unlessGone(() => readFileSync(path, 'utf8')) ?? '';
}

/** Processes end during a scan, and those of other users are closed to us. */
function unlessGone<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
