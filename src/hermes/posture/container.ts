import { homedir } from 'node:os';
import { resolve } from 'node:path';
import { SECOND } from '../../system/duration.js';
import { findProgram } from '../../system/linux/exec.js';
import { expandHome, isWithin } from '../../system/paths.js';
import { isRecord, oneLine } from '../../system/text.js';
import { isOn } from '../env/syntax.js';
import type { Profile } from '../home.js';
import { runInSandbox, withheldFrom } from '../installation/run.js';
import { decoded, type Hazard, type Setup, settingOf, terminalSetting, textsIn, variableOf } from './setup.js';

const KEYS_OR_ENGINE = /(?:^|\/)(?:(?:docker|podman|containerd)\.sock|\.ssh|\.aws|\.gnupg|\.password-store)(?:\/|$)/;
const OPENING_OPTION =
  /(?:^| )(--privileged(?!=false)|--(?:net(?:work)?|pid|ipc|userns)[= ]host|-v|--(?:volume|volumes-from|mount|device|env-file)\b|--cap-add[= ](?:CAP_)?(?:ALL|SYS_\w+))/gi;

/** The container that Hermes starts for the agent's shell. */
export interface Container {
  image: string;
  hasNetwork: boolean;
  volumes: string[];
  extraArguments: string[];
  variables: Record<string, unknown>;
}

/** A container engine as the gateway reaches it. */
interface ContainerEngine {
  /** With the gateway's sandbox in front, since the agent may have chosen the program and its arguments. */
  argv: string[];
  env: Record<string, string | undefined>;
}

export const EXTRA_ARGUMENTS = 'terminal.docker_extra_args';
const OWN_IMAGE = 'nousresearch/hermes-sandbox:desktop';
const OLDER_IMAGE = 'nikolaik/python-nodejs:python3.11-nodejs20';
const ENGINE_ADDRESSES = ['DOCKER_HOST', 'DOCKER_CONTEXT', 'CONTAINER_HOST'];
const CAPABILITIES = ['DAC_OVERRIDE', 'CHOWN', 'FOWNER', 'SETUID', 'SETGID'];

export function backendOf(setup: Setup): string {
  return String(terminalSetting(setup, 'terminal.backend') ?? 'local');
}

export function containerOf(setup: Setup): Container {
  const { hasOwnSandboxImage, readsDockerNetwork } = setup.traits;
  const variables = decoded(terminalSetting(setup, 'terminal.docker_env'));
  return {
    image: String(terminalSetting(setup, 'terminal.docker_image') ?? (hasOwnSandboxImage ? OWN_IMAGE : OLDER_IMAGE)),
    hasNetwork: !readsDockerNetwork || isOn(terminalSetting(setup, 'terminal.docker_network') ?? true),
    volumes: textsIn(terminalSetting(setup, 'terminal.docker_volumes')).map((volume) => volume.trim()),
    extraArguments: textsIn(terminalSetting(setup, EXTRA_ARGUMENTS)),
    variables: isRecord(variables) ? variables : {},
  };
}

/** The arguments of Hermes's `docker run` that decide what the container can reach. */
export function confiningArguments({ hasNetwork, volumes, extraArguments }: Container): string[] {
  return [
    '--cap-drop=ALL',
    ...CAPABILITIES.map((name) => `--cap-add=${name}`),
    '--security-opt=no-new-privileges',
    ...(hasNetwork ? [] : ['--network=none']),
    ...volumes.filter((volume) => volume.includes(':')).map((volume) => `--volume=${volume}`),
    ...extraArguments,
  ];
}

/** Docker refuses a second `--network` beside the one that `docker_network: false` adds. */
export function withoutNetworkOptions(extraArguments: string[]): string[] {
  const isOption = (word: string | undefined): boolean => word === '--network' || word === '--net';
  return extraArguments.filter((word, index) => !isOption(word.split('=')[0]) && !isOption(extraArguments[index - 1]));
}

/** The engine that Hermes would pick, provided that it answers from inside `wrapper`. */
export async function findEngine(
  setup: Setup,
  wrapper: string[],
  signal?: AbortSignal,
): Promise<ContainerEngine | undefined> {
  const names = [variableOf(setup, 'HERMES_DOCKER_BINARY'), 'docker', 'podman'];
  const program = names.map((name) => name && findProgram(name, setup.launch.variables.get('PATH'))).find(Boolean);
  if (!program) return undefined;
  const env = Object.fromEntries(ENGINE_ADDRESSES.map((name) => [name, variableOf(setup, name) ?? process.env[name]]));
  // `ps` needs the daemon, or for Podman its storage and a namespace, where `version` does not.
  const { code } = await runInSandbox(wrapper, [program, 'ps', '--quiet'], { env, signal, timeoutMs: 30 * SECOND });
  return code === 0 ? { argv: [...wrapper, program], env: { ...withheldFrom(wrapper), ...env } } : undefined;
}

/** Holes in the container, and keys that are handed to the agent's shell. */
export function containerHazards(setup: Setup, profile: Profile, isSecretName: (name: string) => boolean): Hazard[] {
  const { volumes, extraArguments, variables } = containerOf(setup);
  const references = (name: string): string[] => [name, ...(String(variables[name]).match(/(?<=\$\{)\w+/g) ?? [])];
  const hazard = (key: string, found: string[], risk: string): Hazard[] => {
    const list = oneLine([...new Set(found)].join(', '), 200);
    return list ? [{ key, risk: risk.replace('%', () => list), fix: 'Remove that from it.', size: found.length }] : [];
  };
  const secrets = (key: string, names: string[]): Hazard[] =>
    hazard(key, names.filter(isSecretName), "It hands % to the agent's shell.");

  const passedThrough = secrets('terminal.env_passthrough', textsIn(settingOf(setup, 'terminal.env_passthrough')));
  if (backendOf(setup) !== 'docker') return passedThrough;
  const sources = volumes.map((volume) => volume.split(':')[0] ?? '').filter((source) => isSensitive(source, profile));
  const options = [...extraArguments.join(' ').matchAll(OPENING_OPTION)].map(([, option = '']) => option);
  const opened = 'With % the container reaches this machine, and Hermes still skips approvals in it.';
  return [
    ...hazard('terminal.docker_volumes', sources, 'The container can reach % on this machine.'),
    ...hazard(EXTRA_ARGUMENTS, options, opened),
    ...secrets('terminal.docker_forward_env', textsIn(terminalSetting(setup, 'terminal.docker_forward_env'))),
    ...secrets('terminal.docker_env', Object.keys(variables).flatMap(references)),
    ...passedThrough,
  ];
}

function isSensitive(source: string, { root }: Profile): boolean {
  const expanded = expandHome(source.replace(/^(?:\$HOME|\$\{HOME\})(?=\/|$)/, '~'));
  if (!expanded.startsWith('/')) return KEYS_OR_ENGINE.test(expanded);
  const holds = (path: string): boolean => isWithin(path, resolve(expanded));
  return KEYS_OR_ENGINE.test(expanded) || [homedir(), root, '/etc', '/run/user', '/var/run'].some(holds);
}
