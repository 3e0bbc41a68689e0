import type { Finding } from '../../jobs/job.js';
import type { Ledger } from './ledger.js';

/** Keeps what the latest look at a profile found. An unchanged result writes nothing. */
export function saveFindings(ledger: Ledger, job: string, profile: string, findings: Finding[]): void {
  const json = JSON.stringify(findings);
  if (ledger.get('SELECT 1 FROM findings WHERE job = ? AND profile = ? AND findings = ?', job, profile, json)) return;
  ledger.run('REPLACE INTO findings VALUES (?, ?, ?)', job, profile, json);
}

export function latestFindings(ledger: Ledger): Finding[] {
  const rows = ledger.all<{ findings: string }>('SELECT findings FROM findings ORDER BY job, profile');
  return rows.flatMap(({ findings }) => JSON.parse(findings) as Finding[]);
}
