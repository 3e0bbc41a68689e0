import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { findSecretsIn, isSecretName, isSecretVariable } from '#src/secrets/detect.js';
import { hasHermes, python } from '../support/python.js';

test('inline keys are found by their paths, and settings and references are not', () => {
  const config = parse(`
model: {api_key: abc123, max_tokens: 4096, base_url: "http://localhost:1/v1"}
custom_providers: [{api_key: "\${MINE}", key_env: MINE}, {api_key: no-key-required}, {apiKey: abc}]
voice: {record_key: ctrl+b}
security: {redact_secrets: true}
mcp_servers:
  a: {env: {GITHUB_PAT: x1}, headers: {Authorization: "Bearer \${T}"}, args: [--token, abc, --port, "1"]}
  b: {url: "postgres://me:pw@host/db", headers: {Authorization: Bearer abc}}
platforms: {telegram: {token: ""}, api_server: {extra: {key: abc}}}
`);
  expect(findSecretsIn(config).map(({ key }) => key)).toEqual([
    'model.api_key',
    'custom_providers[2].apiKey',
    'mcp_servers.a.env.GITHUB_PAT',
    'mcp_servers.a.args[1]',
    'mcp_servers.b.url',
    'mcp_servers.b.headers.Authorization',
    'platforms.api_server.extra.key',
  ]);
});

test.each([
  ['OPENROUTER_API_KEY', 'abc', true],
  ['TELEGRAM_PROXY', 'socks5://me:pw@host:1', true],
  ['ANYTHING', `ghp_${'a'.repeat(30)}`, true],
  ['TELEGRAM_PROXY', 'socks5://host:1', false],
  ['HERMES_MAX_TOKENS', '4096', false],
  ['HERMES_LANGFUSE_PUBLIC_KEY', 'pk-lf-1', false],
  ['TERMINAL_SSH_KEY', '~/.ssh/id', false],
  ['OPENAI_API_KEY', '${OTHER}', false],
  ['OPENAI_API_KEY', '', false],
])('%s=%s is a secret: %s', (name, value, expected) => expect(isSecretVariable(name, value)).toBe(expected));

test.skipIf(!hasHermes)(
  "all of Hermes's password variables count, and nothing in its default config does",
  async () => {
    const code = `import json
from hermes_cli.config import DEFAULT_CONFIG, OPTIONAL_ENV_VARS
print(json.dumps([[name for name, about in OPTIONAL_ENV_VARS.items() if about.get("password")], DEFAULT_CONFIG]))`;
    const [passwords, defaults] = JSON.parse(await python(code));
    expect(passwords.length).toBeGreaterThan(50);
    expect(passwords.filter((name) => !isSecretName(name))).toEqual([]);
    expect(findSecretsIn(defaults)).toEqual([]);
  },
);
