import { readdirSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { NOT_SEARCHED } from '../../hermes/keys/key-files.js';
import { codeOf, KnownError } from '../../system/errors.js';
import { reach } from '../../system/fence.js';
import { MIB, withFile } from '../../system/files.js';

// Run this in a child: it reads databases as plain files, which would drop the locks of a process that has them open.

export interface Needle {
  name: string;
  value: string;
}

/** Which of these keys stand, letter for letter, in any file under the folder: a log, a transcript, a script. */
export function searchForKeys(dir: string, needles: Needle[], skipped: string[]): { path: string; name: string }[] {
  const namesIn = searchFor(needles);
  return [...filesUnder(dir)]
    .filter((path) => !skipped.includes(path))
    .flatMap((path) => (unlessOutOfReach(() => withFile(path, namesIn)) ?? []).map((name) => ({ path, name })));
}

/** Gives the names of those that an open file holds. */
export function searchFor(needles: Needle[]): (fd: number, size: number) => string[] {
  const patterns = needles.map(({ name, value }) => ({ name, bytes: Buffer.from(value) }));
  const overlap = Math.max(0, ...patterns.map(({ bytes }) => bytes.length));
  const chunk = Buffer.alloc(MIB + overlap);
  return (fd, size) => {
    const names = new Set<string>();
    for (let at = 0; at < size; at += MIB) {
      const window = chunk.subarray(0, readSync(fd, chunk, 0, chunk.length, at));
      for (const { name, bytes } of patterns) if (window.includes(bytes)) names.add(name);
    }
    return [...names];
  };
}

/** Links are not followed, so the search stays inside the home. */
function* filesUnder(dir: string): Generator<string> {
  for (const entry of unlessOutOfReach(() =>
    reach(dir, 'read', (folder) => readdirSync(folder, { withFileTypes: true })),
  ) ?? []) {
    if (entry.isFile()) yield join(dir, entry.name);
    else if (entry.isDirectory() && !NOT_SEARCHED.has(entry.name)) yield* filesUnder(join(dir, entry.name));
  }
}

/** The agent's files come and go, and those that its containers wrote may belong to root. */
function unlessOutOfReach<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof KnownError || ['ENOENT', 'ENOTDIR', 'EACCES'].includes(codeOf(error) ?? '')) return undefined;
    throw error;
  }
}
