import { cpSync, existsSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { useScratch } from './support/fixtures.js';
import { ROOT } from './support/paths.js';
import { run, succeeded } from './support/process.js';

test('the packed tarball is built afresh, and runs outside the checkout', async () => {
  const scratch = await useScratch();
  const source = join(scratch.home, 'source');
  for (const name of ['src', 'scripts', 'units', 'package.json', 'tsconfig.json']) {
    cpSync(join(ROOT, name), join(source, name), { recursive: true });
  }
  symlinkSync(join(ROOT, 'node_modules'), join(source, 'node_modules'));
  scratch.write('source/dist/stale.js', '');
  const inHome = { cwd: scratch.home, env: scratch.env };
  succeeded(await run(['sh', '-ec', 'tar -xf "$(npm pack --silent ./source)"'], inHome), 'npm pack');

  const unpacked = join(scratch.home, 'package');
  expect(readdirSync(unpacked)).toEqual(['dist', 'package.json', 'units']);
  expect(existsSync(join(unpacked, 'dist/stale.js'))).toBe(false);
  symlinkSync(join(ROOT, 'node_modules'), join(unpacked, 'node_modules'));
  const { bin, version } = JSON.parse(scratch.read('package/package.json'));
  expect(await run([join(unpacked, bin['hermes-upkeep']), '--version'], inHome)).toMatchObject({
    code: 0,
    stdout: `${version}\n`,
  });
});
