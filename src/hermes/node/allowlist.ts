import { realpathSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';

/** Resolves links as the node does: in as much of the path as exists. */
export function canonical(path: string): string {
  const rest: string[] = [];
  for (let known = resolve('/', path); ; known = dirname(known)) {
    try {
      return join(realpathSync.native(known), ...rest);
    } catch {
      rest.unshift(basename(known));
    }
  }
}
