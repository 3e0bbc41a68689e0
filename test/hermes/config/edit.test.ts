import { lstatSync, readdirSync, statSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { editConfig, writeConfig } from '#src/hermes/config/edit.js';
import { profileAt } from '#src/hermes/home.js';
import { copyTo } from '#src/secrets/config-copy.js';
import { useScratch } from '../../support/fixtures.js';

const CHANGE = [{ set: 'agent.max_turns', value: 30 }];

async function useProfile() {
  const scratch = await useScratch();
  return { scratch, profile: profileAt(scratch.hermesHome, 'default'), file: join(scratch.hermesHome, 'config.yaml') };
}

test('keeps the mode, and a private copy without inline keys', async () => {
  const { scratch, profile, file } = await useProfile();
  const before = `model:\n  api_key: hunter2hunter2\n  max_tokens: 9\nvision: {api_key: "\${KEY}"}\n`;
  scratch.write(file, before, 0o640);
  const { copy } = editConfig(profile, CHANGE, copyTo(scratch.stateDirectory));
  expect(scratch.read(file)).toBe(`${before}agent:\n  max_turns: 30\n`);
  expect([statSync(file).mode & 0o777, statSync(copy).mode & 0o777]).toEqual([0o640, 0o600]);
  expect(scratch.read(copy)).toMatch(/^model:\n {2}api_key: "?\[redacted]"?\n {2}max_tokens: 9\n.*\{KEY}/);
});

test.each([
  'model:\n  api_key: >-\n    hunter2hunter2\n',
  'mcp: {args: [--api-key, hunter2hunter2]}\n',
  'proxy: http://me:hunter2hunter2@host\n',
  '# api_key: hunter2hunter2\n',
  'token: "hunter2hunter2"\ntoken: ""\n',
])('the copy of %j holds no key', async (before) => {
  const { scratch, profile, file } = await useProfile();
  scratch.write(file, before);
  expect(scratch.read(editConfig(profile, CHANGE, copyTo(scratch.stateDirectory)).copy)).not.toContain('hunter2');
});

test('an edit that changes nothing writes nothing', async () => {
  const { scratch, profile, file } = await useProfile();
  const { ino } = statSync(scratch.write(file, 'agent: {max_turns: 30}'));
  expect(editConfig(profile, CHANGE, copyTo(scratch.stateDirectory)).copy).toBeUndefined();
  expect(statSync(file).ino).toBe(ino);
});

test('writes through a link into a dotfiles folder', async () => {
  const { scratch, profile, file } = await useProfile();
  const target = scratch.write('dotfiles/hermes.yaml', 'a: 1\n');
  symlinkSync(target, file);
  editConfig(profile, CHANGE);
  expect(lstatSync(file).isSymbolicLink()).toBe(true);
  expect(scratch.read(target)).toContain('max_turns: 30');
  expect(readdirSync(dirname(target))).toEqual(['hermes.yaml']);
});

test('refuses a link to any other kind of file', async () => {
  const { scratch, profile, file } = await useProfile();
  symlinkSync(scratch.write('.profile', '# mine\n'), file);
  expect(() => editConfig(profile, CHANGE)).toThrow('does not lead to a YAML file');
  expect(scratch.read('.profile')).toBe('# mine\n');
});

test("does not overwrite someone else's edit", async () => {
  const { scratch, profile, file } = await useProfile();
  scratch.write(file, 'a: 2\n');
  expect(() => writeConfig(profile, { before: 'a: 1\n', after: 'a: 3\n' })).toThrow('changed while');
  expect(scratch.read(file)).toBe('a: 2\n');
});
