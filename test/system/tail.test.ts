import { appendFileSync, renameSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readNewLines } from '#src/system/tail.js';
import { useFolder } from '../support/supervisor.js';

function follow(maxBytes?: number) {
  const path = join(useFolder(), 'errors.log');
  let cursor;
  const read = () => {
    const found = readNewLines(path, cursor, maxBytes);
    cursor = found.cursor;
    return found;
  };
  return { path, read };
}

test('however the writes are cut, every line is read once', () => {
  const lines = fc.array(fc.string({ unit: fc.constantFrom('a', 'é', '😀', ' ') }));
  const property = fc.property(
    lines,
    fc.integer({ min: 1, max: 9 }),
    fc.constantFrom('\n', '\r\n'),
    (written, step, end) => {
      const { path, read } = follow();
      const bytes = Buffer.from(written.map((line) => line + end).join(''));
      const seen = [];
      for (let at = 0; at < bytes.length; at += step) {
        appendFileSync(path, bytes.subarray(at, at + step));
        seen.push(...read().lines);
      }
      expect(seen).toEqual(written);
    },
  );
  fc.assert(property, { seed: 7, numRuns: 40 });
});

test('a rotation loses nothing, and a cut is told apart from it', () => {
  const { path, read } = follow();
  writeFileSync(path, 'one\n');
  read();
  appendFileSync(path, 'two\n');
  renameSync(path, `${path}.1`);
  writeFileSync(path, 'three\n');
  expect(read()).toMatchObject({ lines: ['two', 'three'], shrank: false });
  writeFileSync(path, '4\n');
  expect(read()).toMatchObject({ lines: ['4'], shrank: true });
});

test('of a 1 GB line only the end is read, and the next line is whole', () => {
  const { path, read } = follow();
  writeFileSync(path, '');
  truncateSync(path, 2 ** 30);
  expect(read().lines).toEqual([]);
  appendFileSync(path, '\nnext\n');
  expect(read().lines.at(-1)).toBe('next');
});
