import type { PlatformState } from '../../hermes/gateway/process.js';
import { currentPlatforms, type LiveGateway } from '../../hermes/gateway/vitals.js';
import type { Profile } from '../../hermes/home.js';
import { logPath } from '../../hermes/log.js';
import { redact } from '../../secrets/redact.js';
import { oneLine } from '../../system/text.js';
import { failing, type GatewayContext, type GatewayObservation } from './verdict.js';

/** Each is an incident of its own, so that a dead Discord token hides no fault of the gateway. */
export function platformsDown({ settings }: GatewayContext, host: Profile, live: LiveGateway): GatewayObservation[] {
  return currentPlatforms(live)
    .filter((platform) => !isTelegram(platform) && isDisconnected(platform))
    .map((platform) => ({
      ...failing('platform-down', describeDisconnection(platform), { hint: `See ${logPath(host, 'errors')}.` }),
      subject: oneLine(platform.name, 80),
      confirmations: settings.failed_looks,
    }));
}

/** A gateway that serves several profiles adds the profile's name to the platform's. */
export function isTelegram({ name }: PlatformState): boolean {
  return name.split(':').includes('telegram');
}

export function isDisconnected({ state }: PlatformState): boolean {
  return state === 'retrying' || state === 'fatal';
}

export function describeDisconnection({ name, state, errorMessage, errorCode }: PlatformState): string {
  const why = errorMessage ?? errorCode;
  const how = state === 'fatal' ? 'has given up on' : 'keeps failing to connect to';
  return `The gateway ${how} ${oneLine(name, 80)}.${why ? ` Hermes says: ${oneLine(redact(why))}` : ''}`;
}
