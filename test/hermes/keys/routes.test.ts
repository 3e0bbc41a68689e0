import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { profileAt } from '#src/hermes/home.js';
import { writeKeyFolder } from '#src/hermes/keys/folder.js';
import { point, pointsAt, unpoint } from '#src/hermes/keys/pointer.js';
import { useScratch } from '../../support/fixtures.js';
import { run } from '../../support/process.js';
import { hasHermes, python } from '../../support/python.js';

const KEYS = new Map([
  ['A_KEY', `it's "a" \\ #1`],
  ['PINNED_KEY', 'ours'],
]);

async function setUp() {
  const scratch = await useScratch();
  const folder = join(scratch.home, 'run/my keys');
  scratch.write('policy/.env', 'PINNED_KEY=theirs');
  scratch.write('policy/config.yaml', 'approvals: {mode: manual}\n');
  writeKeyFolder(folder, KEYS, join(scratch.home, 'policy'));
  return { scratch, folder, profile: profileAt(scratch.hermesHome, 'default') };
}

test.each(['model: m # mine\n', 'secrets:\n  bitwarden: {enabled: false}\nmodel: m\n'])(
  'secrets.command prints each key in one pair of quotes, and taking it out gives %j back',
  async (config) => {
    const { scratch, folder, profile } = await setUp();
    scratch.write('.hermes/config.yaml', config);
    point(profile, 'command', folder);
    const { command } = parse(scratch.read('.hermes/config.yaml')).secrets;
    expect(command).toMatchObject({ enabled: true, override_existing: true });
    expect((await run(['/bin/sh', '-c', command.command], { env: {} })).stdout).toBe(
      `A_KEY='it's "a" \\ #1'\nPINNED_KEY='ours'\n`,
    );
    unpoint(profile, 'command', folder);
    expect(scratch.read('.hermes/config.yaml')).toBe(config);
    expect(pointsAt(profile, 'command', folder)).toBe(false);
  },
);

test.skipIf(!hasHermes)(
  "Hermes follows the profile's pointer and not an inherited one, and the policy still wins",
  async () => {
    const { scratch, folder, profile } = await setUp();
    scratch.write('other/.env', 'A_KEY=of-another-profile\n');
    point(profile, 'managed', folder);
    const written = readFileSync(join(folder, '.env'), 'utf8');
    const code = `import json, os
from hermes_cli import env_loader, managed_scope
env_loader.load_hermes_dotenv()
print(json.dumps([os.environ["A_KEY"], os.environ["PINNED_KEY"], managed_scope.load_managed_config()]))`;
    const loaded = await python(code, { home: scratch.home, env: { HERMES_MANAGED_DIR: join(scratch.home, 'other') } });
    expect(JSON.parse(loaded)).toEqual([KEYS.get('A_KEY'), 'theirs', { approvals: { mode: 'manual' } }]);
    expect(readFileSync(join(folder, '.env'), 'utf8')).toBe(written);
  },
);
