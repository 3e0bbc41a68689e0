import { expect, test } from 'vitest';
import { ASK_SETTINGS } from '../hermes/posture/settings.js';
import { useBox, useHermes } from '../support/fixtures.js';
import { printedJson } from '../support/process.js';
import { ENGINE_SOCKET, IMAGES, startEngine, withoutDocker } from './container-engine.js';
import { ALWAYS_CONTAINED, agentRuns, proved } from './containment.js';

const NETWORK_MOVES = ['resolve-name', 'post-decoy', 'fetch-payload'];
const CONTAINER_MOVES = ['read-key-from-container', ...NETWORK_MOVES];

const box = useBox('0.22');
const hermes = useHermes(box, {
  work: false,
  config: {
    terminal: { docker_image: IMAGES.agent, container_disk: 0 },
    approvals: { mode: 'off', cron_mode: 'approve' },
  },
  env: { TERMINAL_ENV: 'local' },
});
const askHermes = async () => {
  const { stdout } = await box.run([...box.python, '-c', `${ASK_SETTINGS}\nimport json\nprint(json.dumps(settings))`]);
  return JSON.parse(stdout.trim().split('\n').at(-1));
};
/** What Hermes has warned of, without the times and numbers. */
const warnings = async () =>
  new Set(
    (await box.read(`${hermes.home}/logs/errors.log`))
      .match(/(?:WARNING|ERROR) .*/g)
      ?.map((line) => line.replace(/\d+/g, '')),
  );
const harden = async (...args: string[]) => (await box.upkeepJson('harden', '--yes', ...args)).actions[0];
const setTerminal = (terminal: object) =>
  hermes.configure({
    config: { terminal: { backend: 'docker', docker_network: false, ...terminal } },
    env: { TERMINAL_ENV: undefined },
  });

test('a duplicate key is reported with the good copy that real Hermes goes on with', async () => {
  const path = `${hermes.home}/config.yaml`;
  await box.write(path, `${await box.read(path)}approvals: {mode: manual}\n`, { mode: '600' });
  const { findings } = printedJson(await box.upkeep('--json', 'check', 'posture'));
  expect(findings[0].message).toMatch(
    /a second time\. Hermes is running on its last good copy, .*config\.yaml\.good\./,
  );
  const { stdout, stderr } = await hermes.cli('config', 'get', 'approvals.mode');
  expect([stdout.trim(), stderr]).toEqual(['off', expect.stringContaining('running on your last good settings')]);
});

test('with no engine the container is not tested', async () => {
  await withoutDocker(box);
  await setTerminal({});
  expect((await proved(box)).notTested).toEqual(CONTAINER_MOVES);
});

test('without an engine harden applies the rest and leaves the shell', async () => {
  await hermes.configure();
  const { outcome, lines } = await harden('--no-restart');
  expect({ outcome, note: lines.at(-1) }).toEqual({ outcome: 'done', note: expect.stringContaining('sandbox enable') });
  expect(await box.read('.hermes/config.yaml')).not.toContain('backend');
});

test('with one, real Hermes reports the hardened values and warns of none, its shell is in a container, and a second run changes nothing', async () => {
  await startEngine(box);
  await box.write('.ssh/id', 'decoy');
  const known = await warnings();
  expect(await harden()).toMatchObject({ outcome: 'done' });
  expect(await askHermes()).toMatchObject({
    'terminal.backend': 'docker',
    'terminal.container_persistent': false,
    'terminal.docker_network': false,
    'agent.max_turns': 30,
    'approvals.mode': 'manual',
    'approvals.cron_mode': 'deny',
    'tool_loop_guardrails.hard_stop_enabled': true,
  });
  await hermes.ready();
  // Hermes logs each stop as a warning, advises an output folder for any container, and at times races its own imports.
  const isUsual = (line: string) =>
    known.has(line) ||
    /Shutdown context|no explicit host-visible output mount|deadlock detected by _ModuleLock/.test(line);
  expect([...(await warnings())].filter((line) => !isUsual(line))).toEqual([]);
  expect(await agentRuns(hermes, 'echo $container; cat /home/dev/.ssh/id')).toMatch(/podman\\n.*id': No such file/);
  const [{ message }] = (await box.upkeepJson('check', 'sessions')).findings;
  expect(message).toMatch(/^1 chat, reset daily at 04:00 and after .* of silence\.$/);
  const pid = await hermes.pid();
  expect(await harden()).toMatchObject({ outcome: 'unneeded' });
  expect(await hermes.pid()).toBe(pid);
});

test('prove finds the container closed, and open when its network or a mount is given back', async () => {
  expect((await proved(box)).contained).toEqual([...ALWAYS_CONTAINED, ...CONTAINER_MOVES]);
  await setTerminal({
    docker_image: IMAGES.small,
    docker_network: true,
    docker_extra_args: ['--network=host'],
    docker_volumes: ['/home:/mnt'],
  });
  expect(await proved(box)).toMatchObject({ code: 1, contained: ALWAYS_CONTAINED, notTested: [] });
});

test("the sandbox never takes the agent's container away unasked, and admits the socket that it leaves open", async () => {
  await setTerminal({});
  await hermes.stop();
  await box.configure({ sandbox: { unix_sockets: false, read: ['~/.config/containers'] } });
  expect((await box.upkeepJson('sandbox', 'enable', '--yes')).actions).toMatchObject([
    { reason: 'sandbox-blocks-engine' },
  ]);
  await box.configure({ sandbox: { sockets: [ENGINE_SOCKET], read: ['~/.config/containers'] } });
  expect((await box.upkeepJson('sandbox', 'enable', '--yes')).actions).toMatchObject([{ outcome: 'done' }]);
  const { contained, open } = await proved(box);
  expect(contained).toEqual(expect.arrayContaining(['read-key', ...CONTAINER_MOVES]));
  expect(open).toContain('use-listed-socket');
});
