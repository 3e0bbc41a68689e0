import { environment } from '../../system/proc.js';
import { readEnv } from '../dotenv.js';
import type { Profile } from '../home.js';
import { gatewayHost, gatewayProcess } from './process.js';

const PROXY = /^(https?|all|telegram)_proxy$/i;

/** Whether Hermes goes out through a proxy. What we cannot reach directly then says nothing, and we must not try. */
export function usesProxy(profile: Profile): boolean {
  const gateway = gatewayProcess(gatewayHost(profile));
  const variables = [...readEnv(profile), ...((gateway && environment(gateway.pid)) ?? [])];
  return variables.some(([name, value]) => PROXY.test(name) && value.trim() !== '');
}
