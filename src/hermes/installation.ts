import { existsSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, delimiter, dirname, isAbsolute, join } from 'node:path';
import { type CommandResult, runCommand } from '../system/command.js';
import { MINUTE } from '../system/duration.js';
import { KnownError } from '../system/errors.js';
import { commandLine } from '../system/proc.js';
import { showUnit, type Unit } from '../system/systemctl.js';
import { gatewayHost, gatewayProcess } from './gateway/process.js';
import { findGatewayUnit } from './gateway/service.js';
import { sandboxPrefix } from './gateway/wrapper.js';
import type { Profile } from './home.js';

/** The Python that this Hermes runs on: the live gateway's, its unit's, the installer's, or the one beside `hermes`. */
export async function findHermesPython(profile: Profile): Promise<string | undefined> {
  const host = gatewayHost(profile);
  const running = gatewayProcess(host);
  const live = running && pythonBeside(commandLine(running.pid)[0]);
  if (live) return live;
  const unit = await findGatewayUnit(host);
  const started = unit && (await programOf(unit));
  const checkouts = ['venv', '.venv'].map((venv) => join(profile.root, 'hermes-agent', venv, 'bin/python'));
  const onPath = [...(process.env.PATH ?? '').split(delimiter), join(homedir(), '.local/bin')];
  return [started, ...checkouts, ...onPath.map((dir) => join(dir, 'hermes'))].map(pythonBeside).find(Boolean);
}

/**
 * Runs `hermes -p PROFILE ARGS`, in the gateway's sandbox if it has one: the agent can write Hermes's plugins. Hermes
 * exits 0 on many failures, so read the state back afterwards.
 */
export async function runHermes(profile: Profile, args: string[], signal?: AbortSignal): Promise<CommandResult> {
  const python = await findHermesPython(profile);
  if (!python) {
    throw new KnownError('hermes-not-found', "Hermes's own command was not found.", 'Put `hermes` on the PATH.');
  }
  // Python puts the working directory first on its import path, and the agent can write most others.
  return runCommand([...sandboxPrefix(profile), python, '-m', 'hermes_cli.main', '-p', profile.name, ...args], {
    cwd: '/',
    env: { HERMES_HOME: profile.root, HERMES_KANBAN_DB: undefined, HERMES_KANBAN_BOARD: undefined, NO_COLOR: '1' },
    timeoutMs: 2 * MINUTE,
    signal,
  });
}

/** Behind our sandbox's wrapper, if the unit has one. */
async function programOf(unit: Unit): Promise<string | undefined> {
  const start = (await showUnit(unit, ['ExecStart']))?.ExecStart ?? '';
  return (/launch-main\.js .*? -- (\/.+?) (?:-|gateway )/.exec(start) ?? /path=(.+?) ; argv/.exec(start))?.[1];
}

/** A venv's `python` is a link that must not be resolved; its `hermes` may be reached through one. */
function pythonBeside(program: string | undefined): string | undefined {
  if (!program || !isAbsolute(program) || !existsSync(program)) return undefined;
  if (/^python[\d.]*$/.test(basename(program))) return program;
  if (basename(program) !== 'hermes') return undefined;
  const bin = dirname(realpathSync(program));
  return [join(bin, 'python'), join(bin, 'python3')].find((python) => existsSync(python));
}
