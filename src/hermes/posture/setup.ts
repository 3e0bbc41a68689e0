import {
  configPath,
  effectiveConfig,
  expandReferences,
  type HermesConfig,
  readConfigFile,
  readManagedConfig,
  valueAt,
} from '../config/read.js';
import { readEnv } from '../dotenv.js';
import type { Profile } from '../home.js';
import { type Launch, readLaunch } from './launch.js';

/** Every place from which a profile gets its settings. */
export interface Setup {
  own: HermesConfig;
  managed: HermesConfig;
  dotenv: ReadonlyMap<string, string>;
  launch: Launch;
}

/** An audit looks up dozens of keys in one setup. */
const merged = new WeakMap<Setup, HermesConfig>();

/** Throws `config-malformed` if Hermes cannot read the profile's config.yaml. */
export async function readSetup(profile: Profile): Promise<Setup> {
  const own = readConfigFile(configPath(profile));
  return { own, managed: readManagedConfig(profile), dotenv: readEnv(profile), launch: await readLaunch(profile) };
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

export function variableOf({ dotenv, launch }: Setup, name: string): string | undefined {
  return dotenv.get(name) ?? launch.variables.get(name);
}

export function terminalVariable(key: string): string {
  return key === 'terminal.backend' ? 'TERMINAL_ENV' : key.replace('.', '_').toUpperCase();
}

/** A `terminal.*` key as the gateway has it. It reloads `.env` on every turn, so that beats config.yaml. */
export function terminalSetting(setup: Setup, key: string): unknown {
  const name = terminalVariable(key);
  return setup.dotenv.get(name) ?? settingOf(setup, key) ?? setup.launch.variables.get(name);
}

/** How Hermes reads a switch in its environment. */
export function isOn(value: unknown): boolean {
  return /^(?:1|true|yes|on)$/i.test(String(value).trim());
}

/** The texts in a list, which a variable holds as JSON. */
export function textsIn(value: unknown): string[] {
  const list = decoded(value);
  return Array.isArray(list) ? list.filter((item) => typeof item === 'string') : [];
}

export function decoded(value: unknown): unknown {
  try {
    return typeof value === 'string' ? JSON.parse(value) : value;
  } catch {
    return value;
  }
}
