import { readDatabase } from '../store/open.js';

/** From 0.22 the gateway also runs the turns of other clients, and lists each in this table. Call it in a child. */
export function countStartedTurns(stores: string[]): number {
  return stores.reduce((sum, path) => sum + startedIn(path), 0);
}

function startedIn(path: string): number {
  try {
    const sql = "SELECT count(*) FROM session_admissions WHERE status = 'started'";
    return readDatabase(path, (db) => db.prepare<[], number>(sql).pluck().get() ?? 0);
  } catch {
    // Earlier versions have no such table, and a damaged store must not hold up its own repair.
    return 0;
  }
}
