import { JOBS } from '#src/jobs/list.js';
import type { Box } from './box.js';
import type { Settings } from './merge.js';
import { until } from './until.js';

const STATE = '.local/state/hermes-upkeep';
const WAIT_FOR_LOOKS = `import sqlite3, sys, time
db, seen = sqlite3.connect('file:${STATE}/ledger.db?mode=ro', uri=True, timeout=60), set()
while len(seen) <= int(sys.argv[1]):
    seen.add(db.execute('SELECT max(lastAt) FROM runs WHERE job = ?', [sys.argv[2]]).fetchone())
    time.sleep(0.1)`;

/** Our config, with this job alone and a look every second. */
export function onlyJob(name: string, settings: Settings = {}): Settings {
  const off = Object.fromEntries(JOBS.map((job) => [job.name, { enabled: false }]));
  return { jobs: { ...off, [name]: { schedule: '* * * * * *', ...settings } } };
}

/** Starts the daemon in the box with no past and one job, and gives a view of what it does from now on. */
export async function watch(box: Box, job: string, settings: Settings) {
  await box.sh(`systemctl --user stop hermes-upkeep || true; rm -rf ${STATE}`);
  const after = box.telegram.alerts.length;
  await box.startDaemon(onlyJob(job, settings));
  const looks = (count: number) => box.run(['python3', '-c', WAIT_FOR_LOOKS, `${count}`, job]);
  const actions = async () => {
    const lines = (await box.sh(`cat ${STATE}/audit/* || true`)).split('\n').filter(Boolean);
    return lines.map((line) => JSON.parse(line)).map(({ action, status }) => `${action} ${status}`);
  };
  return {
    alert: (pattern: RegExp) => box.telegram.alert(pattern, { after }),
    action: () => until('an action', async () => (await actions())[0]),
    /** All that it has sent and done, once it has had the looks to confirm anything more. */
    async outcome() {
      const { code, stderr } = await looks(3);
      if (code !== 0) throw new Error(stderr);
      return { alerts: box.telegram.alerts.slice(after), actions: await actions() };
    },
  };
}
