import { describe, expect, test } from 'vitest';
import { useBox, useHermes } from '../support/fixtures.js';
import { DAMAGE } from '../support/store-damage.js';
import { until } from '../support/until.js';

const OTHER = { user: 'system', system: 'user' } as const;

describe.each(['user', 'system'] as const)('with real Hermes under a %s unit', (gatewayScope) => {
  const box = useBox();
  const hermes = useHermes(box, { scope: gatewayScope });
  const countMessages = async () => (await hermes.sql('SELECT count(*) AS n FROM messages'))[0].n;
  const found = async (table, word) => {
    const rows = await hermes.sql(
      `SELECT role FROM messages WHERE id IN (SELECT rowid FROM ${table} WHERE ${table} MATCH ?) ORDER BY id`,
      [word],
    );
    return rows.map(({ role }) => role);
  };

  test.each([gatewayScope, OTHER[gatewayScope]])('our %s unit mends a broken index by itself', async (scope) => {
    await Promise.all([box.configure(), box.giveAlertToken()]);
    // A user unit beside a user gateway is the one pair that needs no root.
    const args = ['install', `--${scope}`];
    const needsRoot = [scope, gatewayScope].includes('system');
    expect(await (needsRoot ? box.sudoUpkeep(args) : box.upkeep(...args))).toMatchObject({ code: 0, stderr: '' });
    await hermes.chat(`Remember the marmalade${scope}`);
    const messages = await countMessages();
    const pid = await hermes.pid();
    const earlierAlerts = box.telegram.alerts.length;
    const earlierLines = (await box.journal()).length;

    DAMAGE.D4(box.hostPath('.hermes/state.db'));

    const alert = await box.telegram.alert(/search index repaired/, { after: earlierAlerts, timeoutMs: 300_000 });
    expect(alert).toContain(`Messages: ${messages} before, ${messages} after.`);
    expect(alert).toMatch(/Gateway was down [\d.]+ .*Repair \d of 3 in 24 h/s);

    await hermes.ready();
    expect(await hermes.pid()).not.toBe(pid);
    await hermes.chat(`And the quince${scope}`);
    for (const table of ['messages_fts', 'messages_fts_trigram']) {
      expect(await found(table, `marmalade${scope}`)).toEqual(['user', 'assistant']);
      expect(await found(table, `quince${scope}`)).toEqual(['user', 'assistant']);
    }
    expect((await box.upkeep('check', 'index', '--deep')).code).toBe(0);

    const lines = await until('the journal lines', async () => (await box.journal()).slice(earlierLines));
    console.log(
      alert,
      lines.map((l) => [l.PRIORITY, l.JOB, l.PROFILE, l.REASON, l.INCIDENT, l.MESSAGE].join('|')),
      await box.sh('find .local/state/hermes-upkeep -type f; tail -n3 .local/state/hermes-upkeep/audit*'),
      box.telegram.alerts,
    );
  });
});
