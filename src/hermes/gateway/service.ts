import { existsSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, join } from 'node:path';
import { listDir, readText } from '../../system/files.js';
import { currentAccount } from '../../system/privilege.js';
import { cgroupOf, type ProcessInfo } from '../../system/proc.js';
import { parseUnitEnvironment, SCOPES, type Scope, showUnit, type Unit } from '../../system/systemctl.js';
import { unitFolder } from '../../system/unit-files.js';
import { DEFAULT_PROFILE, type Profile, profileAt, profileOfHome } from '../home.js';
import { gatewayProcess } from './process.js';

/** What the operator may say instead of letting us find the unit. */
interface ControlOverride {
  unit?: string;
  scope?: Scope;
  stop_command?: string[];
  start_command?: string[];
}

/** The top-level keys are the default profile's. */
export interface ControlSettings extends ControlOverride {
  profiles: Record<string, ControlOverride>;
}

/** How a gateway is stopped and started. Plain data, so that recovery can use it without the config. */
export type GatewayControl = { kind: 'unit'; unit: Unit } | { kind: 'commands'; stop: string[]; start: string[] };

const RUNS_GATEWAY = /hermes.*\sgateway\b|hermes[-_]gateway/i;

/** Undefined if the gateway has no unit, or runs outside the one it has. Pass the profile that `gatewayHost` gives. */
export async function findControl(host: Profile, settings: ControlSettings): Promise<GatewayControl | undefined> {
  const override = settings.profiles[host.name] ?? (host.name === DEFAULT_PROFILE ? settings : {});
  if (override.stop_command && override.start_command) {
    return { kind: 'commands', stop: override.stop_command, start: override.start_command };
  }
  const unit = override.unit ? await findNamedUnit(override.unit, override.scope) : await findGatewayUnit(host);
  return unit && { kind: 'unit', unit };
}

export async function findGatewayUnit(host: Profile): Promise<Unit | undefined> {
  const running = gatewayProcess(host);
  if (running) return unitOfProcess(running, host);
  const matches: { unit: Unit; rank: number }[] = [];
  for (const unit of SCOPES.flatMap(installedGatewayUnits)) {
    const shown = await showUnit(unit, ['Environment', 'ExecStart', 'User', 'ActiveState', 'UnitFileState']);
    if (!shown || !servesHome(unit, shown, host)) continue;
    // With a unit in both scopes, the one in use is the one that last ran, or else the enabled one.
    matches.push({
      unit,
      rank: 2 * Number(shown.ActiveState !== 'inactive') + Number(shown.UnitFileState === 'enabled'),
    });
  }
  return matches.sort((a, b) => b.rank - a.rank)[0]?.unit;
}

async function findNamedUnit(name: string, scope: Scope | undefined): Promise<Unit | undefined> {
  for (const candidate of scope ? [scope] : SCOPES) {
    const unit = { scope: candidate, name: name.endsWith('.service') ? name : `${name}.service` };
    if ((await showUnit(unit, ['LoadState']))?.LoadState === 'loaded') return unit;
  }
  return undefined;
}

async function unitOfProcess({ pid, parent }: ProcessInfo, host: Profile): Promise<Unit | undefined> {
  const cgroup = cgroupOf(pid) ?? '';
  const unit: Unit = { scope: /\/user@\d+\.service\//.test(cgroup) ? 'user' : 'system', name: basename(cgroup) };
  if (!unit.name.endsWith('.service')) return undefined;
  const shown = await showUnit(unit, ['MainPID', 'Environment', 'ExecStart', 'User']);
  if (!shown) return undefined;
  // A gateway started by hand sits in the unit of a terminal or of tmux, which we must never stop.
  const isWrapped = Number(shown.MainPID) === parent && RUNS_GATEWAY.test(`${unit.name} ${shown.ExecStart}`);
  const isItsUnit = Number(shown.MainPID) === pid || isWrapped;
  return isItsUnit || (RUNS_GATEWAY.test(shown.ExecStart) && servesHome(unit, shown, host)) ? unit : undefined;
}

/** By what they run and not by name, since people write their own units. */
function installedGatewayUnits(scope: Scope): Unit[] {
  const dir = unitFolder(scope);
  return listDir(dir)
    .filter((name) => name.endsWith('.service') && !name.endsWith('@.service'))
    .filter((name) => RUNS_GATEWAY.test(startLineOf(join(dir, name))))
    .map((name) => ({ scope, name }));
}

function startLineOf(unitFile: string): string {
  try {
    return /^\s*ExecStart\s*=(?:.*\\\r?\n)*.*/m.exec(readText(unitFile) ?? '')?.[0].replace(/\\\r?\n/g, ' ') ?? '';
  } catch {
    // A masked unit is a link to /dev/null, and other services' files may be closed to us.
    return '';
  }
}

function servesHome(unit: Unit, shown: Record<'Environment' | 'ExecStart' | 'User', string>, host: Profile): boolean {
  const isOurUser = unit.scope === 'user' || (shown.User || 'root') === currentAccount().name;
  const home = parseUnitEnvironment(shown.Environment).get('HERMES_HOME') ?? (isOurUser && join(homedir(), '.hermes'));
  if (!home) return false;
  const named = /\s(?:-p|--profile)[ =](\S+)/.exec(shown.ExecStart)?.[1];
  const dir = named ? profileAt(profileOfHome(home).root, named).dir : home;
  return existsSync(dir) && realpathSync(dir) === realpathSync(host.dir);
}
