import { describe, expect, test } from 'vitest';
import { JOBS } from '#src/jobs/list.js';
import { BOX_PACKAGE, DEV_HOME } from '../support/box.js';
import { useBox } from '../support/fixtures.js';
import { until } from '../support/until.js';

const box = useBox();

describe('the daemon under systemd', () => {
  const statusText = () => box.property('user', 'hermes-upkeep', 'StatusText');

  test('gives its verdict to systemctl, and its findings to the journal with fields to filter by', async () => {
    await box.sh('mkdir -m 700 .hermes');
    await box.startDaemon({
      jobs: Object.fromEntries(JOBS.map(({ name }) => [name, { enabled: false }])),
      checks: { raid: { command: 'test ! -e ~/flag || { echo Degraded; exit 2; }', schedule: '* * * * * *' } },
    });
    await until('a verdict', async () => (await statusText()) === 'All is well: 1 job, 1 profile.');
    await box.sh('touch flag');
    const [id] = (await box.telegram.alert(/Degraded/)).match(/\w{8}$/);
    await until('the new verdict', async () => (await statusText()) === 'Failing: raid (default).');

    const filters = `-p err JOB=raid PROFILE=default REASON=check-critical INCIDENT=${id}`;
    expect(await box.sh(`journalctl --user -u hermes-upkeep -o cat ${filters}`)).toBe('Degraded');
    const messages = (await box.journal()).map(({ PRIORITY, MESSAGE }) => `${PRIORITY} ${MESSAGE}`);
    expect(messages).toEqual([
      `6 Watching ${DEV_HOME}/.hermes: 1 profile (default).`,
      '5 Not confirmed yet: Degraded',
      '3 Degraded',
    ]);
  });

  test('feeds the watchdog, and is restarted by it once frozen', async () => {
    await box.write('.config/systemd/user/hermes-upkeep.service.d/watchdog.conf', '[Service]\nWatchdogSec=12\n');
    await box.sh('systemctl --user daemon-reload; systemctl --user restart hermes-upkeep');
    const fedAt = () => box.property('user', 'hermes-upkeep', 'WatchdogTimestampMonotonic');
    const first = await fedAt();
    await until('the watchdog to be fed', async () => (await fedAt()) !== first);
    const pid = await box.property('user', 'hermes-upkeep', 'MainPID');
    await box.sh(`kill -STOP ${pid}`);
    await until('a restart', async () => (await box.property('user', 'hermes-upkeep', 'NRestarts')) === '1');
    expect(await box.root('journalctl -o cat')).toContain('hermes-upkeep.service: Watchdog timeout');
  });
});

describe("finding the gateway's unit", () => {
  const ROOT = `${DEV_HOME}/odd home`;
  /** Writes the pid file as Hermes does, and waits. */
  const GATEWAY = `#!/bin/sh
printf '{"pid":%s,"start_time":%s}' $$ "$(cut -d' ' -f22 /proc/$$/stat)" >"$HERMES_HOME/gateway.pid"
exec sleep 600
`;
  const writeUnit = (path, start, user = 'dev') =>
    box.write(path, `[Service]\nExecStart=${start}\nEnvironment="HERMES_HOME=${ROOT}"\n`, { user });
  const unitOf = async (profile) => {
    const script = `const at = (name) => import('${BOX_PACKAGE}/dist/hermes/' + name + '.js');
      const host = (await at('gateway/process')).gatewayHost((await at('home')).profileAt('${ROOT}', '${profile}'));
      const unit = await (await at('gateway/service')).findGatewayUnit(host);
      console.log(unit ? unit.scope + ' ' + unit.name : 'none');`;
    return (await box.run(['node', '--input-type=module', '--eval', script])).stdout.trim();
  };
  const started = async (unit) => {
    await box.sh(`rm -f '${ROOT}/gateway.pid'; systemctl --user daemon-reload; systemctl --user start ${unit}`);
    await until('the pid file', () => box.read(`${ROOT}/gateway.pid`));
  };

  test('goes by what a unit runs and for which home, in either scope', async () => {
    await box.sh(`mkdir -p '${ROOT}'/profiles/{work,play}`);
    await box.write('bin/hermes', GATEWAY, { mode: '755' });
    await writeUnit('.config/systemd/user/my-agent.service', `${DEV_HOME}/bin/hermes \\\n  gateway run`);
    await writeUnit(
      '/etc/systemd/system/agent-work.service',
      `${DEV_HOME}/bin/hermes --profile work gateway run`,
      'root',
    );
    expect([await unitOf('default'), await unitOf('work'), await unitOf('play')]).toEqual([
      'user my-agent.service',
      'system agent-work.service',
      'none',
    ]);
  });

  test('gives the shared unit for a profile that one gateway serves', async () => {
    await started('my-agent');
    await box.write(`${ROOT}/gateway_state.json`, '{"served_profiles": ["default", "play"]}');
    expect(await unitOf('play')).toBe('user my-agent.service');
    await box.systemctl('user', 'stop', 'my-agent');
  });

  test('never takes the unit of the terminal in which a gateway was started by hand', async () => {
    await box.write('bin/terminal', `#!/bin/sh\n${DEV_HOME}/bin/hermes gateway run\n`, { mode: '755' });
    await writeUnit('.config/systemd/user/tmux.service', `${DEV_HOME}/bin/terminal`);
    await started('tmux');
    expect(await unitOf('default')).toBe('none');
  });
});
