import { rmSync } from 'node:fs';
import { join } from 'node:path';
import type { GatewayControl } from '../../hermes/gateway/service.js';
import type { Profile } from '../../hermes/home.js';
import { listDir, readJson, writeAtomically } from '../../system/files.js';

/**
 * Written before we touch a gateway, and removed once it is back. It is a file of its own and holds all that a start
 * needs, so that a damaged ledger or a wrong config cannot keep the gateway down.
 */
export interface Outage {
  host: Profile;
  control: GatewayControl;
  /** While draining we have stopped nothing, so there is nothing to start. */
  phase: 'draining' | 'stopping' | 'stopped';
  since: number;
  startTimeoutMs: number;
}

const FILE_NAME = /^outage-.+\.json$/;

export function saveOutage(stateDir: string, outage: Outage): void {
  writeAtomically(pathOf(stateDir, outage.host), JSON.stringify(outage));
}

export function removeOutage(stateDir: string, host: Profile): void {
  rmSync(pathOf(stateDir, host), { force: true });
}

export function listOutages(stateDir: string): Outage[] {
  return listDir(stateDir)
    .filter((name) => FILE_NAME.test(name))
    .flatMap((name) => (readJson(join(stateDir, name)) as Outage | undefined) ?? []);
}

function pathOf(stateDir: string, host: Profile): string {
  return join(stateDir, `outage-${host.name}.json`);
}
