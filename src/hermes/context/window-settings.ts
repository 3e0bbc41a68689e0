import { join } from 'node:path';
import { unlessKnown } from '../../system/errors.js';
import { isRecord } from '../../system/text.js';
import {
  configPath,
  expandReferences,
  type HermesConfig,
  managedConfigPath,
  readConfigFile,
  readHermesConfig,
  readManagedConfig,
  valueAt,
} from '../config/read.js';
import { formatPath, type KeyPath } from '../config/syntax.js';
import { readEnv } from '../env/read.js';
import { gatewayEnvironment } from '../gateway/process.js';
import type { Profile } from '../home.js';
import { readTraits, type Traits } from '../installation/traits.js';
import { listProviders, type ModelEndpoint, textReader, trimSlashes, type Variables } from './endpoint.js';

/** What decides which models a profile uses. */
export interface ModelConfig {
  profile: Profile;
  config: HermesConfig;
  variables: Variables;
}

/** What Hermes has before it when it settles on a window. */
export interface WindowSetup extends ModelConfig {
  rules: Traits;
}

export type Role = 'main model' | 'summarizer';

/** One place where a window is written down. */
export interface WindowSetting {
  key: string;
  /** Undefined outside the config, as in Hermes's cache. */
  path?: KeyPath;
  file: string;
  /** Undefined if Hermes cannot read the value as a number, and so passes over it. */
  tokens?: number;
  /** False where people set it but this Hermes does not take the window from it. */
  isRead: boolean;
}

/** The key that outranks every other place. */
export const OWN_KEYS: Record<Role, string> = {
  'main model': 'model.context_length',
  summarizer: 'auxiliary.compression.context_length',
};
/** Hermes refuses to start a session with a smaller window, for either role. */
export const MINIMUM_WINDOW = 64_000;

/** Every key of the config that gives this model a window, in the order in which Hermes looks. */
export function configuredWindows(setup: WindowSetup, role: Role, endpoint: ModelEndpoint): WindowSetting[] {
  const { profile, config, variables, rules } = setup;
  const { model, provider, baseUrl } = endpoint;
  const servers = listProviders(config, textReader(config, variables)).filter((entry) => entry.baseUrl === baseUrl);
  const perModel = servers.map(({ path }) => modelEntryPath(config, path, model)).filter(isSetIn(config));
  // A provider's own value is only the default for those of its models that have none.
  const perServer = perModel.length > 0 ? [] : servers.map(({ path }) => [...path, 'context_length']);
  const groups: [KeyPath[], boolean][] = [
    [[OWN_KEYS[role].split('.')], true],
    [[['model_overrides', provider, model, 'context_window']], rules.readsModelOverrides],
    [perModel, true],
    [perServer, rules.readsProviderWindow],
    [aliasPaths(setup, endpoint), false],
  ];
  return groups.flatMap(([paths, isRead]) =>
    paths.filter(isSetIn(config)).map((path) => ({
      key: formatPath(path),
      path,
      file: isSetIn(readManagedConfig(profile))(path) ? managedConfigPath(profile) : configPath(profile),
      tokens: countAt(setup, path),
      isRead,
    })),
  );
}

/** The place that Hermes goes by. */
export function winnerOf(places: WindowSetting[]): WindowSetting | undefined {
  return places.find(({ isRead, tokens }) => isRead && tokens);
}

/** A summarizer that is the main model takes its window from it, unless it has been given one of its own. */
export function inheritsWindow(setup: WindowSetup, main: ModelEndpoint, summarizer: ModelEndpoint): boolean {
  const hasOwn = countAt(setup, OWN_KEYS.summarizer.split('.')) !== undefined;
  return setup.rules.summarizerInherits && isOneModel(main, summarizer) && !hasOwn;
}

export function isOneModel(first: ModelEndpoint, second: ModelEndpoint): boolean {
  return first.model === second.model && first.baseUrl === second.baseUrl;
}

/** The window that Hermes once learnt for this model, and uses when the config gives none. */
export function cachedWindow({ dir }: Profile, { model, baseUrl }: ModelEndpoint): WindowSetting | undefined {
  const file = join(dir, 'context_length_cache.yaml');
  // Hermes passes over a cache that it cannot read.
  const cached = unlessKnown(() => readConfigFile(file))?.context_lengths;
  const name = `${model}@${baseUrl}`;
  const tokens = valueAt(cached, [name]) ?? valueAt(cached, [`${name}/`]);
  return typeof tokens === 'number' ? { key: `context_lengths.${name}`, file, tokens, isRead: true } : undefined;
}

/** A positive whole number, as Python's `int` reads the value. */
export function countAt({ config, variables }: WindowSetup, path: KeyPath): number | undefined {
  return toCount(valueAt(config, path), variables);
}

export function toCount(value: unknown, variables: Variables): number | undefined {
  const text = typeof value === 'string' ? expandReferences(value, variables).trim() : '';
  const number = /^\+?\d+(_\d+)*$/.test(text) ? Number(text.replaceAll('_', '')) : value;
  return typeof number === 'number' && Number.isFinite(number) && number >= 1 ? Math.trunc(number) : undefined;
}

/** Undefined for a profile that has no model yet. */
export function readModelConfig(profile: Profile): ModelConfig | undefined {
  const config = readHermesConfig(profile);
  if (!config.model) return undefined;
  const fromFiles = readEnv(profile);
  const inherited = gatewayEnvironment(profile);
  const variables: Variables = (name) => fromFiles.get(name) ?? inherited?.get(name);
  return { profile, config, variables };
}

export async function readWindowSetup(profile: Profile): Promise<WindowSetup | undefined> {
  const found = readModelConfig(profile);
  return found && { ...found, rules: await readTraits(profile) };
}

/** A provider's `models` is a mapping by name, or a list of entries that carry theirs. */
function modelEntryPath(config: HermesConfig, provider: KeyPath, model: string): KeyPath {
  const models = valueAt(config, [...provider, 'models']);
  const isNamed = (entry: unknown): boolean => (valueAt(entry, 'id') ?? valueAt(entry, 'name')) === model;
  return [...provider, 'models', Array.isArray(models) ? models.findLastIndex(isNamed) : model, 'context_length'];
}

function aliasPaths({ config, variables }: WindowSetup, { model, baseUrl }: ModelEndpoint): KeyPath[] {
  const textAt = textReader(config, variables);
  return [['model_aliases'], ['model', 'aliases']]
    .flatMap((section) => {
      const aliases = valueAt(config, section);
      return Object.keys(isRecord(aliases) ? aliases : {}).map((name) => [...section, name]);
    })
    .filter((alias) => textAt([...alias, 'model']) === model || alias.at(-1) === model)
    .filter((alias) => ['', baseUrl].includes(trimSlashes(textAt([...alias, 'base_url']))))
    .map((alias) => [...alias, 'context_length']);
}

/** Hermes's own templates leave these keys empty, or at zero, to mean "find out". */
function isSetIn(config: HermesConfig): (path: KeyPath) => boolean {
  return (path) => Boolean(valueAt(config, path));
}
