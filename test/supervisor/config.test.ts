import { describe, expect, test } from 'vitest';
import { parseConfig } from '#src/supervisor/config/parse.js';
import { configuredJobs } from '#src/supervisor/config/schema.js';
import { ALERT_BOT_TOKEN } from '../support/telegram.js';

const CLEAN = `observe_only: true
gateway:
  scope: user
  drain_timeout: 90s
jobs:
  index:
    schedule: "*/2 * * * *"
telegram:
  chat_id: -1001234567890
`;
const parse = (text) => parseConfig(text, 'config.yaml');
const mistakeIn = (text) => {
  try {
    parse(text);
  } catch (error) {
    return [error.name, error.message, error.hint].join(' ');
  }
  throw new Error('It was accepted');
};

test('the config overrides what it names and nothing else', () => {
  const config = parse(CLEAN);
  expect(config.gateway).toMatchObject({ scope: 'user', drain_timeout: 90_000, start_timeout: 180_000 });
  expect(configuredJobs(config)[0].schedules).toMatchObject({ routine: '*/2 * * * *', deep: expect.any(String) });
});

test.each(
  Object.entries({
    CRLF: CLEAN.replaceAll('\n', '\r\n'),
    'CR alone': CLEAN.replaceAll('\n', '\r'),
    'comments and blank lines': `# mine\n---\n${CLEAN.replaceAll('\n', '  # note\n\n')}`,
    'wide indents and spaces': CLEAN.replace(/^ +/gm, '$&$&')
      .replace(/: (?=.)/g, ' :   ')
      .replace('* *', '*   *'),
    'capitals and dashes': CLEAN.replace('observe_only: true', 'Observe-Only: Yes')
      .replace('gateway', 'GATEWAY')
      .replace('user', 'User'),
    'a spelt-out duration': CLEAN.replace('90s', '1 Min 30 sec'),
    'a section left empty': `${CLEAN}metrics:\n  # textfile: /x\n`,
  }),
)('a config with %s reads as the clean one', (_, text) => {
  expect(parse(text)).toEqual(parse(CLEAN));
});

describe('a mistake is named by file, line and key', () => {
  test.each([
    ['jobs:\n  index:\n    schedul: x\n', 'config.yaml:3: jobs.index.schedul: unknown key.'],
    ['\njobs:\n  index:\n    schedule: 61 * * * *\n', 'config.yaml:4: jobs.index.schedule: Expected a cron expression'],
    ['jobs:\n  index:\n    schedule: 0 0 13 * 5\n', 'a day of the month or a day of the week, not both'],
    ['jobs:\n  index:\n    schedule: */5 * * * *\n', 'config.yaml:3: not valid YAML'],
    ['jobs:\n  index:\n    schedule: */5 * * * *\n', 'Put quotes around a schedule'],
    [
      'gateway:\n  drain_timeout: 10\n',
      'config.yaml:2: gateway.drain_timeout: Expected a length of time with its unit',
    ],
    [
      'gateway:\n  stop_command: docker stop h\n',
      'config.yaml:1: gateway: stop_command and start_command must be given together',
    ],
    ['timezone: Mars/Base\n', 'config.yaml:1: timezone: Expected a time zone'],
    ['observe_only: true\nobserve_only: false\n', 'config.yaml:2: not valid YAML: duplicate key'],
    ['observe_only: true\nObserve-Only: false\n', 'Observe-Only: unknown key'],
    ['checks:\n  index:\n    command: x\n', 'config.yaml:2: checks.index: A built-in job has this name'],
    ['gateway:\n\tunit: x\n', 'config.yaml:2: not valid YAML: tab as indent'],
    ['- a\n', 'config.yaml:1: the top level'],
    ['o\0n\0', 'is not UTF-8'],
  ])('%j', (text, expected) => {
    expect(mistakeIn(text)).toMatch(/^UsageError /);
    expect(mistakeIn(text)).toContain(expected);
  });
});

test.each([
  [`telegram:\n  token: ${ALERT_BOT_TOKEN}\n`, 'config.yaml:2: telegram.token'],
  [`telegram:\n  api_url: https://example.org/bot${ALERT_BOT_TOKEN}\n`, 'config.yaml:2: telegram.api_url'],
])('a secret is refused with the right command, and is not quoted', (text, place) => {
  expect(mistakeIn(text)).toContain(place);
  expect(mistakeIn(text)).toContain('hermes-upkeep secrets set TELEGRAM_BOT_TOKEN');
  expect(mistakeIn(text)).not.toContain(ALERT_BOT_TOKEN.slice(11));
});

test('an alias bomb is refused', () => {
  const levels = Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`);
  expect(mistakeIn(['a0: &a0 x', ...levels].join('\n'))).toMatch(/alias count/i);
});
