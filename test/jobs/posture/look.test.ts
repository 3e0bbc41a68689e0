import { expect, test } from 'vitest';
import { GOOD_COPY } from '../../hermes/installation/builds.js';
import { useAccount } from './setup.js';

test('a plain Hermes passes with advice, and a setting that weakens fails until it is accepted', async () => {
  const { scratch, audit } = await useAccount('agent: {max_turns: 60}\n');
  scratch.write('.hermes/hermes-agent/agent/context_compressor.py', '');
  scratch.write('.hermes/hermes-agent/hermes_cli/config.py', '"tirith_enabled": True');
  const first = await audit();
  expect(first.code).toBe(0);
  expect(first.findings).toContainEqual(
    expect.objectContaining({
      subject: 'terminal.backend',
      state: 'ok',
      hint: expect.stringMatching(/Docker or Podman.*harden/),
    }),
  );

  scratch.write('.hermes/config.yaml', 'agent: {max_turns: 70}\nsecurity: {tirith_enabled: false}\n');
  expect(await audit()).toMatchObject({
    code: 1,
    failing: ['security.tirith_enabled posture-weakened', 'agent.max_turns posture-weakened'],
  });

  const accept = [
    { key: 'agent.max_turns', reason: 'Long research tasks' },
    { key: 'security.tirith_enabled', reason: 'For the other one', profile: 'work' },
  ];
  scratch.configure({ jobs: { posture: { accept } } });
  const { failing, findings } = await audit();
  expect(failing).toEqual(['security.tirith_enabled posture-weakened']);
  expect(findings.find(({ reason }) => reason === 'posture-accepted').message).toContain('Long research tasks');
});

test('a risk cannot be accepted without a reason', async () => {
  const { scratch } = await useAccount('', { jobs: { posture: { accept: [{ key: 'approvals.mode' }] } } });
  expect(await scratch.upkeep('check', 'posture')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('Say why'),
  });
});

test('a managed config that does not parse is a fault, since Hermes ignores it', async () => {
  const { scratch, audit } = await useAccount('');
  scratch.write('managed/config.yaml', 'approvals: {mode: manual\n');
  expect((await audit()).failing).toEqual(['managed-config posture-unsafe']);
});

test('a duplicate key breaks the file for a recent Hermes alone, which then runs on its last good copy', async () => {
  const { scratch, audit } = await useAccount('agent: {}\nagent: {}\n');
  expect((await audit()).failing).toEqual([]);
  const copy = scratch.write(GOOD_COPY, 'agent: {}\n');
  const message = async () => (await audit()).findings.find(({ reason }) => reason === 'config-malformed').message;
  expect(await message()).toContain(
    `line 2, a key is given a second time. Hermes is running on its last good copy, ${copy},`,
  );
  scratch.write(GOOD_COPY, '[');
  expect(await message()).toContain('runs on its defaults');
});

test('the daemon tells of a fault, and then only of what weakens', async () => {
  const start = 'approvals: {mode: smart, cron_mode: approve}\n';
  const { scratch } = await useAccount(start, { jobs: { posture: { schedule: '* * * * * *' } } });
  const { telegram } = scratch;
  scratch.start(['run']);
  const first = await telegram.alert(/a setting is unsafe/);
  expect(first).toContain('approvals.cron_mode is approve');
  expect(first).not.toContain('terminal.backend');

  scratch.write('.hermes/config.yaml', start.replace('smart', 'manual'));
  // A typed check shares the daemon's memory of how strict each setting has been.
  await scratch.upkeep('check', 'posture');
  scratch.write('.hermes/config.yaml', start);
  expect(await telegram.alert(/setting was loosened/)).toContain('approvals.mode is smart');

  scratch.write('.hermes/config.yaml', `${start}model: "hunter2\n`);
  expect(await telegram.alert(/config\.yaml is broken/)).toMatch(/at line \d.*runs on its defaults/s);
  scratch.write('.hermes/config.yaml', start);
  await telegram.alert(/back to normal/);
  expect(telegram.alerts.filter((text) => /setting|config\.yaml/.test(text))).toHaveLength(4);
  expect(telegram.alerts.join()).not.toContain('hunter2');
});
