import { parseJson } from '../../system/json.js';
import { isRecord } from '../../system/text.js';
import {
  configPath,
  effectiveConfig,
  expandReferences,
  type HermesConfig,
  readConfigFile,
  readManagedConfig,
  valueAt,
} from '../config/read.js';
import { mainEndpoint } from '../context/endpoint.js';
import { readEnv } from '../env/read.js';
import { gatewayHost } from '../gateway/process.js';
import type { Profile } from '../home.js';
import { readTraits, type Traits } from '../installation/traits.js';
import { enablesResetPlugin } from '../sessions/policy.js';
import { type Launch, readLaunch } from './launch.js';

/** A setting outside the baseline that opens a way in or out. */
export interface Hazard {
  /** The config key, variable or file. */
  key: string;
  risk: string;
  fix: string;
  /** Healthy setups have it too, so it is a fault only when it is new or has grown. */
  isCommon?: boolean;
  /** How much of it there is. Default 1. */
  size?: number;
}

/** Every place from which a profile gets its settings. */
export interface Setup {
  own: HermesConfig;
  managed: HermesConfig;
  dotenv: ReadonlyMap<string, string>;
  launch: Launch;
  traits: Traits;
  /** Another profile's gateway serves it, and keeps its own environment to itself. */
  isGuest: boolean;
  /** Hermes or its plugin acts on `session_reset`. */
  followsResets: boolean;
}

export const TURNS_VARIABLE = 'HERMES_MAX_ITERATIONS';

/** An audit looks up dozens of keys in one setup. */
const merged = new WeakMap<Setup, HermesConfig>();

/** Throws `config-malformed` if Hermes cannot read the profile's config.yaml. */
export async function readSetup(profile: Profile): Promise<Setup> {
  const traits = await readTraits(profile);
  const host = gatewayHost(profile);
  return {
    own: readConfigFile(configPath(profile)),
    managed: readManagedConfig(profile),
    dotenv: readEnv(profile),
    launch: await readLaunch(profile),
    traits,
    isGuest: traits.isolatesGuests && host.name !== profile.name,
    followsResets: traits.resetsOnTime || enablesResetPlugin(profile, host),
  };
}

export function configOf(setup: Setup): HermesConfig {
  const config = merged.get(setup) ?? effectiveConfig(setup.own, setup.managed);
  merged.set(setup, config);
  return config;
}

/** A key of the merged config, with `${NAME}` filled in. */
export function settingOf(setup: Setup, key: string): unknown {
  const fill = (value: unknown): unknown =>
    typeof value === 'string' ? expandReferences(value, (name) => variableOf(setup, name)) : value;
  const value = valueAt(configOf(setup), key);
  return Array.isArray(value) ? value.map(fill) : fill(value);
}

export function variableOf({ dotenv, launch, isGuest }: Setup, name: string): string | undefined {
  if (isGuest && name === TURNS_VARIABLE) return undefined;
  if (isGuest && name.startsWith('TERMINAL_')) return dotenv.get(name);
  return dotenv.get(name) ?? launch.variables.get(name);
}

export function terminalVariable(key: string): string {
  return key === 'terminal.backend' ? 'TERMINAL_ENV' : key.replace('.', '_').toUpperCase();
}

/** A `terminal.*` key as the gateway has it. An older one reloads `.env` on every turn, so that beats config.yaml. */
export function terminalSetting(setup: Setup, key: string): unknown {
  const name = terminalVariable(key);
  const overruling = setup.traits.configBeatsDotenv ? undefined : setup.dotenv.get(name);
  return overruling ?? settingOf(setup, key) ?? variableOf(setup, name);
}

/** The texts in a list, which a variable holds as JSON. */
export function textsIn(value: unknown): string[] {
  const list = decoded(value);
  return Array.isArray(list) ? list.filter((item) => typeof item === 'string') : [];
}

export function decoded(value: unknown): unknown {
  const parsed = typeof value === 'string' ? parseJson(value) : undefined;
  return parsed === undefined ? value : parsed;
}

/** Each section that sends conversations off the operator's own network, with the host or provider that gets them. */
export function cloudEndpoints(setup: Setup): { key: string; name: string }[] {
  const config = configOf(setup);
  const auxiliary = Object.entries(isRecord(config.auxiliary) ? config.auxiliary : {});
  const others = [
    ...['delegation', 'fallback_model', 'fallback_providers'].flatMap((key) =>
      [config[key]].flat().map((model) => ({ key, model })),
    ),
    ...auxiliary.map(([task, model]) => ({ key: `auxiliary.${task}`, model })),
  ];
  const sections = [{ key: 'model', model: config.model }, ...others.filter(({ model }) => hasOwnServer(model))];
  return sections.flatMap(({ key, model }) => {
    const { isLocal, baseUrl, provider } = mainEndpoint({ ...config, model }, (name) => variableOf(setup, name));
    // With a local address and no provider, Hermes still sends its summaries to OpenRouter.
    if (isLocal && key === 'model' && provider === 'auto')
      return [{ key, name: 'OpenRouter for side tasks, until its provider is `custom`' }];
    return isLocal ? [] : [{ key, name: baseUrl ? new URL(baseUrl).host : `the provider ${provider}` }];
  });
}

/** Without one a section follows the main model. */
function hasOwnServer(section: unknown): boolean {
  return isRecord(section) && (Boolean(section.base_url) || !/^(?:auto|main|)$/i.test(String(section.provider ?? '')));
}
