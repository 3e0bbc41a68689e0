// An owner with no sudo, whose keys are still in Hermes's .env.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { JOBS } from '#src/jobs/list.js';
import { slow, useBox, useHermes } from '../support/fixtures.js';
import { ROOT } from '../support/paths.js';
import { pairBot } from '../support/phone.js';
import { succeeded } from '../support/process.js';
import { DAMAGE } from '../support/store-damage.js';
import { ALERT_BOT_TOKEN, HERMES_BOT_TOKEN, OWNER } from '../support/telegram.js';
import { until } from '../support/until.js';

const PATIENCE_MS = 240_000;
const OFF = Object.fromEntries(JOBS.map(({ name }) => [name, { enabled: false }]));
const OFTEN = { schedule: '*/2 * * * * *' };

const box = useBox('0.22', [`${join(ROOT, '.cache/tools/bin/ntfy')}=/opt/ntfy`]);
const hermes = useHermes(box, { work: false, config: { kanban: { dispatch_interval_seconds: 1 } } });
const { telegram } = box;

const configure = (settings = {}) =>
  box.write('.config/hermes-upkeep/config.yaml', stringify({ jobs: { ...OFF, index: OFTEN }, ...settings }));

/** A server that is there again after a reboot. */
const serve = (name: string, ...lines: string[]) =>
  box.root(`printf '%s\\n' [Service] ${lines.map((line) => `'${line}'`).join(' ')} [Install] WantedBy=multi-user.target >/etc/systemd/system/${name}.service
    systemctl enable --now --quiet ${name}`);

async function rebootAndBreakIndex() {
  const seen = telegram.messages.length;
  await box.reboot();
  await hermes.ready();
  DAMAGE.D2(box.hostPath('.hermes/state.db'));
  return seen;
}

test('a plain install says welcome, and after a reboot an alert arrives, in that chat whatever the agent writes', async () => {
  await hermes.chat('good morning');
  await configure();
  expect(succeeded(await box.upkeep('install'), 'install')).toMatch(/kernel keyring.*A welcome message is sent/s);
  expect(telegram.messages.filter(({ text }) => text.includes(' on box: '))).toMatchObject([
    { token: HERMES_BOT_TOKEN, chatId: OWNER, text: expect.stringContaining('welcome') },
  ]);

  await hermes.configure({ env: { TELEGRAM_HOME_CHANNEL: '666' } });
  expect(await telegram.message(/home channel has changed.*666/s)).toMatchObject({ chatId: OWNER });
  const seen = await rebootAndBreakIndex();

  expect(await telegram.message(/index repaired/, seen, PATIENCE_MS)).toMatchObject({ chatId: OWNER, buttons: {} });
  expect(await box.sh(`grep -rlF ${HERMES_BOT_TOKEN} .local .config || true`)).toBe('');
  await hermes.configure();
});

test('with the gateway dead, a button restarts it, and another releases a parked card', async () => {
  await configure({
    telegram: { api_url: telegram.url },
    jobs: {
      ...OFF,
      gateway: { ...OFTEN, observe_only: true, warm_up: '1s' },
      retries: { ...OFTEN, alert_delay: '1s' },
    },
  });
  const setup = box.run(['sh', '-c', 'hermes-upkeep alert setup 2>link'], { input: ALERT_BOT_TOKEN });
  await pairBot(telegram, ALERT_BOT_TOKEN, () => box.read('link'));
  expect(succeeded(await setup, 'alert setup')).toContain(`obeys Telegram user ${OWNER}`);
  await box.systemctl('user', 'restart', 'hermes-upkeep');
  const seen = telegram.messages.length;
  const mend = box.model.on('work kanban task', { error: 401 });
  const { id } = JSON.parse(
    succeeded(await hermes.cli('kanban', 'create', 'Weed', '--assignee', 'default', '--json'), 'create'),
  );
  const parked = await until('the parking', () => telegram.messages.find(({ buttons }) => buttons[`Unpark ${id}`]), {
    timeoutMs: PATIENCE_MS,
  });
  mend();
  box.model.on('work kanban task', { tool: { name: 'kanban_complete', arguments: { summary: 'Done.' } } });
  await box.sh(`mkdir -p .config/systemd/user/hermes-gateway.service.d
    printf '[Service]\\nRestart=no\\n' >.config/systemd/user/hermes-gateway.service.d/once.conf
    systemctl --user daemon-reload; kill -KILL ${await hermes.pid()}`);
  const down = await telegram.message(/gateway is down/i, seen, PATIENCE_MS);

  telegram.press(down, 'Restart', 666);
  telegram.say('/status', { token: ALERT_BOT_TOKEN });
  await telegram.message(/: status\nFailing/, seen);
  expect(await hermes.pid()).toBe(0);
  telegram.press(down, 'Restart');
  await telegram.message(/gateway (re)?started/, seen, PATIENCE_MS);
  await hermes.ready();
  expect(await telegram.press(down, 'Restart')()).toContain('has been used');

  telegram.press(parked, `Unpark ${id}`);
  await telegram.message(/released/, telegram.messages.length, PATIENCE_MS);
  const status = async () => (await hermes.sql('SELECT status FROM tasks', [], 'kanban.db'))[0].status;
  await until('the card to be done', async () => (await status()) === 'done', { timeoutMs: PATIENCE_MS });
  const audit = (await box.sh('cat .local/state/hermes-upkeep/audit/*')).split('\n').map((line) => JSON.parse(line));
  expect(audit.filter(({ by }) => by).map(({ action, status, by }) => `${action} ${status} ${by}`)).toEqual([
    `restart done telegram:${OWNER}`,
    `unpark done telegram:${OWNER}`,
  ]);
});

slow('after a reboot it arrives through a SOCKS proxy alone', async () => {
  // Only the proxy knows this name.
  await box.root("echo '127.0.0.1 telegram.test' >/etc/hosts.proxy; touch /etc/hosts");
  await serve('socks', 'BindReadOnlyPaths=/etc/hosts.proxy:/etc/hosts', 'ExecStart=microsocks -i 127.0.0.1 -p 1080');
  const extra = { base_url: 'http://telegram.test:18081/bot' };
  await box.sh('systemctl --user stop hermes-upkeep; rm -r .local/state/hermes-upkeep');
  await hermes.configure({
    config: { platforms: { telegram: { extra } } },
    env: { TELEGRAM_PROXY: 'socks://127.0.0.1:1080' },
  });
  await configure();
  expect((await box.run(['getent', 'hosts', 'telegram.test'])).code).not.toBe(0);
  succeeded(await box.upkeep('install'), 'install');

  const seen = await rebootAndBreakIndex();

  expect(await telegram.message(/index repaired/, seen, PATIENCE_MS)).toMatchObject({ chatId: OWNER });
});

slow('after a reboot it arrives by ntfy with Telegram down', async () => {
  await serve('ntfy', 'ExecStart=/opt/ntfy serve --listen-http 127.0.0.1:2586');
  await configure({ alerts: { ntfy_url: 'http://127.0.0.1:2586/hermes' } });
  succeeded(await box.upkeep('install'), 'install');
  telegram.fail('sendMessage', 'hang');

  await rebootAndBreakIndex();

  const poll = () => box.sh('/opt/ntfy subscribe --poll http://127.0.0.1:2586/hermes');
  await until('the alert', async () => /index repaired/.test(await poll()), { timeoutMs: PATIENCE_MS });
  expect((await box.upkeepJson('status')).alerts.route).toContain('ntfy at 127.0.0.1:2586');
});

test("Ctrl-C at sudo's prompt leaves the keys where they are, and the install goes on", async () => {
  // The pause is a person's: a signal that comes between sudo's prompt and its read would not end that read.
  const type = `import os, pty, sys, time
pid, terminal = pty.fork()
if pid == 0: os.execvp("hermes-upkeep", ["hermes-upkeep", "install", "--yes"])
try:
    while True:
        shown = os.read(terminal, 9999).decode(errors="replace"); print(shown, end="")
        if "password for dev" in shown: time.sleep(1); os.write(terminal, b"\\x03")
except OSError: sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))`;
  await box.root("echo dev:secret | chpasswd; echo 'dev ALL=(ALL) ALL' >/etc/sudoers.d/dev");
  await configure();
  expect(succeeded(await box.run(['python3', '-c', type]), 'install')).toMatch(
    /Ask for sudo.*password for dev.*keys stay in plaintext.*is watching/s,
  );
});
