// biome-ignore lint/style/noRestrictedImports: the folder of keys is ours
import { readlinkSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { unlessMissing } from '../../system/errors.js';
// biome-ignore lint/style/noRestrictedImports: the folder of keys is ours
import { makePrivateDir, readText, writeAtomically } from '../../system/files.js';
import { readEnvText } from '../env/read.js';
import { formatAssignment } from '../env/syntax.js';

/** How a profile's Hermes reads its folder of keys: as its managed folder, or through `secrets.command`. */
export const KEY_ROUTES = ['command', 'managed'] as const;
export type KeyRoute = (typeof KEY_ROUTES)[number];

export const MANAGED_DIR = 'HERMES_MANAGED_DIR';

/** What `secrets.command` prints. */
export function commandFileIn(folder: string): string {
  return join(folder, 'keys');
}

/**
 * Writes one profile's keys in the form of each route. A managed folder takes the place of the administrator's, so it
 * carries that one's policy too, which comes last and so still wins.
 */
export function writeKeyFolder(folder: string, keys: ReadonlyMap<string, string>, policyDir: string): void {
  const policy = readEnvText(join(policyDir, '.env')) ?? '';
  const assignments = [...keys].map(([name, value]) => formatAssignment(name, value));
  linkTo(join(policyDir, 'config.yaml'), join(makePrivateDir(folder), 'config.yaml'));
  // Hermes rewrites a file that lacks its final newline, which a sandbox would not let it do.
  replace(join(folder, '.env'), assignments.join('') + policy.replace(/(?<=[^\n])$/, '\n'));
  // This reader takes off one pair of quotes and knows no escapes.
  replace(commandFileIn(folder), [...keys].map(([name, value]) => `${name}='${value}'\n`).join(''));
}

function replace(path: string, text: string): void {
  if (readText(path) !== text) writeAtomically(path, text);
}

function linkTo(target: string, link: string): void {
  if (unlessMissing(() => readlinkSync(link)) === target) return;
  rmSync(link, { force: true });
  symlinkSync(target, link);
}
