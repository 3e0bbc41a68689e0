import { homedir } from 'node:os';
import { resolve } from 'node:path';
import { isWithin } from '../../system/paths.js';
import { oneLine } from '../../system/text.js';
import type { Profile } from '../home.js';
import { backendOf, containerOf, EXTRA_ARGUMENTS } from './container.js';
import type { Hazard } from './hazard.js';
import { type Setup, settingOf, terminalSetting, textsIn } from './setup.js';

const KEYS_OR_ENGINE = /(?:^|\/)(?:(?:docker|podman|containerd)\.sock|\.ssh|\.aws|\.gnupg|\.password-store)(?:\/|$)/;
const OPENING_OPTION =
  /(?:^| )(--privileged(?!=false)|--(?:net(?:work)?|pid|ipc|userns)[= ]host|-v|--(?:volume|volumes-from|mount|device|env-file)\b|--cap-add[= ](?:CAP_)?(?:ALL|SYS_\w+))/gi;

/** Holes in the container, and keys that are handed to the agent's shell. */
export function containerHazards(setup: Setup, profile: Profile, isSecretName: (name: string) => boolean): Hazard[] {
  const isDocker = backendOf(setup) === 'docker';
  const { volumes, extraArguments, variables } = containerOf(setup);
  const references = (name: string): string[] => [name, ...(String(variables[name]).match(/(?<=\$\{)\w+/g) ?? [])];
  const hazard = (key: string, found: string[], risk: string): Hazard[] => {
    const list = oneLine([...new Set(found)].join(', '), 200);
    return list ? [{ key, risk: risk.replace('%', () => list), fix: 'Remove that from it.', size: found.length }] : [];
  };
  const secrets = (key: string, names: string[]): Hazard[] =>
    hazard(key, names.filter(isSecretName), "It hands % to the agent's shell.");

  const passedThrough = secrets('terminal.env_passthrough', textsIn(settingOf(setup, 'terminal.env_passthrough')));
  if (!isDocker) return passedThrough;
  const sources = volumes.map((volume) => volume.split(':')[0] ?? '').filter((source) => isSensitive(source, profile));
  const options = [...extraArguments.join(' ').matchAll(OPENING_OPTION)].map(([, option = '']) => option);
  return [
    ...hazard('terminal.docker_volumes', sources, 'The container can reach % on this machine.'),
    ...hazard(
      EXTRA_ARGUMENTS,
      options,
      'With % the container reaches this machine, and Hermes still skips approvals in it.',
    ),
    ...secrets('terminal.docker_forward_env', textsIn(terminalSetting(setup, 'terminal.docker_forward_env'))),
    ...secrets('terminal.docker_env', Object.keys(variables).flatMap(references)),
    ...passedThrough,
  ];
}

function isSensitive(source: string, { root }: Profile): boolean {
  const expanded = source.replace(/^(?:~|\$HOME|\$\{HOME\})(?=\/|$)/, homedir);
  if (!expanded.startsWith('/')) return KEYS_OR_ENGINE.test(expanded);
  const holds = (path: string): boolean => isWithin(path, resolve(expanded));
  return KEYS_OR_ENGINE.test(expanded) || [homedir(), root, '/etc', '/run/user', '/var/run'].some(holds);
}
