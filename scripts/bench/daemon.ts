import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { listDir } from '#src/system/files.js';
import { StandIn } from '../../test/support/stand-in.js';
import { DAMAGE } from '../../test/support/store-damage.js';
import { until } from '../../test/support/until.js';
import type { Home } from './home.js';
import { cpuMsOf, memoryMbOf } from './measure.js';
import { printRow, time } from './table.js';

/** Long enough for every job's first look, and for Node to hand back what they used. */
const SETTLE_MS = 30_000;

/** Runs the daemon with default settings beside a stand-in gateway: idle during `meanwhile`, then against damage. */
export async function benchDaemon(home: Home, idleMs: number, meanwhile: () => Promise<void>): Promise<void> {
  const { scratch, label: store } = home;
  const gateway = new StandIn(scratch);
  scratch.configure({ gateway: gateway.commands });
  await gateway.start();
  const pid = Number(scratch.start(['run']).child.pid);
  const cpuMs = (): number => cpuMsOf(pid).own + cpuMsOf(pid).children;
  await sleep(SETTLE_MS);

  const [cpuBefore, startedAt] = [cpuMs(), performance.now()];
  await Promise.all([meanwhile(), sleep(idleMs)]);
  const elapsed = performance.now() - startedAt;
  const [share, rss] = [(100 * (cpuMs() - cpuBefore)) / elapsed, memoryMbOf(pid, 'Rss')];
  printRow({
    measure: `Idle daemon, all jobs on, over ${(elapsed / 60_000).toFixed(0)} min`,
    store,
    ours: `${rss.toFixed(0)} MB, ${share.toFixed(2)}% of a core`,
    target: '80 MB, 0.2%',
    met: rss <= 80 && share <= 0.2,
  });

  const backups = (): number =>
    listDir(join(scratch.stateDirectory, 'backups')).filter((name) => !name.startsWith('.')).length;
  const before = backups();
  DAMAGE.D4(home.path);
  const damagedAt = performance.now();
  await until("the repair's backup", () => backups() > before);
  const delay = performance.now() - damagedAt;
  await scratch.telegram.alert(/search index repaired/);
  printRow({
    measure: 'From damage that fails writes until the repair has confirmed it and made its backup',
    store,
    ours: time(delay),
    peer: 'script up to 600 s',
    target: '15 s',
    met: delay <= 15_000,
  });
}
