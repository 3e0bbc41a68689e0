import { setTimeout as sleep } from 'node:timers/promises';
import { startGateway, stopGateway } from '../../hermes/gateway/control.js';
import { removeOurMarkers } from '../../hermes/gateway/markers.js';
import { readGatewayState } from '../../hermes/gateway/process.js';
import { confirmStarted } from '../../hermes/gateway/readiness.js';
import { logPath } from '../../hermes/log.js';
import { SECOND } from '../../system/duration.js';
import { KnownError, messageOf } from '../../system/errors.js';
import { endOfLog } from '../../system/tail.js';
import { saveStop } from '../ledger/actions.js';
import { bestEffort } from '../supervisor.js';
import type { OutageScope } from './outage.js';
import { type Outage, removeOutage } from './outage-record.js';

const START_ATTEMPTS = 3;
const START_RETRY_MS = 2 * SECOND;

/** Ends an outage from whatever phase it reached, and returns how long the gateway was down. It never throws. */
export async function bringBack({ supervisor, downtime, progress }: OutageScope, outage: Outage): Promise<number> {
  const { host, control, phase, since } = outage;
  const tryTo = (what: string, step: () => void): void => bestEffort(supervisor, what, step);
  // A stop that is still under way would take the new gateway with it. If it cannot finish, the old one runs on.
  if (phase === 'stopping') await stopGateway(host, control).catch(() => {});
  tryTo('remove the drain request', () => removeOurMarkers(host));

  if (phase !== 'draining') {
    progress('Starting the gateway');
    await startAndConfirm(outage).catch((error: unknown) => {
      const known = error instanceof KnownError && error.reason === 'gateway-not-storing' ? error : undefined;
      const hint = (error instanceof KnownError && error.hint) || 'Start the gateway yourself.';
      const message = `The gateway did not come back well. ${messageOf(error)}`;
      downtime.trouble = new KnownError(known?.reason ?? 'gateway-not-started', message, hint);
    });
    tryTo('record the stop', () => saveStop(supervisor.ledger, since));
  }
  tryTo('close the record of the stop', () => removeOutage(supervisor.places.stateDir, host));
  const downMs = phase === 'draining' ? 0 : Date.now() - since;
  downtime.downMs += downMs;
  return downMs;
}

async function startAndConfirm({ host, control, startTimeoutMs }: Outage): Promise<void> {
  const before = { stateUpdatedAt: readGatewayState(host)?.updatedAt, errorLog: endOfLog(logPath(host, 'errors')) };
  for (let attempt = 1; ; attempt++) {
    try {
      await startGateway(host, control);
      break;
    } catch (error) {
      if (attempt === START_ATTEMPTS) throw error;
      await sleep(START_RETRY_MS);
    }
  }
  await confirmStarted(host, before, startTimeoutMs);
}
