import { readText } from '../../system/files.js';
import type { Unit } from '../../system/systemctl.js';
import { unitPath } from '../../system/unit-files.js';
import type { Profile } from '../home.js';
import { gatewayHost } from './process.js';
import { findGatewayUnit } from './service.js';

/** Named to come last, after an `override.conf` that sets its own ExecStart. */
export const SANDBOX_DROP_IN = 'zz-upkeep-sandbox.conf';

/** What to put before a command so that it runs in the sandbox of this profile's gateway. Empty if it has none. */
export async function sandboxPrefix(profile: Profile): Promise<string[]> {
  const unit = await findGatewayUnit(gatewayHost(profile));
  return unit ? wrapperOf(unit) : [];
}

export function wrapperOf(unit: Unit): string[] {
  const recorded = /^X-Wrapper=(.+)$/m.exec(readText(unitPath(unit, SANDBOX_DROP_IN)) ?? '')?.[1];
  return recorded ? JSON.parse(recorded) : [];
}
