import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { listSegments, readEntries } from '#src/backups/journal/segments.js';
import { ROOT } from '../../test/support/paths.js';
import { run, start } from '../../test/support/process.js';
import { StandIn } from '../../test/support/stand-in.js';
import { addMessages, withStore } from '../../test/support/store.js';
import { DAMAGE } from '../../test/support/store-damage.js';
import { until } from '../../test/support/until.js';
import { onlyJob } from '../../test/support/watch.js';
import type { Home } from './home.js';
import { expectExit, type Measured, measure } from './measure.js';
import { realText } from './stores.js';
import { addRow, time, times } from './table.js';

const PEERS = join(ROOT, '.cache/peers');
const MESSAGES_A_DAY = 2000;
const MESSAGES_IN_TRICKLE = 120;
const TRICKLE_MS = 500;

export async function benchBackups(home: Home, withPeers: boolean): Promise<void> {
  home.reset();
  const first = await home.upkeep(['backup', 'now']);
  const ours = `${time(first.wallMs)}, ${first.peakMb.toFixed(0)} MB`;
  addRow({ measure: 'First backup', store: home.label, value: first.wallMs, ours });
  if (withPeers) {
    await secondNight(home);
    await trickle(home);
  }
  await restore(home);
}

/** Litestream and restic, from conda-forge. */
export function peer(name: 'litestream' | 'restic'): string {
  const install = ['create', '--quiet', '--yes', '--prefix', PEERS, '--override-channels', '--channel', 'conda-forge'];
  if (!existsSync(PEERS)) execFileSync('micromamba', [...install, 'litestream', 'restic']);
  return join(PEERS, 'bin', name);
}

async function secondNight(home: Home): Promise<void> {
  const { scratch, path, label } = home;
  const repository = join(scratch.home, 'restic');
  const env = { ...scratch.env, RESTIC_PASSWORD: 'bench', RESTIC_REPOSITORY: repository };
  expectExit(await run([peer('restic'), 'init'], { env }), 0, 'restic init');
  const restic = async (): Promise<Measured> =>
    expectExit(await measure(() => start([peer('restic'), 'backup', path], { env })), 0, 'restic');
  await restic();
  withStore(path, (db) => addMessages(db, MESSAGES_A_DAY, realText(home.spec)));
  const cpu = { ours: (await home.upkeep(['backup', 'now'])).cpuMs, peer: (await restic()).cpuMs };
  const [ours, theirs] = [join(scratch.stateDirectory, 'backups'), repository].map(bytesIn);
  addRow({
    measure: 'Two nights of backups',
    store: label,
    value: ours,
    ours: megabytes(ours),
    peer: `restic ${megabytes(theirs)}`,
    target: 'a third',
    met: 3 * ours <= theirs,
  });
  addRow({
    measure: 'CPU for the second, with our deep check and comparison',
    store: label,
    value: cpu.ours,
    ours: time(cpu.ours),
    peer: `restic ${time(cpu.peer)}`,
  });
}

/** Each message is a transaction of its own. The store is then zeroed with no warning. */
async function trickle(home: Home): Promise<void> {
  const { scratch, path, label } = home;
  const [journal, replica] = [join(scratch.stateDirectory, 'journal/default-state'), join(scratch.home, 'replica')];
  scratch.configure(onlyJob('journal', { schedule: '*/5 * * * *' }));
  const daemon = scratch.start(['run']);
  const litestream = start([peer('litestream'), 'replicate', path, `file://${replica}`], { env: scratch.env });
  await until("Litestream's first copy", () => bytesIn(replica) > 1e6, { timeoutMs: 300_000 });
  await sleep(10_000);
  const before = bytesIn(journal);
  const earlier = new Set(filesIn(replica).keys());
  const storedAt = new Map<number, number>();
  const count = (): number => withStore(path, (db) => Number(db.prepare('SELECT max(id) FROM messages').pluck().get()));
  for (let sent = 0; sent < MESSAGES_IN_TRICKLE; sent++) {
    withStore(path, (db) => addMessages(db, 1, realText(home.spec)));
    storedAt.set(count(), Date.now());
    await sleep(TRICKLE_MS);
  }
  await sleep(5000);
  const ours = bytesIn(journal) - before;
  // Litestream's compactions of its first copy are not for these messages.
  const theirs = [...filesIn(replica)].reduce(
    (sum, [file, bytes]) => sum + (earlier.has(file) || bytes > 20e6 ? 0 : bytes),
    0,
  );
  litestream.child.kill('SIGTERM');
  await litestream.finished;
  const entries = listSegments(journal).flatMap((segment) => [...readEntries(segment.path)]);
  const lagMs = Math.max(
    ...[...storedAt].map(
      ([id, at]) => (entries.find((entry) => entry?.last?.id >= id)?.at ?? Number.POSITIVE_INFINITY) - at,
    ),
  );
  addRow({
    measure: `Stored for ${MESSAGES_IN_TRICKLE} messages`,
    store: label,
    value: ours,
    ours: megabytes(ours),
    peer: `Litestream ${megabytes(theirs)}, ${times(theirs / ours)}`,
    target: 'a tenth',
    met: 10 * ours <= theirs,
  });

  const last = count();
  writeFileSync(path, Buffer.alloc(statSync(path).size));
  await home.upkeep(['backup', 'restore', '--yes']);
  const lost = last - count();
  addRow({
    measure: 'Longest time for which a message had no copy',
    store: label,
    value: lagMs,
    ours: `${time(lagMs)}; ${lost} lost from the zeroed file`,
    target: '5 s',
    met: lagMs <= 5000 && lost === 0,
  });
  daemon.child.kill('SIGTERM');
  await daemon.finished;
}

async function restore(home: Home): Promise<void> {
  const { scratch, path, label } = home;
  DAMAGE.D11(path);
  const gateway = new StandIn(scratch, { writeEveryMs: 1000 });
  scratch.configure({ gateway: gateway.commands });
  await gateway.start();
  const { wallMs, peakMb, stdout } = await home.upkeep(['--json', 'backup', 'restore', '--yes']);
  const ours = `${time(wallMs)}, gateway down ${time(JSON.parse(stdout).actions[0].gatewayDownMs)}, ${peakMb.toFixed(0)} MB`;
  addRow({ measure: 'Restore of a zeroed page, beside a gateway that writes', store: label, value: wallMs, ours });
  await gateway.stop();
}

function filesIn(folder: string): Map<string, number> {
  const names = existsSync(folder) ? readdirSync(folder, { recursive: true, encoding: 'utf8' }) : [];
  const stats = names.map((name) => [name, statSync(join(folder, name), { throwIfNoEntry: false })] as const);
  return new Map(stats.map(([name, file]) => [name, file?.isFile() ? file.size : 0]));
}

function bytesIn(folder: string): number {
  return [...filesIn(folder).values()].reduce((sum, bytes) => sum + bytes, 0);
}

function megabytes(bytes: number): string {
  return `${(bytes / 1e6).toFixed(bytes < 20e6 ? 2 : 0)} MB`;
}
