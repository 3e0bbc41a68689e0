import { expect, test } from 'vitest';
import { hasShellOperator } from '#src/hermes/approvals/allowlist.js';
import { readBlock } from '#src/hermes/approvals/refusal.js';
import { blocked, blockedScript, CRON_REFUSAL } from '../../support/transcript.js';

const FORCE = 'git force push (rewrites remote history)';
const flagged = (ending) =>
  `BLOCKED: Command flagged as dangerous (${FORCE}) but ${ending} to approve it. Find another way.`;

test.each([
  [flagged('cron jobs run without a user present'), 'cron', FORCE],
  [flagged('single-query mode (-q) runs without a user present'), 'single-query', FORCE],
  [flagged('this session runs on an unattended platform (webhook) with no user present'), 'unattended', FORCE],
  [
    'BLOCKED: Security scan — [HIGH] Odd URL but cron jobs run without a user present',
    'cron',
    'Security scan — [HIGH] Odd URL',
  ],
  ['BLOCKED: Command timed out without user response. Silence is not consent.', 'unanswered', undefined],
  ['BLOCKED: Command denied by user. Reason given by the user: "cron jobs run without a user".', 'person', undefined],
  ['BLOCKED: User denied this command through the selected approval transport.', 'person', undefined],
  ['BLOCKED by smart approval: recursive delete. The command was assessed as dangerous.', 'smart', 'recursive delete'],
  ['BLOCKED: Failed to send approval request to user. Do NOT retry.', 'undelivered', undefined],
  ['BLOCKED: Command approval was withdrawn', 'undelivered', undefined],
  ['BLOCKED: Command was not approved: the chat closed', 'undelivered', undefined],
  ['BLOCKED: for a new reason', 'other', 'BLOCKED: for a new reason'],
])('"%s" is the gate %s', (error, gate, rule) => {
  expect(readBlock(blocked(error))).toEqual({ tool: 'terminal', gate, rule });
});

test('a warning after the result does not hide it', () => {
  expect(readBlock(`${blocked()}\n\n[Tool loop warning: {"count": 3}]`)).toMatchObject({ gate: 'cron' });
});

test.each([
  ['output that quotes a refusal', JSON.stringify({ output: blocked(), exit_code: 0, error: null })],
  ['a script that dies with the word', JSON.stringify({ ...JSON.parse(blockedScript()), output: '' })],
  ["a file tool's loop guard", JSON.stringify({ error: 'BLOCKED: You have read this exact file region 4 times' })],
  ['a script that failed otherwise', blockedScript('No code provided.')],
  ['plain text', CRON_REFUSAL],
  ['a list', `[${blocked()}]`],
  ['cut-off JSON', blocked().slice(0, -5)],
])('%s is no refusal', (_, content) => {
  expect(readBlock(content)).toBeUndefined();
});

test.each([
  ["sqlite3 a.db 'DELETE FROM t;'", false],
  ['rm -rf a\\;b', false],
  ['find . -exec rm {} \\;', true],
  ['rm -rf $HOME/x', false],
  ['rm -rf a; ls', true],
  ['rm -rf "$HOME"', true],
  ['rm -rf "a', true],
  ['rm -rf a\rb', true],
  ["python -c 'print(1)'", true],
  ["sh -lc 'a; b'", true],
])('for a Hermes that understands quotes, %j has an operator: %s', (command, expected) => {
  expect(hasShellOperator(command, { entries: [], understandsQuotes: true })).toBe(expected);
});
