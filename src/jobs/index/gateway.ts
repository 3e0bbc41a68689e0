import { gatewayHost, gatewayProcess, readGatewayState, servingGateway } from '../../hermes/gateway/process.js';
import { findControl } from '../../hermes/gateway/service.js';
import { stateDbPath } from '../../hermes/home.js';
import type { FailedWrites } from '../../hermes/store/failed-writes.js';
import {
  describeHolders,
  findHolders,
  type Holder,
  lastingHolders,
  locksAreIntact,
} from '../../hermes/store/holders.js';
import type { Damage } from '../../hermes/store/search/verdict.js';
import { ENTRY as CHILD_ENTRY } from '../../system/child.js';
import { DAY, SECOND } from '../../system/duration.js';
import { Refusal } from '../../system/errors.js';
import { ageMs, commandLine, type ProcessInfo } from '../../system/proc.js';
import { oneLine } from '../../system/text.js';
import { failedWrites, type IndexContext } from './knowledge.js';

/** Long enough for a command that is only passing through, or for a process that is on its way out. */
const HOLDER_PATIENCE_MS = 3 * SECOND;

interface Approach {
  writesFail: boolean;
  /** The index is swapped in under the running gateway. */
  keepsRunning: boolean;
}

/** A stop makes Hermes forget the turns that it failed to store. While there are any, or about to be, it is the harm. */
export function chooseApproach(context: IndexContext, damage: Damage[]): Approach {
  const host = gatewayHost(context.profile);
  const gateway = gatewayProcess(host);
  const failures = failedWrites(context);
  const hasUnsaved = gateway !== undefined && holdsUnsavedTurns(gateway, failures);
  const hasFailedLately = failures.count > 0 && Date.now() - (failures.lastAt ?? 0) < DAY;
  const writesFail = damage.some(({ failsWrites }) => failsWrites) || (hasUnsaved && hasFailedLately);
  const stopHarms = writesFail && (hasUnsaved || (readGatewayState(host)?.activeAgents ?? 0) > 0);
  return { writesFail, keepsRunning: keepsRunning(context, gateway, stopHarms) };
}

function keepsRunning(context: IndexContext, gateway: ProcessInfo | undefined, stopHarms: boolean): boolean {
  const { stop_gateway: policy } = context.settings.repair;
  const holders = findHolders(stateDbPath(context.profile));
  if (policy === 'never') {
    if (locksAreIntact(holders)) return gateway !== undefined || context.shared.gateway.stop_command !== undefined;
    throw new Refusal(
      'must-stop',
      'A process has lost its locks on state.db or writes to a deleted WAL, so a second writer is unsafe, and repair.stop_gateway is never.',
      'Stop the gateway, then run `hermes-upkeep repair`.',
    );
  }
  // A gateway whose descriptors we cannot see has proved nothing.
  return policy === 'auto' && stopHarms && holders.some(({ pid }) => pid === gateway?.pid) && locksAreIntact(holders);
}

/** Unused pages do no harm, so they are never worth the turns that a stop would lose. */
export function mayStopForSweep({ profile, settings }: IndexContext, failures: FailedWrites): boolean {
  const gateway = servingGateway(profile);
  return !gateway || (settings.repair.stop_gateway !== 'never' && !holdsUnsavedTurns(gateway, failures));
}

/** Saves a stop that would be in vain, because the store would still be open afterwards. */
export async function refuseOtherHolders(context: IndexContext): Promise<void> {
  const host = gatewayHost(context.profile);
  const gateway = gatewayProcess(host);
  if (!findHolders(stateDbPath(context.profile)).some(isForeign(gateway?.pid))) return;
  // The operator's stop command may end a gateway that we cannot tell from other processes.
  if (!gateway && (await findControl(host, context.shared.gateway))?.kind === 'commands') return;
  await refuseHolders(context, gateway?.pid);
}

/** Throws a Refusal that names whoever has the store open. They are never signalled. */
export async function refuseHolders(context: IndexContext, exceptPid?: number): Promise<void> {
  const patience = { timeoutMs: HOLDER_PATIENCE_MS, signal: context.signal };
  const holders = await lastingHolders(stateDbPath(context.profile), isForeign(exceptPid), patience);
  if (holders.length === 0) return;
  throw new Refusal(
    'store-held',
    `state.db is open in ${oneLine(describeHolders(holders))}, so it was left as it is.`,
    'Close that program, then run `hermes-upkeep repair`.',
  );
}

function isForeign(exceptPid: number | undefined): (holder: Holder) => boolean {
  // Our other jobs read the store in children like these. They never write.
  return ({ pid }) => pid !== exceptPid && !commandLine(pid).includes(CHILD_ENTRY);
}

function holdsUnsavedTurns(gateway: ProcessInfo, { unsavedAt = 0 }: FailedWrites): boolean {
  return unsavedAt > Date.now() - ageMs(gateway);
}
