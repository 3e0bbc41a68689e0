import { existsSync } from 'node:fs';
import * as z from 'zod';
import { dropInText } from '../../containment/sandbox/drop-in.js';
import { fenceIn } from '../../containment/sandbox/fence.js';
import { checkSandbox } from '../../containment/sandbox/preflight.js';
import { type SandboxSpec, wrapperFor } from '../../containment/sandbox/spec.js';
import { looseEnds, WAY_OUT, waysOut } from '../../containment/sandbox/ways-out.js';
import { gatewayProcess, readGatewayState } from '../../hermes/gateway/process.js';
import type { Profile } from '../../hermes/home.js';
import { SANDBOX_DROP_IN } from '../../hermes/installation/sandbox.js';
import { tryWorker, WORKER_VARIABLES, type WorkerTrial } from '../../hermes/kanban/worker-trial.js';
import { hasOldSandbox, type Launch, readLaunch } from '../../hermes/posture/launch.js';
import { type Hazard, readSetup, variableOf } from '../../hermes/posture/setup.js';
import { unitShape } from '../../hermes/shapes.js';
import { Refusal } from '../../system/errors.js';
import { readText } from '../../system/files.js';
import { namespacePrefix } from '../../system/linux/namespace.js';
import { processInfo } from '../../system/process/proc.js';
import { showUnit, type Unit } from '../../system/systemd/systemctl.js';
import {
  canChange,
  removeUnitFile,
  requireChangeable,
  requireOwnUnit,
  unitPath,
  writeUnitFile,
} from '../../system/systemd/unit-files.js';
import { waitFor } from '../../system/wait.js';
import type { ActionResult, Intent, Remedy } from '../remedy.js';
import type { Acting, PostureReason, PostureSettings } from './job.js';
import { acceptedRisks, forgetStrictest, SANDBOX_KEY } from './risks.js';

/** For recovery. It holds no unit text: that may run under sudo, and Hermes's user can write the ledger. */
const fallbackShape = z.object({ unit: unitShape, wasOn: z.boolean().optional() });

const RESTART = 'Restart the gateway if it runs, once its turns have ended.';
const WORKER_LINES = {
  started: 'A Kanban worker starts inside it.',
  unrecognised: 'Whether a Kanban worker starts inside it could not be tried on this Hermes. Watch your next card.',
};

export function enableSandbox(spec: SandboxSpec, unit: Unit, launch: Launch): Remedy<PostureSettings> {
  const text = dropInText(wrapperFor(spec), launch.unitFiles);
  const path = unitPath(unit, SANDBOX_DROP_IN);
  const missing = [...spec.read, ...spec.write, ...spec.sockets].filter((listed) => !existsSync(listed));
  const hasNamespace = namespacePrefix() !== undefined;
  // As they would be once accepted.
  const open = waysOut({ ...spec, mustHideSockets: false }, { hasNamespace, unitFiles: launch.unitFiles });
  const limits = [
    ...open.map(({ risk }) => `Open: ${risk}`),
    ...looseEnds(spec),
    ...missing.map((listed) => `${listed} does not exist, and is allowed only if it does when the gateway starts.`),
  ];
  return {
    action: 'enable',
    target: 'sandbox',
    plan: [`Write ${path}, which starts the gateway under Landlock.`, RESTART, ...limits],
    async apply(context) {
      refuseUnaccepted(open, acceptedRisks(context.settings, context.profile));
      // A link that the new lists allow must not be refused by the old, and one that they do not shows before the restart.
      fenceIn(spec.hermesRoot, wrapperFor(spec));
      const setup = await readSetup(context.profile);
      const previous = readText(path);
      const isInside = (now: Launch): boolean =>
        now.isConfined === true && !hasOldSandbox(now) && (now.hasNamespace === true || !hasNamespace);
      if (previous === text && (setup.launch.isConfined === undefined || isInside(setup.launch))) {
        return { outcome: 'unneeded', title: 'the sandbox is already on', lines: limits };
      }
      await requireOwnUnit(unit);
      await checkSandbox(spec, setup, context.signal);
      await begin(context, { unit, wasOn: previous !== undefined });
      const { wasRunning, trouble } = await context.whileStopped(() => putDropIn(unit, text));
      const takeBack = async (
        reason: PostureReason,
        title: string,
        why: string,
        hint: string,
      ): Promise<ActionResult> => {
        // First, since a gateway that has become busy may refuse the restart.
        await putDropIn(unit, previous);
        await context.whileStopped(async () => {}, { drain: !trouble, startIfDown: wasRunning });
        return { outcome: 'failed', reason, title, lines: [why, 'Its unit was put back as it was.'], hint };
      };
      if (wasRunning && (trouble || !isInside(await readLaunch(context.profile)))) {
        const hint = `Look in the journal of ${unit.name} for what it was denied or did not find, and list that under \`sandbox\`.`;
        const why = trouble ?? 'It came up unconfined.';
        return takeBack('sandbox-blocks-hermes', 'the gateway did not start in the sandbox', why, hint);
      }
      const worker = await tryWorkerInside(context, spec);
      if (worker.result === 'failed') {
        const hint = 'List what it needs under `sandbox.read`, or take HERMES_BIN out of its settings.';
        return takeBack('sandbox-blocks-workers', 'no Kanban worker starts in the sandbox', worker.why, hint);
      }
      const state = wasRunning ? 'The gateway runs under Landlock.' : 'The gateway will start under Landlock.';
      const hint = 'Test it with `hermes-upkeep prove`.';
      return { outcome: 'done', title: 'sandbox on', lines: [state, WORKER_LINES[worker.result], ...limits], hint };
    },
  };
}

/** To list a socket is already to choose it. */
function refuseUnaccepted(open: Hazard[], accepted: Map<string, string>): void {
  const ways = open.filter(({ key }) => key !== WAY_OUT.sockets && !accepted.has(key));
  if (ways.length === 0) return;
  const keys = ways.map(({ key }) => key).join(' and ');
  throw new Refusal(
    'sandbox-open',
    `The sandbox would have a way out here. ${ways.map(({ risk }) => risk).join(' ')}`,
    `${ways.map(({ fix }) => fix).join('. ')}. Or accept that: list ${keys} under jobs.posture.accept with your reason.`,
  );
}

/** With the variables that the gateway has now. */
async function tryWorkerInside({ profile, signal }: Acting, spec: SandboxSpec): Promise<WorkerTrial> {
  if (!spec.python) return { result: 'unrecognised' };
  const setup = await readSetup(profile);
  const variables = Object.fromEntries(WORKER_VARIABLES.map((name) => [name, variableOf(setup, name)]));
  return tryWorker(profile, variables, { signal });
}

export function disableSandbox(unit: Unit): Remedy<PostureSettings> {
  const path = unitPath(unit, SANDBOX_DROP_IN);
  return {
    action: 'disable',
    target: 'sandbox',
    plan: [`Remove ${path}.`, RESTART],
    async apply(context) {
      if (!existsSync(path)) return { outcome: 'unneeded', title: 'the sandbox is already off', lines: [] };
      await begin(context, { unit });
      const isRunning = isUp(context.profile) || (await disableWhileDown(context, unit));
      if (isRunning) await context.whileStopped(() => putDropIn(unit, undefined));
      forgetStrictest(context.memory, (key) => key === SANDBOX_KEY);
      const state = isRunning
        ? 'The gateway can read and change all your files again.'
        : 'The gateway is not running. From its next start it can read and change all your files again.';
      return { outcome: 'done', title: 'sandbox off', lines: [state] };
    },
  };
}

/**
 * A gateway that fails at every start would not come back from a stop of ours, and needs none: its next try is
 * unconfined. Returns whether a start that was under way, and so is confined, lives on.
 */
async function disableWhileDown({ profile, shared, signal }: Acting, unit: Unit): Promise<boolean> {
  await putDropIn(unit, undefined);
  const pid = Number((await showUnit(unit, ['MainPID']))?.MainPID);
  const isAlive = (): boolean => pid > 0 && processInfo(pid) !== undefined;
  await waitFor(() => !isAlive() || isUp(profile), { timeoutMs: shared.gateway.start_timeout, signal });
  return isAlive();
}

/** A gateway can write its pid file and still fail to load. */
function isUp(host: Profile): boolean {
  const [running, state] = [gatewayProcess(host), readGatewayState(host)];
  return running !== undefined && state?.pid === running.pid && !state.state.startsWith('start');
}

/** A first `enable` that was cut short is undone, since nobody saw the gateway work inside. A `disable` is finished. */
export async function recoverSandbox(context: Acting, { action, read }: Intent): Promise<ActionResult> {
  const { unit, wasOn } = read(fallbackShape);
  if (!wasOn) await putDropIn(unit, undefined);
  forgetStrictest(context.memory, (key) => key === SANDBOX_KEY);
  const undone = action === 'enable' ? "The gateway's unit was put back as it was." : 'The drop-in is removed.';
  return {
    outcome: 'done',
    title: `sandbox ${action} was cut short`,
    lines: [wasOn ? 'The sandbox is still on, with its old rules or its new ones.' : undone],
    hint: action === 'enable' ? 'Run `hermes-upkeep sandbox enable` again.' : undefined,
  };
}

function putDropIn(unit: Unit, text: string | undefined): Promise<boolean> {
  return text === undefined ? removeUnitFile(unit, SANDBOX_DROP_IN) : writeUnitFile(unit, text, SANDBOX_DROP_IN);
}

/** Root is asked for last, so that a dry run needs none, and still before the gateway is stopped. */
async function begin(context: Acting, fallback: z.output<typeof fallbackShape>): Promise<void> {
  if (canChange(fallback.unit) && isUp(context.profile)) await context.refuseUnlessStoppable();
  context.begin(fallback);
  requireChangeable(fallback.unit);
}
