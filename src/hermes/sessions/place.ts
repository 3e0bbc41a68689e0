import { existsSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { stampOf } from '../../system/files.js';
import { type Profile, stateDbPath } from '../home.js';
import { stampStore } from '../store/stamp.js';

/** Where one profile's chats are kept. Plain data, for the child that reads them. */
export interface ChatPlace {
  /** How the keys of its chats begin. */
  prefix: string;
  /** The gateway's `sessions` folder, which holds sessions.json and names its rows in `gateway_routing`. */
  scope: string;
  /** The gateway's own store, which has the routes, and then the profile's. Either can hold the sessions. */
  stores: string[];
}

/** Undefined until the gateway has a store. Pass the `host` that `gatewayHost` gives. */
export function chatPlace(profile: Profile, host: Profile): ChatPlace | undefined {
  if (!existsSync(stateDbPath(host))) return undefined;
  const folder = join(host.dir, 'sessions');
  return {
    prefix: `agent:${profile.name === host.name ? 'main' : profile.name}:`,
    scope: existsSync(folder) ? realpathSync(folder) : folder,
    stores: [...new Set([host, profile].map(stateDbPath))].filter(existsSync),
  };
}

export function stampOfPlace({ prefix, scope, stores }: ChatPlace): string {
  return JSON.stringify([prefix, stampOf(join(scope, 'sessions.json')), stores.map(stampStore)]);
}
