import { join } from 'node:path';
import { MIB, readText, stampOf } from '../../system/files.js';
import { readRecord } from '../../system/json.js';
import { stampCache } from '../../system/stamp-cache.js';
import { isRecord } from '../../system/text.js';
import { type HermesConfig, readHermesConfig, valueAt } from '../config/read.js';
import { readEnv } from '../dotenv.js';
import type { Profile } from '../home.js';
import type { Peer } from './routes.js';

const RESET_MODES = ['none', 'daily', 'idle', 'both'] as const;

export interface ResetPolicy {
  mode: (typeof RESET_MODES)[number];
  atHour: number;
  idleMinutes: number;
}

export type Exceptions = (chat: Peer) => ResetPolicy | undefined;

/** Who acts on Hermes's `session_reset` block. */
export type Enforcer = 'hermes' | 'plugin' | 'nobody';

const DEFAULT_POLICY = { atHour: 4, idleMinutes: 1440 };

const PLUGIN = 'hermes-session-reset-policy';
const cachedAnswer = stampCache<boolean>();

/** The `session_reset` block, with Hermes's defaults where it has none or a wrong value. */
export function readHermesPolicy(profile: Profile): ResetPolicy {
  const config = readHermesConfig(profile);
  const found = Object.hasOwn(config, 'session_reset')
    ? config.session_reset
    : valueAt(config, 'gateway.session_reset');
  const block = isRecord(found) ? found : {};
  const env = readEnv(profile);
  return policyIn({
    mode: block.mode,
    at_hour: env.get('SESSION_RESET_HOUR') || block.at_hour,
    idle_minutes: env.get('SESSION_IDLE_MINUTES') || block.idle_minutes,
  });
}

/** The policies in gateway.json, each of which replaces the whole block: that of a platform, else of a type of chat. */
export function readExceptions({ dir }: Profile): Exceptions {
  const legacy = readRecord(join(dir, 'gateway.json'));
  return ({ platform, chatType }: Peer): ResetPolicy | undefined => {
    const found = [valueAt(legacy, ['reset_by_platform', platform]), valueAt(legacy, ['reset_by_type', chatType])];
    const block = found.find(isRecord);
    return block && policyIn(block);
  };
}

function policyIn(block: Record<string, unknown>): ResetPolicy {
  const atHour = Number(block.at_hour ?? Number.NaN);
  const idleMinutes = Number(block.idle_minutes);
  return {
    mode: RESET_MODES.find((mode) => mode === String(block.mode).trim().toLowerCase()) ?? 'none',
    atHour: Number.isInteger(atHour) && atHour >= 0 && atHour <= 23 ? atHour : DEFAULT_POLICY.atHour,
    idleMinutes: idleMinutes > 0 ? idleMinutes : DEFAULT_POLICY.idleMinutes,
  };
}

export function findEnforcer(profile: Profile, host: Profile): Enforcer {
  if ([profile, host].map(readHermesConfig).some(enablesPlugin)) return 'plugin';
  return hasTimedResets(host) ? 'hermes' : 'nobody';
}

/** The zone that Hermes tells the time in, if it is not the machine's. */
export function hermesTimeZone(profile: Profile): string | undefined {
  const configured = valueAt(readHermesConfig(profile), 'timezone');
  return (
    (typeof configured === 'string' && configured.trim()) ||
    readEnv(profile).get('HERMES_TIMEZONE')?.trim() ||
    undefined
  );
}

function enablesPlugin(config: HermesConfig): boolean {
  const lists = (key: string): boolean => [valueAt(config, `plugins.${key}`)].flat().includes(PLUGIN);
  return lists('enabled') && !lists('disabled');
}

/** Read from Hermes's source, as text. Where that is not found the answer is yes, which only makes us wait and see. */
function hasTimedResets(host: Profile): boolean {
  const argv = readRecord(join(host.dir, 'gateway_state.json'))?.argv;
  const root = /^(\/.*)\/hermes_cli\/main\.py$/.exec(Array.isArray(argv) ? String(argv[0]) : '')?.[1];
  const files = ['session.py', 'session_lifecycle.py'].map((name) =>
    join(root ?? join(host.root, 'hermes-agent'), 'gateway', name),
  );
  return cachedAnswer(host.dir, stampOf(...files), () => {
    const texts = files.flatMap((file) => readText(file, 4 * MIB) ?? []);
    return texts.length === 0 || texts.some((text) => text.includes('policy.idle_minutes'));
  });
}
