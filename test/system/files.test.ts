import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readJson, readText, stampCache, writeAtomically } from '#src/system/files.js';
import { useFolder } from '../support/supervisor.js';

test('a FIFO, a link to a device and an enormous file are refused by name', () => {
  const [fifo, link, huge] = ['fifo', 'link', 'huge'].map((name) => join(useFolder(), name));
  execFileSync('mkfifo', [fifo]);
  symlinkSync('/dev/zero', link);
  writeFileSync(huge, '');
  truncateSync(huge, 2 ** 30);
  expect(() => readText(fifo)).toThrow(`${fifo} is not a regular file.`);
  expect(() => readText(link)).toThrow(`${link} is not a regular file.`);
  expect(() => readText(huge)).toThrow(`${huge} is 1 GiB; the limit is 1 MiB.`);
});

test('JSON may have a BOM, and a mistake in it is not quoted', () => {
  const path = join(useFolder(), 'auth.json');
  expect(readJson(path)).toBeUndefined();
  writeFileSync(path, '\ufeff{"a": 1}\r\n');
  expect(readJson(path)).toEqual({ a: 1 });
  writeFileSync(path, '{"key": hunter2}');
  expect(() => readJson(path)).toThrow(/^(?!.*hunter2).*is not valid JSON/);
});

test('a write replaces a link instead of following it, and leaves no draft', () => {
  const folder = useFolder();
  writeFileSync(join(folder, 'other'), 'kept');
  symlinkSync('other', join(folder, 'marker'));
  writeAtomically(join(folder, 'marker'), 'new');
  expect(['other', 'marker'].map((name) => readFileSync(join(folder, name), 'utf8'))).toEqual(['kept', 'new']);
  expect(statSync(join(folder, 'marker')).mode & 0o777).toBe(0o600);
  expect(readdirSync(folder)).toEqual(['marker', 'other']);
});

test('a cached answer lasts until its stamp changes, and a read that failed is made again', async () => {
  const cached = stampCache<Promise<string>>();
  await expect(cached('store', '1', () => Promise.reject(new Error('busy')))).rejects.toThrow('busy');
  expect(await cached('store', '1', async () => 'first')).toBe('first');
  expect(await cached('store', '1', async () => 'second')).toBe('first');
  expect(await cached('store', '2', async () => 'third')).toBe('third');
});
