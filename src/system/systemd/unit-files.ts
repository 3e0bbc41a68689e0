import { existsSync, mkdirSync, readFileSync, rmdirSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Refusal, unlessMissing } from '../errors.js';
import { listDir, readText, writeAtomically } from '../files.js';
import { currentAccount, doAsRoot, hasRoot, requireRoot } from '../process/privilege.js';
import { removeAsRoot, writeAsRoot } from '../root-files.js';
import { oneLine } from '../text.js';
import { runsAs, SCOPES, type Scope, systemctl, type Unit } from './systemctl.js';

const UNIT_NAME = /^\w[\w@.:\\-]*\.service$/;

export const UPKEEP_UNIT = 'hermes-upkeep.service';
/** Sends the alert when the daemon has died, so it needs the same credentials. */
export const FAILURE_UNIT = 'hermes-upkeep-failed.service';

/** The unit's own file, or with `dropIn` (such as `50-secrets.conf`) one of its drop-ins. */
export function unitPath({ scope, name }: Unit, dropIn?: string): string {
  const dir = unitFolder(scope);
  return dropIn ? join(dir, `${name}.d`, dropIn) : join(dir, name);
}

export function unitFolder(scope: Scope): string {
  // The user's manager does not see an XDG_CONFIG_HOME that a shell has set.
  return scope === 'user' ? join(homedir(), '.config/systemd/user') : '/etc/systemd/system';
}

/** The services of either scope that have a folder of drop-ins. */
export function unitsWithDropIns(): Unit[] {
  return SCOPES.flatMap((scope) =>
    listDir(unitFolder(scope))
      .filter((name) => name.endsWith('.service.d'))
      .map((name) => ({ scope, name: name.slice(0, -'.d'.length) })),
  );
}

/** Writes the file and has systemd read it. False if it already had this text. The system scope needs root. */
export async function writeUnitFile(unit: Unit, text: string, dropIn?: string): Promise<boolean> {
  const path = unitPath(unit, dropIn);
  if (readText(path) === text) return false;
  if (unit.scope === 'user') putFile(path, text);
  else await writeAsRoot(path, text);
  await manageUnits(unit.scope, ['daemon-reload']);
  return true;
}

/** A unit's name may come from a file that the agent can write, and our drop-ins run code that its user may be able to change. */
export async function requireOwnUnit(unit: Unit): Promise<void> {
  const account = currentAccount();
  const isOurs = unit.scope === 'user' || (unit.scope === 'system' && (await runsAs(unit, account)));
  if (UNIT_NAME.test(unit.name) && isOurs) return;
  throw new Refusal(
    'no-gateway-unit',
    `${oneLine(unit.name)} is not a unit that runs wholly as ${account.name}, so it is left alone.`,
    "Install the gateway's unit for Hermes's user with `hermes gateway install`.",
  );
}

export function canChange({ scope }: Unit): boolean {
  return scope === 'user' || hasRoot();
}

export function requireChangeable({ scope, name }: Unit): void {
  if (scope === 'system') requireRoot(`${name} is a system unit, which only root can change.`);
}

/** False if there was no such file. */
export async function removeUnitFile(unit: Unit, dropIn?: string): Promise<boolean> {
  const path = unitPath(unit, dropIn);
  if (!existsSync(path)) return false;
  const dir = dirname(path);
  if (unit.scope === 'user') rmSync(path, { force: true });
  else await removeAsRoot(path);
  if (dropIn && listDir(dir).length === 0) {
    if (unit.scope === 'user') unlessMissing(() => rmdirSync(dir));
    else await doAsRoot(['rmdir', dir]);
  }
  await manageUnits(unit.scope, ['daemon-reload']);
  return true;
}

/** `systemctl`, run as root where the scope is the system's. */
export function manageUnits(scope: Scope, args: string[], timeoutMs?: number): Promise<string> {
  return systemctl(scope, args, timeoutMs, scope === 'system');
}

/** A file from units/ with each `@NAME@` replaced. Pass outside text through unit-quoting.ts first. */
export function fillTemplate(name: string, values: Record<string, string>): string {
  const template = readFileSync(new URL(`../../../units/${name}`, import.meta.url), 'utf8');
  return template.replace(/@([A-Z_]+)@/g, (_, key: string) => {
    const value = values[key];
    if (value === undefined) throw new Error(`units/${name} needs a value for ${key}.`);
    return value;
  });
}

/** How a unit runs this program: by full paths, since its PATH knows nothing of nvm. */
export function ownCommand(): string[] {
  return [process.execPath, fileURLToPath(new URL('../../cli/main.js', import.meta.url))];
}

export function putFile(path: string, text: string): void {
  // The manager's other readers, such as `systemctl cat`, need these modes whatever the caller's umask is.
  const umask = process.umask(0o022);
  mkdirSync(dirname(path), { recursive: true });
  process.umask(umask);
  writeAtomically(path, text, 0o644);
}
