import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { defaultProfile } from '#src/hermes/home.js';
import { indexJob } from '#src/jobs/index/job.js';
import { repairRemedy } from '#src/jobs/index/repair.js';
import { turnsRemedy } from '#src/jobs/index/turns.js';
import { JOBS } from '#src/jobs/list.js';
import { applyRemedy } from '#src/supervisor/actions/action.js';
import { contextFor } from '#src/supervisor/look.js';
import { useScratch } from '../../support/fixtures.js';
import { logLine } from '../../support/gateway-files.js';
import { StandIn } from '../../support/stand-in.js';
import { createStore, type StoreOptions, withStore } from '../../support/store.js';
import { DAMAGE } from '../../support/store-damage.js';
import { expectSqliteToAgree } from '../../support/store-engine.js';
import { useHolder } from '../../support/store-holder.js';
import { useSupervisor } from '../../support/supervisor.js';
import { until } from '../../support/until.js';

const ONLY_INDEX = Object.fromEntries(
  JOBS.map(({ name }) => [name, name === 'index' ? { quick_schedule: '* * * * * *' } : { enabled: false }]),
);

const logFailedWrite = (scratch) =>
  logLine(scratch, 'errors', 'Session DB append_message failed: database disk image is malformed');

async function useGateway({ repair = {}, writeEveryMs = 0, store = {} as StoreOptions } = {}) {
  const scratch = await useScratch();
  const path = createStore(join(scratch.hermesHome, 'state.db'), { messages: 80, ...store });
  const gateway = new StandIn(scratch, { writeEveryMs });
  scratch.configure({ gateway: gateway.commands, jobs: ONLY_INDEX, repair });
  await gateway.start();
  const repairNow = async () => (await scratch.upkeepJson('repair')).repairs[0];
  return { scratch, path, gateway, pid: gateway.pid, repairNow };
}

test.each([
  ['auto', 'is left running', true],
  ['always', 'is restarted', false],
])(
  'with stop_gateway: %s, a gateway that holds unsaved turns %s, and the lost writes are counted',
  async (policy, _, isKept) => {
    const { path, gateway, pid, repairNow } = await useGateway({ repair: { stop_gateway: policy } });
    DAMAGE.D4(path);
    await gateway.chat('this turn is not stored');
    const { outcome, lines } = await repairNow();
    expect(outcome).toBe('repaired');
    expect(lines.join(' ')).toMatch(/2 failed writes left nothing to recover from/);
    expect(gateway.pid === pid).toBe(isKept);
    await gateway.chat('this one is');
    expect(gateway.acknowledged()).toEqual(['this one is', 'Echo: this one is']);
  },
);

test.each([
  ['auto', 'wal', false],
  ['never', 'wal', true],
  ['never', 'delete', true],
] as const)(
  'with stop_gateway: %s in %s mode, every message written during a repair is kept and indexed',
  async (policy, journalMode, isKept) => {
    const { path, gateway, pid, repairNow } = await useGateway({
      repair: { stop_gateway: policy },
      writeEveryMs: 100,
      store: { journalMode },
    });
    DAMAGE.D5(path);
    const repair = await repairNow();
    expect(repair.outcome, repair.lines.join(' ')).toBe('repaired');
    expect(gateway.pid === pid).toBe(isKept);
    await gateway.stop();

    const stored = withStore(path, (db) => db.prepare('SELECT content FROM messages_fts').pluck().all());
    expect(gateway.acknowledged().length).toBeGreaterThan(0);
    expect(stored).toEqual(expect.arrayContaining(gateway.acknowledged().map((text) => `${text}  `)));
    expectSqliteToAgree(path);
  },
);

test('beside a holder whose locks are intact, such as a dashboard, the index is swapped live', async () => {
  const { path, gateway, pid, repairNow } = await useGateway();
  DAMAGE.D2(path);
  const holder = await useHolder(path);
  const { outcome, lines } = await repairNow();
  expect([outcome, gateway.pid]).toEqual(['repaired', pid]);
  expect(lines.join(' ')).toContain(`pid ${holder.pid}`);
});

test('the daemon writes nothing to the store during `hermes pause`, also one that begins in the build', async () => {
  const scratch = await useScratch();
  DAMAGE.D2(createStore(join(scratch.hermesHome, 'state.db'), { messages: 80 }));
  const gateway = { stop_command: 'false', start_command: 'false' };
  const supervisor = useSupervisor({ gateway, repair: { stop_gateway: 'never' } }, { root: scratch.hermesHome });
  const profile = defaultProfile(scratch.hermesHome);
  const repair = repairRemedy(contextFor(supervisor, indexJob, profile).settings);
  const apply = (remedy, changes = {}) => applyRemedy({ ...supervisor, ...changes }, indexJob, profile, remedy);
  const progress = (step: string) => step.includes('building') && scratch.write('.hermes/ESTOP', '');

  const held = { outcome: 'refused', reason: 'held-back' };
  expect(await apply(repair, { progress })).toMatchObject({ ...held, details: { backup: expect.any(String) } });
  expect(await apply(repair)).toMatchObject({ ...held, details: { backup: null } });
  expect(await apply(turnsRemedy)).toMatchObject(held);
  expect(await apply(repair, { actor: 'operator' })).toMatchObject({ outcome: 'done' });
});

test('a gateway that has given up on a sound store is restarted, and the proof is its next message', async () => {
  const { scratch, path, gateway, pid } = await useGateway();
  scratch.start(['run']);
  // A line counts only if it is clearly later than the gateway's start.
  await sleep(1000);
  logLine(scratch, 'errors', `state.db at ${path} is structurally corrupt (malformed)`);
  expect(await scratch.telegram.alert(/gateway restarted to store messages again/)).toContain(
    'no message to store since',
  );
  expect(gateway.pid).not.toBe(pid);
});

test('the gateway is not stopped in vain while a process that has lost its locks holds the store', async () => {
  const { path, gateway, pid, repairNow } = await useGateway();
  DAMAGE.D2(path);
  await useHolder(path, 'fs.closeSync(fs.openSync(path))');
  expect(await repairNow()).toMatchObject({ outcome: 'refused', reason: 'store-held', gatewayDownMs: 0 });
  expect(gateway.pid).toBe(pid);
});

test('a gateway that cannot be stopped is refused before a backup is made', async () => {
  const { scratch, path, repairNow } = await useGateway();
  scratch.configure({});
  DAMAGE.D2(path);
  expect(await repairNow()).toMatchObject({ outcome: 'refused', reason: 'gateway-uncontrolled', backup: null });
});

test('a turn that fails just before the stop keeps the gateway running after all', async () => {
  const { scratch, path, gateway, pid, repairNow } = await useGateway();
  DAMAGE.D4(path);
  // Frozen, the gateway cannot acknowledge the request to turn new turns away until the failure is in its log.
  process.kill(pid, 'SIGSTOP');
  const repair = repairNow();
  await until('the request', () => scratch.read('.hermes/.drain_request.json'));
  logFailedWrite(scratch);
  process.kill(pid, 'SIGCONT');
  expect(await repair).toMatchObject({ outcome: 'repaired', gatewayDownMs: 0 });
  expect(gateway.pid).toBe(pid);
});

test('nothing is swapped in beside a process that has lost its locks', async () => {
  const { path, repairNow } = await useGateway({ repair: { stop_gateway: 'never' } });
  DAMAGE.D2(path);
  await useHolder(path, 'fs.closeSync(fs.openSync(path))');
  expect(await repairNow()).toMatchObject({ outcome: 'refused', reason: 'must-stop' });
});

test('the daemon repairs three times, and refuses the fourth with one alert, also after a restart', async () => {
  const { scratch, path } = await useGateway({ repair: { stop_gateway: 'never' } });
  const { telegram } = scratch;
  const daemon = scratch.start(['run']);
  for (const count of [1, 2, 3]) {
    DAMAGE.D4(path);
    await telegram.alert(new RegExp(`Repair ${count} of 3`));
  }
  DAMAGE.D4(path);
  await telegram.alert(/limit of 3 repairs/);
  daemon.child.kill('SIGTERM');
  await daemon.finished;

  // A second profile's alert shows that the new daemon has been through the first profile.
  DAMAGE.D11(createStore(join(scratch.hermesHome, 'profiles/other/state.db')));
  scratch.configure({ jobs: { ...ONLY_INDEX, index: { schedule: '* * * * * *' } } });
  scratch.start(['run']);
  await telegram.alert(/other.*message store damaged/);
  expect(telegram.alerts).toHaveLength(5);
  expect((await scratch.upkeep('check', 'index', '--profile', 'default')).code).toBe(1);
});

test("a failed write in Hermes's log sets off a deep check, which finds what the probe cannot", async () => {
  const { scratch, path } = await useGateway({ repair: { stop_gateway: 'never' } });
  const daemon = scratch.start(['run']);
  await until('the first routine check', async () => scratch.read(join(scratch.stateDirectory, 'index/default.json')));
  withStore(path, (db) => db.exec("UPDATE messages_fts_content SET c0 = 'other' WHERE id = 3"));
  logFailedWrite(scratch);
  expect(await scratch.telegram.alert(/repaired/), daemon.output.stdout).toContain('1 failed write');
});
