import { existsSync, statSync } from 'node:fs';
import { readDatabase } from '../store/open.js';
import { countRows } from '../store/tables.js';

/** Zero for a store that is gone or empty, and undefined for one that cannot be read. Call it in a child. */
export function countMessages(stores: string[]): (number | undefined)[] {
  return stores.map((path) => {
    try {
      if (!existsSync(path) || (statSync(path).isFile() && statSync(path).size === 0)) return 0;
      return readDatabase(path, (db) => countRows(db, 'messages'));
    } catch {
      return undefined;
    }
  });
}
