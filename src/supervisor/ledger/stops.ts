import type { OwnStop } from '../../jobs/job.js';
import { DAY } from '../../system/duration.js';
import type { Ledger } from './ledger.js';

export function saveStop(ledger: Ledger, { profile, from, to, cameBack }: OwnStop): void {
  ledger.run('REPLACE INTO stops VALUES (?, ?, ?, ?)', profile, from, to, Number(cameBack));
}

export function recentStops(ledger: Ledger): OwnStop[] {
  const sql =
    'SELECT profile, stoppedAt AS "from", startedAt AS "to", cameBack FROM stops WHERE stoppedAt > ? ORDER BY stoppedAt';
  return ledger.all<OwnStop>(sql, Date.now() - 7 * DAY).map((stop) => ({ ...stop, cameBack: Boolean(stop.cameBack) }));
}
