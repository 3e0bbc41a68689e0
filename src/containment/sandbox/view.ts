import { readdirSync, readlinkSync } from 'node:fs';
import { basename, delimiter, dirname, isAbsolute, join, resolve } from 'node:path';
import { unlessFailing } from '../../system/errors.js';
import type { Grant } from '../../system/linux/landlock.js';
import type { View } from '../../system/linux/namespace.js';
import { isWithin, pathsDownTo, realPath } from '../../system/paths.js';

/** The view has its own of these, so the agent meets nobody else's terminals, files and sockets there. */
const TERMINALS = ['/dev/pts', '/dev/ptmx'];
const SCRATCH = ['/dev/shm', '/tmp'];

/**
 * What is granted, and nothing else. That closes what Landlock does not: the modes of files, and on older kernels
 * sockets. `named` are paths as they were written, perhaps through links, which must still lead where they did.
 */
export function viewOf(grants: Grant[], named: string[]): View {
  const granted = grants
    .filter(({ path }) => ![...TERMINALS, '/dev/shm'].includes(path))
    .map(({ path, access }) => ({ path: realPath(path), isWritable: access === 'write' }))
    .toSorted((a, b) => a.path.length - b.path.length || Number(b.isWritable) - Number(a.isWritable));
  // A mount inside Hermes's home would keep an update from replacing that folder.
  const shown: View['shown'] = [];
  for (const each of granted) {
    const isCovered = shown.some(
      ({ path, isWritable }) => isWithin(each.path, path) && (isWritable || !each.isWritable),
    );
    if (!isCovered) shown.push(each);
  }
  const scratch = SCRATCH.filter((dir) => !shown.some(({ path }) => isWithin(path, dir) || isWithin(dir, path)));
  const isMounted = (path: string): boolean =>
    [...shown.map((each) => each.path), ...scratch, ...TERMINALS].some((dir) => isWithin(path, dir));

  // Links such as /bin, /dev/stdin and ~/.local/bin/node. One that leads to nothing granted is left dangling.
  const searched = (process.env.PATH ?? '').split(delimiter).filter(isAbsolute);
  const folders = [
    ...new Set([...shown.flatMap(({ path }) => pathsDownTo(path).slice(0, -1)), ...searched.map(realPath)]),
  ];
  const links = new Map<string, string>();
  const nearby = folders.filter((dir) => !isMounted(dir)).flatMap(linksIn);
  for (const path of [...named, ...grants.map((grant) => grant.path), ...searched, ...nearby])
    collectLinks(path, links);
  return { shown, scratch, links: new Map([...links].filter(([path]) => !isMounted(path))) };
}

function linksIn(dir: string): string[] {
  const entries = unlessFailing(() => readdirSync(dir, { withFileTypes: true })) ?? [];
  return entries.filter((entry) => entry.isSymbolicLink()).map(({ name }) => join(dir, name));
}

/** Adds every link that is passed on the way to `path`. */
function collectLinks(path: string, links: Map<string, string>): void {
  for (const step of pathsDownTo(path)) {
    const target = unlessFailing(() => readlinkSync(step));
    if (target === undefined) continue;
    const dir = realPath(dirname(step));
    const link = join(dir, basename(step));
    if (links.has(link)) continue;
    links.set(link, target);
    collectLinks(resolve(dir, target), links);
  }
}
