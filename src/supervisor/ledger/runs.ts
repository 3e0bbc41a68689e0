import type { Pass } from '../../jobs/job.js';
import { HOUR } from '../../system/duration.js';
import type { Ledger } from './ledger.js';
import { ownMemory } from './memory.js';

export interface Run {
  job: string;
  pass: Pass;
  schedule: string;
  lastAt: number | null;
  nextAt: number;
}

export function listRuns(ledger: Ledger): Run[] {
  return ledger.all('SELECT * FROM runs ORDER BY job, pass');
}

export function saveRun(ledger: Ledger, run: Run): void {
  ledger.run('REPLACE INTO runs VALUES (:job, :pass, :schedule, :lastAt, :nextAt)', run);
}

/** Marks this hour as one in which the daemon ran. */
export function noteWatching(ledger: Ledger): void {
  const hours = new Set([...watchedHours(ledger), Math.floor(Date.now() / HOUR)]);
  ownMemory(ledger).set('watched-hours', [...hours].slice(-24));
}

/** In hours since the epoch. */
export function watchedHours(ledger: Ledger): number[] {
  return ownMemory(ledger).get('watched-hours') ?? [];
}
