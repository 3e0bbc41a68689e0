import { DEFAULT_PROFILE, listProfiles, type Profile } from '../home.js';
import { readGatewayState } from './process.js';

/** The profiles that go down with this gateway, its own first. */
export function servedProfiles(host: Profile): Profile[] {
  const names = host.name === DEFAULT_PROFILE ? (readGatewayState(host)?.servedProfiles ?? []) : [];
  if (names.length === 0) return [host];
  return listProfiles(host.root).filter(({ name }) => name === host.name || names.includes(name));
}
