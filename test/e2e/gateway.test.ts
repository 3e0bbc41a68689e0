import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { ADMISSIONS } from '../support/admissions.js';
import { IS_THOROUGH, slow, useBox, useHermes } from '../support/fixtures.js';
import { CHECKOUT } from '../support/layouts.js';
import { succeeded } from '../support/process.js';
import { HERMES_BOT_TOKEN } from '../support/telegram.js';
import { refusals } from '../support/telegram-errors.js';
import { until } from '../support/until.js';
import { watch } from '../support/watch.js';

const box = useBox('0.22');
const { telegram } = box;

// While the file `slow` exists, a start gets no further than Python's own.
const DROP_IN = `[Service]
RestartSec=1
ExecStart=
ExecStart=/bin/sh -c 'while [ -e %h/slow ]; do sleep 0.2; done; exec ${CHECKOUT}/.hermes/bin/hermes gateway run'`;

// While the file `unified` exists, the gateway takes the lock of the profile that it serves too, as from 0.23 on.
const UNIFIED = `
_lock_own_profile = acquire_gateway_runtime_lock
def acquire_gateway_runtime_lock(held=[]):
    if os.path.exists('/home/dev/unified') and not held:
        held.append(open('/home/dev/.hermes/profiles/work/gateway.lock', 'w'))
        assert _try_acquire_file_lock(held[0])
        print(json.dumps(_build_pid_record()), file=held[0], flush=True)
    return _lock_own_profile()
`;
const ASK_CONTROL_SOCKET = `import socket
control = socket.socket(socket.AF_UNIX)
control.connect('.hermes/gateway.sock')
control.sendall(b'{"verb": "identify"}\\n')
print(control.makefile().readline())`;
const BROKEN = "ModuleNotFoundError: No module named 'left_out'";

beforeAll(async () => {
  await box.write('.config/systemd/user/hermes-gateway.service.d/test.conf', DROP_IN);
  await box.sh(`cat >>${CHECKOUT}/gateway/status.py`, { input: UNIFIED });
});
const hermes = useHermes(box);

/** The crash of one scenario must be no news to the next. */
const watchGateway = (settings = {}) =>
  watch(box, 'gateway', { failed_looks: 2, probe_every: '1s', crash_window: '1ms', ...settings });

async function check() {
  const { code, stdout } = await box.upkeep('--json', 'check', 'gateway');
  return { code, ...JSON.parse(stdout).findings[0] };
}

async function reasons(): Promise<string[]> {
  const { findings } = await box.upkeepJson('check', 'gateway');
  return findings.map(({ profile, state, reason }) => `${profile} ${state} ${reason}`);
}

/** Does to a module what a bad update would, until the test ends or the function that is returned is called. */
async function breakImport(file: string) {
  await box.sh(`echo 'import left_out' >>${CHECKOUT}/${file}`);
  const mend = async () => void (await box.sh(`sed -i '/^import left_out$/d' ${CHECKOUT}/${file}`));
  onTestFinished(mend);
  return mend;
}

/** With no daemon, and with nothing in the logs or the ledger that would count against the next gateway. */
const stopAndForget = () =>
  box.sh(`systemctl --user stop hermes-gateway; systemctl --user stop hermes-upkeep || true
    rm -rf .local/state/hermes-upkeep .hermes/logs/*.log`);

test('a healthy gateway with two profiles gives no finding', async () => {
  await box.configure();
  await Promise.all([hermes.chat('Hello'), hermes.work.chat('Hello')]);
  expect(await reasons()).toEqual(['default ok running', 'work ok running']);
});

test('after SIGKILL systemd starts it again, and the operator hears of the crash once', async () => {
  const daemon = await watchGateway({ crash_window: '10m' });
  await box.sh(`kill -KILL ${await hermes.pid()}`);

  await daemon.alert(/crashed/);
  expect(await daemon.outcome()).toEqual({
    alerts: [expect.stringMatching(/gateway crashed and is back/)],
    actions: [],
  });
  expect(await check()).toMatchObject({ code: 0, reason: 'running' });
});

test('after SIGSTOP it is found wedged and restarted, with one alert', async () => {
  const frozen = await hermes.pid();
  await box.sh(`systemctl --user stop hermes-upkeep; kill -STOP ${frozen}`);
  expect(await check()).toMatchObject({ code: 1, reason: 'wedged' });
  const daemon = await watchGateway({ warm_up: '1s' });

  expect(await daemon.alert(/gateway restarted/)).toMatch(/frozen.*Restart 1 of 3 in 24 h\. Nothing to do\./s);
  expect(await daemon.outcome()).toEqual({ alerts: [expect.any(String)], actions: ['restart done'] });
  expect(await hermes.pid()).not.toBe(frozen);
});

test('a poller that died in silence is restarted once a message waits, with one alert', async () => {
  const deaf = await hermes.pid();
  await hermes.ready();
  const daemon = await watchGateway({ warm_up: '1s', deaf_after: '1s' });
  // Hermes tries again when a poll times out, so every poll hangs until a new poller starts.
  const from = telegram.calls.length;
  const hasCalled = (name) =>
    telegram.calls.slice(from).some(({ token, method }) => token === HERMES_BOT_TOKEN && method === name);
  const when = ({ token }) => token === HERMES_BOT_TOKEN && !hasCalled('deleteWebhook');
  onTestFinished(telegram.fail('getUpdates', 'hang', { when }));
  await until('a poll to hang', () => hasCalled('getUpdates') && !telegram.isPolled());
  telegram.say('Anybody there?');

  expect(await daemon.alert(/gateway restarted/)).toContain('Telegram holds 1 update for the bot');
  expect(await daemon.outcome()).toEqual({ alerts: [expect.any(String)], actions: ['restart done'] });
  expect(await hermes.pid()).not.toBe(deaf);
});

test('while Telegram fails every poll it is deaf: one alert, no restart, and no message lost', async () => {
  await hermes.ready();
  const pid = await hermes.pid();
  const daemon = await watchGateway({ warm_up: '1ms', deaf_after: '1s' });
  // Hermes gives up a reply that is due while it replaces its poller. So Telegram comes back just as a new one starts.
  let healedFrom = Number.POSITIVE_INFINITY;
  const when = () => !telegram.calls.slice(healedFrom).some(({ method }) => method === 'deleteWebhook');
  onTestFinished(telegram.fail('getUpdates', refusals.badGateway, { when }));
  await until('a poll to fail', () => telegram.calls.some(({ status }) => status === 502));
  telegram.say('Sent during the outage');

  expect(await daemon.alert(/gets no Telegram messages/)).toMatch(
    /Every poll of Telegram has failed for .*Bad Gateway/s,
  );
  expect(await daemon.outcome()).toEqual({ alerts: [expect.any(String)], actions: [] });
  healedFrom = telegram.calls.length;
  await until('the answer', () => telegram.messages.some(({ text }) => text === 'Echo: Sent during the outage'));
  expect(await hermes.pid()).toBe(pid);
});

test('a deliberate systemctl stop gets no alert and no action', async () => {
  const daemon = await watchGateway({ warm_up: '1ms' });
  await hermes.stop();

  expect(await daemon.outcome()).toEqual({ alerts: [], actions: [] });
  expect(await box.property('user', hermes.unit, 'ActiveState')).toBe('inactive');
  expect(await check()).toMatchObject({ code: 0, reason: 'stopped' });
});

slow('a slow start gets no alert and no action', async () => {
  await box.sh('systemctl --user stop hermes-gateway; touch slow; systemctl --user start hermes-gateway');
  onTestFinished(async () => void (await box.sh('systemctl --user stop hermes-gateway; rm slow')));
  const pid = await hermes.pid();
  const daemon = await watchGateway();

  expect(await daemon.outcome()).toEqual({ alerts: [], actions: [] });
  expect(await check()).toMatchObject({ code: 0, reason: 'starting' });
  expect(await hermes.pid()).toBe(pid);
});

slow(
  'with default settings, an update that breaks an import gives an alert that quotes it within 2 minutes',
  async () => {
    await stopAndForget();
    await hermes.start();
    await watch(box, 'gateway', { schedule: undefined });
    await until('the first look', async () => (await box.upkeep('status')).stdout.includes('Gateway'));
    await breakImport('hermes_cli/config.py');
    // As `/update` in a chat ends: its marker is left for the next gateway, and this one is asked to restart.
    await box.sh('touch -d -1min .hermes/.update_pending.json; systemctl --user reload hermes-gateway');
    onTestFinished(async () => void (await box.sh('rm .hermes/.update_pending.json')));

    const alert = await telegram.alert(/keeps crashing/, { timeoutMs: 120_000 });
    expect(alert).toContain(`${BROKEN} (hermes_cli/config.py, line`);
    await hermes.stop();
    expect(await check()).toMatchObject({ code: 0, reason: 'stopped' });
  },
);

test.each([
  ['before Hermes logs anything', 'gateway/run.py'],
  ...(IS_THOROUGH ? [['late in its start', 'hermes_cli/observability/shared_metrics_startup.py']] : []),
])('with the journal closed, an import that fails %s is quoted once the updater has gone', async (_, file) => {
  await stopAndForget();
  await box.root('ln -s /bin/false /usr/local/bin/journalctl');
  onTestFinished(async () => void (await box.root('rm /usr/local/bin/journalctl')));
  await breakImport(file);
  const claim = 'echo $$$$ >.hermes/.hermes-update-in-progress; exec sleep 600';
  await box.run(['systemd-run', '--user', '--unit=updater', '--same-dir', 'sh', '-c', claim]);
  await box.sh('systemctl --user start hermes-gateway');
  await until('a failed start', async () => Number(await box.property('user', hermes.unit, 'NRestarts')));
  expect((await check()).code).toBe(0);

  await box.sh('systemctl --user stop updater');
  const found = await until('the loop to be seen', async () => {
    const now = await check();
    return now.code !== 0 && now;
  });
  expect(found).toMatchObject({ reason: 'crash-looping', message: expect.stringContaining(BROKEN) });
});

test('an import that only turns need is quoted although the gateway runs, until a turn has run', async () => {
  await stopAndForget();
  const mend = await breakImport('run_agent.py');
  await hermes.start();
  await hermes.chat('Anybody there?', /did not complete/);
  expect(await check()).toMatchObject({ reason: 'import-failed', message: expect.stringContaining(BROKEN) });
  await mend();
  await hermes.chat('And now?');
  expect(await check()).toMatchObject({ code: 0, reason: 'running' });
});

test("with a platform parked and every profile's lock held, one profile's action drains the shared gateway", async () => {
  await stopAndForget();
  await box.sh('touch unified');
  // With no key, Hermes gives up on its API server and calls itself degraded.
  await hermes.configure({ config: { platforms: { api_server: { enabled: true } } } });
  await hermes.work.sql(ADMISSIONS);
  await box.sh('systemctl --user start hermes-gateway');
  await until('the gateway', () => hermes.state().gateway_state === 'degraded' && telegram.isPolled());
  expect(await reasons()).toEqual(['default ok running', 'default failing platform-down', 'work ok running']);
  const pid = await hermes.pid();
  expect(JSON.parse(await box.read(`${hermes.work.home}/gateway.lock`)).pid).toBe(pid);

  succeeded(await box.upkeep('--profile', 'work', 'backup', 'now'), 'The backup');
  box.model.on('Take your time', {
    delay: until('the drain', () => hermes.state().gateway_state === 'draining'),
    reply: 'Done',
  });
  const turn = hermes.chat('Take your time', /Done/);
  await until('the turn', () => box.model.turns.some(({ text }) => text.includes('Take your time')));
  succeeded(await box.upkeep('--profile', 'work', 'backup', 'restore', '--yes'), 'The restore');
  await turn;
  const identity = JSON.parse(await box.sh('python3', { input: ASK_CONTROL_SOCKET })).result;
  expect(identity.pid).toBe(await hermes.pid());
  expect(identity.pid).not.toBe(pid);

  await hermes.work.sql("INSERT INTO session_admissions VALUES (1, 'lost', 'unknown')");
  expect(await reasons()).toContain('work failing chat-waiting');
});
