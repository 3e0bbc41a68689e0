import { expect, test } from 'vitest';
import { editText } from '#src/hermes/config/edit.js';
import { profileAt } from '#src/hermes/home.js';
import { findPlaintext } from '#src/secrets/migration/plaintext.js';
import { useScratch } from '../support/fixtures.js';

async function find(env: string, config = '') {
  const scratch = await useScratch();
  scratch.write('.hermes/.env', env);
  scratch.write('.hermes/config.yaml', config);
  return findPlaintext(profileAt(scratch.hermesHome, 'default'));
}

test('a line whose meaning is in doubt is named and left, and the rest can move', async () => {
  const { movable, left } = await find(
    'GOOD_KEY=old\nGOOD_KEY=a#b\nBASE_TOKEN=abc\nURL=https://x/${BASE_TOKEN}\nEMPTIED_KEY=abc\nEMPTIED_KEY=\nOPEN_KEY="abc\n',
  );
  expect(movable.map(({ name, value }) => [name, value.reveal()])).toEqual([['GOOD_KEY', 'a#b']]);
  expect(left.map(({ name, where }) => `${name} ${where.split('.env, ')[1]}`)).toEqual([
    'BASE_TOKEN line 3',
    'EMPTIED_KEY lines 5, 6',
    'OPEN_KEY line 7',
  ]);
});

test('a key pasted on a line of its own is named by its line alone', async () => {
  const { left } = await find(`sk-${'a1'.repeat(12)}\n`);
  expect(left).toMatchObject([{ name: 'a key', where: expect.stringContaining('line 1') }]);
});

test('each inline key gets the kind of reference that Hermes follows in that place', async () => {
  const config = `model:
  api_key: one # mine
fallback_providers:
  - provider: custom
    api_key: two
platforms:
  telegram: {enabled: true, token: three}
  matrix: {extra: {password: four}}
`;
  const { movable, left } = await find('', config);
  expect(
    editText(
      config,
      movable.flatMap(({ changes }) => changes),
    ).replaceAll('"', ''),
  ).toBe(`model:
  api_key: \${AUXILIARY_CONFIG_MODEL_API_KEY} # mine
fallback_providers:
  - provider: custom
    key_env: AUXILIARY_CONFIG_FALLBACK_PROVIDERS_0_API_KEY
platforms:
  telegram: {enabled: true, token: \${TELEGRAM_BOT_TOKEN}}
  matrix: {extra: {password: four}}
`);
  expect(left).toMatchObject([{ name: 'platforms.matrix.extra.password' }]);
});

test('an inline bot token that differs from the one in .env is left', async () => {
  const { movable, left } = await find(
    'TELEGRAM_BOT_TOKEN=abc\n',
    'platforms: {telegram: {enabled: true, token: other}}',
  );
  expect(movable.map(({ value }) => value.reveal())).toEqual(['abc']);
  expect(left).toMatchObject([{ name: 'platforms.telegram.token' }]);
});
