import { join } from 'node:path';
import { numberIn, textIn, timeIn } from '../../system/fields.js';
import { readRecord } from '../../system/json.js';
import { environment, locksOn, type ProcessInfo, processInfo } from '../../system/proc.js';
import { isRecord } from '../../system/text.js';
import { DEFAULT_PROFILE, defaultProfile, type Profile } from '../home.js';

export interface PlatformState {
  name: string;
  state: string;
  errorCode?: string;
  errorMessage?: string;
  updatedAt: number;
  writerPid?: number;
}

/** gateway_state.json. It outlives its writer, so it means something only beside `gatewayProcess`. */
export interface GatewayState {
  /** As the gateway sees itself, which differs from ours when it runs in a container. */
  pid?: number;
  state: string;
  exitReason?: string;
  activeAgents: number;
  updatedAt: number;
  platforms: PlatformState[];
  servedProfiles: string[];
}

/** The profile whose gateway serves this one: itself, or the default profile where one gateway serves all. */
export function gatewayHost(profile: Profile): Profile {
  if (profile.name === DEFAULT_PROFILE || gatewayProcess(profile)) return profile;
  const shared = defaultProfile(profile.root);
  return readGatewayState(shared)?.servedProfiles.includes(profile.name) ? shared : profile;
}

/** The gateway that is really running from this profile's folder. */
export function gatewayProcess(host: Profile): ProcessInfo | undefined {
  const record = readRecord(join(host.dir, 'gateway.pid'));
  const named = typeof record?.pid === 'number' ? processInfo(record.pid) : undefined;
  if (named && named.startTicks === record?.start_time) return named;
  // From a container the pid file names a pid of another namespace, but the lock shows ours. Taking it would stop a start.
  const lock = locksOn(join(host.dir, 'gateway.lock')).find(({ kind }) => kind === 'FLOCK');
  return lock && processInfo(lock.pid);
}

export function readGatewayState(host: Profile): GatewayState | undefined {
  const record = readRecord(join(host.dir, 'gateway_state.json'));
  if (!record) return undefined;
  const platforms = Object.entries(isRecord(record.platforms) ? record.platforms : {});
  return {
    pid: numberIn(record.pid),
    state: textIn(record.gateway_state) ?? '',
    exitReason: textIn(record.exit_reason),
    activeAgents: numberIn(record.active_agents) ?? 0,
    updatedAt: timeIn(record.updated_at) ?? 0,
    platforms: platforms.flatMap(([name, entry]) => (isRecord(entry) ? [platformState(name, entry)] : [])),
    servedProfiles: Array.isArray(record.served_profiles) ? record.served_profiles.map(String) : [],
  };
}

/** The running gateway that serves a profile: its own, or the one that it shares. */
export function servingGateway(profile: Profile): ProcessInfo | undefined {
  return gatewayProcess(gatewayHost(profile));
}

/** What the gateway that serves a profile was started with. */
export function gatewayEnvironment(profile: Profile): Map<string, string> | undefined {
  const gateway = servingGateway(profile);
  return gateway && environment(gateway.pid);
}

function platformState(name: string, entry: Record<string, unknown>): PlatformState {
  return {
    name,
    state: textIn(entry.state) ?? '',
    errorCode: textIn(entry.error_code),
    errorMessage: textIn(entry.error_message),
    updatedAt: timeIn(entry.updated_at) ?? 0,
    writerPid: numberIn(entry.writer_pid),
  };
}
