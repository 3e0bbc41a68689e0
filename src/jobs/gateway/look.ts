import { isProfileParked } from '../../hermes/gateway/operator.js';
import { gatewayHost } from '../../hermes/gateway/process.js';
import { liveGateway } from '../../hermes/gateway/vitals.js';
import type { Profile } from '../../hermes/home.js';
import { crashNotice } from './crashes.js';
import { overdueJobs } from './cron.js';
import { remedyFor } from './cure.js';
import { diagnose, examine } from './diagnose.js';
import type { GatewayReason } from './job.js';
import { unreachableModel } from './model.js';
import { platformsDown } from './platforms.js';
import { type GatewayContext, type GatewayObservation, ok, type Verdict } from './verdict.js';

export { recover } from './cure.js';

/** Nobody expects answers from a gateway in one of these states. */
const OUT_OF_USE: GatewayReason[] = ['not-set-up', 'stopped'];
/** Worth a second alert when an open incident turns into one of these. */
const NEEDS_A_PERSON: GatewayReason[] = ['crash-looping', 'fatal-config', 'second-poller', 'no-session-store'];

export async function look(context: GatewayContext): Promise<GatewayObservation[]> {
  const { profile, profiles } = context;
  if (isProfileParked(profile)) return [ok('stopped', 'This profile was taken off the gateway on purpose.')];
  const host = gatewayHost(profile);
  if (host.name !== profile.name && profiles.some(({ name }) => name === host.name)) return lookAtGuest(context, host);

  const examination = examine(context, host);
  const verdict = await diagnose(examination);
  const found = [observationOf(verdict, context, host)];
  if (OUT_OF_USE.includes(verdict.reason)) return found;
  const live = liveGateway(host);
  return [
    ...found,
    ...(live?.state ? [...crashNotice(examination), ...platformsDown(context, host, live)] : []),
    ...(live && verdict.reason === 'running' ? overdueJobs(context, host, live) : []),
    ...(await unreachableModel(context)),
  ];
}

/** The state of a shared gateway is told once, under the profile that runs it. */
async function lookAtGuest(context: GatewayContext, host: Profile): Promise<GatewayObservation[]> {
  const live = liveGateway(host);
  if (!live) return [];
  return [
    ok('running', `The gateway of the ${host.name} profile serves this one.`),
    ...overdueJobs(context, host, live),
    ...(await unreachableModel(context)),
  ];
}

function observationOf(verdict: Verdict, context: GatewayContext, host: Profile): GatewayObservation {
  const { cure, tooEarly, ...finding } = verdict;
  if (finding.state !== 'failing') return finding;
  return {
    ...finding,
    title: `gateway: ${finding.reason.replaceAll('-', ' ')}`,
    incident: 'gateway',
    escalates: NEEDS_A_PERSON.includes(finding.reason),
    confirmations: tooEarly ? Number.POSITIVE_INFINITY : context.settings.failed_looks,
    remedy: cure && !tooEarly ? remedyFor(cure, context.settings, host) : undefined,
  };
}
