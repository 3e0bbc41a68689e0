import type { Memory } from '../../jobs/job.js';
import type { Ledger } from './ledger.js';

export function memoryOf(ledger: Ledger, job: string, profile: string): Memory {
  const read = (key: string): string | undefined =>
    ledger.get<{ value: string }>(
      'SELECT value FROM memory WHERE job = ? AND profile = ? AND key = ?',
      job,
      profile,
      key,
    )?.value;
  return {
    get: (key) => {
      const stored = read(key);
      return stored === undefined ? undefined : JSON.parse(stored);
    },
    set: (key, value) => {
      const json = value === undefined ? undefined : JSON.stringify(value);
      if (json === read(key)) return;
      if (json === undefined)
        ledger.run('DELETE FROM memory WHERE job = ? AND profile = ? AND key = ?', job, profile, key);
      else ledger.run('REPLACE INTO memory VALUES (?, ?, ?, ?)', job, profile, key, json);
    },
  };
}

/** The supervisor's own, under a name that no job can have. */
export function ownMemory(ledger: Ledger): Memory {
  return memoryOf(ledger, '', '');
}
