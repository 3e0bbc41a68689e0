import { beforeAll, expect, test } from 'vitest';
import { useBox } from '../support/fixtures.js';
import { until } from '../support/until.js';

const box = useBox();

/** A profile each, whose gateway is a shell line under a hand-written unit. */
const UNITS = {
  refusing: { line: 'exit 78', service: 'Restart=always\nRestartPreventExitStatus=78' },
  'refusing-on': { line: 'sleep 0.5; exit 78', service: 'Restart=always\nRestartSec=2' },
  looping: { line: 'exit 1', service: 'Restart=always\nRestartSec=2' },
  'given-up': { line: 'exit 1', service: 'Restart=always', unit: 'StartLimitIntervalSec=1h\nStartLimitBurst=2' },
  unrestarted: { line: 'exit 1', service: 'Restart=no' },
  stubborn: { line: 'trap "" TERM; sleep 999', service: 'Restart=always\nTimeoutStopSec=0.1' },
  unstarted: { line: 'sleep 999', service: 'Restart=always' },
};

beforeAll(async () => {
  await box.configure();
  for (const [name, { line, service, unit = 'StartLimitIntervalSec=0' }] of Object.entries<Record<string, string>>(
    UNITS,
  )) {
    const start = `ExecStart=/bin/sh -c '${line}' hermes --profile ${name} gateway run`;
    const text = `[Unit]\n${unit}\n[Service]\n${start}\n${service}\n[Install]\nWantedBy=default.target\n`;
    await box.write(`.config/systemd/user/${name}.service`, text);
  }
  const names = Object.keys(UNITS);
  await box.sh(`for name in ${names.join(' ')}; do
      mkdir -p .hermes/profiles/$name; echo '{"gateway_state": "running"}' >.hermes/profiles/$name/gateway_state.json
    done
    systemctl --user enable --quiet ${names.join(' ')}
    systemctl --user start ${names.slice(0, -1).join(' ')}
    sleep 0.5; systemctl --user stop stubborn`);
});

test("systemd's record tells a fatal config, a crash loop, a crash and a stop apart", async () => {
  const reasons = async () => {
    const { findings } = await box.upkeepJson('check', 'gateway');
    return Object.fromEntries(findings.map(({ profile, reason }) => [profile, reason]));
  };
  const found = await until('both loops to be seen', async () => {
    const now = await reasons();
    return now.looping === 'crash-looping' && now['refusing-on'] === 'fatal-config' && now;
  });

  expect(found).toEqual({
    default: 'not-set-up',
    refusing: 'fatal-config',
    'refusing-on': 'fatal-config',
    looping: 'crash-looping',
    'given-up': 'crash-looping',
    unrestarted: 'down',
    stubborn: 'stopped',
    unstarted: 'down',
  });
});
