import { expect, test } from 'vitest';
import { formatDuration, parseDuration } from '#src/system/duration.js';

test.each([
  ['90s', 90_000],
  [' 1H 30min ', 5_400_000],
  ['1.5 days', 129_600_000],
  ['10', undefined],
  ['1h junk', undefined],
  ['1 month', undefined],
  ['-5m', undefined],
  ['', undefined],
])('%j is %s ms', (text, ms) => {
  expect(parseDuration(text)).toBe(ms);
});

test('durations read as people say them', () => {
  expect([250, 4120, 725_000, 266_400_000].map(formatDuration)).toEqual(['250 ms', '4.1 s', '12 min 5 s', '3 d 2 h']);
});
