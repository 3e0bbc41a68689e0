import { copyFileSync, linkSync, renameSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as z from 'zod';
import { FIXED_LIMITS, pruneBackups } from '../../backups/retention.js';
import { createBackup, withWorkFolder } from '../../backups/store.js';
import { STATE } from '../../hermes/databases.js';
import { hermesCommand, stateDbPath } from '../../hermes/home.js';
import { findRebuildHints, type RebuildHints } from '../../hermes/search-index/rebuild/hints.js';
import type { Damage, StoreHealth } from '../../hermes/shapes.js';
import { refuseIfStoreLocked } from '../../hermes/store/lock-files.js';
import { stampStore } from '../../hermes/store/stamp.js';
import { requireDiskSpace } from '../../system/disk-space.js';
import { DAY } from '../../system/duration.js';
import { Refusal, unlessMissing } from '../../system/errors.js';
import { bootId } from '../../system/process/proc.js';
import { type ActionResult, type Intent, type OfferedRemedy, resultOfError } from '../remedy.js';
import { currentHealth, failedWrites, isSound, recall, remember, verifiedFile } from './check-state.js';
import {
  checkDeeply,
  type DeepOptions,
  type IndexWorker,
  refuseIfBusy,
  withIndexWorker,
  workOnSnapshot,
} from './deep.js';
import { type Approach, chooseApproach, refuseOtherHolders } from './gateway.js';
import type { Acting, IndexSettings } from './job.js';
import { fittingTheMoment, maySweep, type Replaced, replaceIndexes, tooLargeToSweep } from './replace.js';
import { detailsShape, NO_DETAILS, type RepairDetails, report, unneeded } from './result.js';
import { isHalted, watchStoring } from './storing.js';
import { findUnsaved, hasNews, recoverTurns, reportRecovery, turnsRemedy } from './turns.js';
import { tellCjkDamage, tellCounts, tellDamage, tellStoreDamage, tellStoring, tellUnrecognised } from './wording.js';

/** What is written down, for whoever comes after a kill. */
const progressShape = z.object({
  details: detailsShape,
  /** Set once the new index is committed. */
  result: z
    .looseObject({ outcome: z.enum(['done', 'failed']), title: z.string(), lines: z.array(z.string()) })
    .optional(),
  /** The commit may not have reached the disk yet, so `result` holds only until the machine restarts. */
  boot: z.string().optional(),
});

/** Damage that a deep check has found, and the copy that it was found in. */
interface Confirmed extends DeepOptions {
  health: StoreHealth;
  counts: Record<string, number>;
  hints: RebuildHints;
  details: RepairDetails;
}

/** A draft holds a copy of the text, and while it merges, its index twice. */
const DRAFT_SHARE = 1.5;

const RESTART_PLAN = ['Restart the gateway, which has stopped writing for good', ...turnsRemedy.plan];

const STOP_STEPS = {
  always: 'Let running turns finish and stop the gateway, if it is running',
  auto: 'Stop the gateway if that cuts nothing short, or if Hermes has stopped writing for good',
  never: 'Leave the gateway running',
};

export function repairRemedy({ repair }: IndexSettings): OfferedRemedy<IndexSettings> {
  return {
    action: 'repair',
    target: 'state.db',
    budget: { max: repair.max_per_day, windowMs: DAY },
    plan: [
      'Confirm the damage on a copy of state.db, and keep the copy as a backup',
      'Build the new index beside the store',
      STOP_STEPS[repair.stop_gateway],
      'Swap the new index in, in one transaction, proving it with a real write and unchanged messages',
      'Have Hermes store the turns that it could not',
      ...(repair.stop_gateway === 'never' ? [] : ['Start the gateway again if it was stopped']),
    ],
    async apply(context) {
      const attempt = (): Promise<ActionResult> =>
        withWorkFolder(context.stateDir, (dir) =>
          withIndexWorker(context, (worker) => repairStore(context, worker, dir)),
        );
      const first = await attempt();
      // Hermes switches both indexes off when it meets damage in one, which may happen during our build.
      return first.reason === 'store-changed' ? attempt() : first;
    },
  };
}

/** The swap is one transaction, so a killed repair has either happened or not. The next look starts it again. */
export async function recover(context: Acting, intent: Intent): Promise<ActionResult> {
  if (intent.action === turnsRemedy.action) return reportRecovery(await recoverTurns(context));
  const { details, result, boot = bootId() } = intent.read(progressShape);
  const path = stateDbPath(context.profile);
  remember(context, undefined);
  if (stampStore(`${path}-journal`)) await withIndexWorker(context, ({ swap }) => swap.playBackJournal(path));
  const lines = ['The repair was cut short. It leaves the old index or the new one, and never changes messages.'];
  if (result && boot === bootId()) return result;
  return { outcome: 'failed', reason: 'interrupted', title: 'repair interrupted', lines, details };
}

async function repairStore(context: Acting, worker: IndexWorker, dir: string): Promise<ActionResult> {
  const { profile, signal } = context;
  const path = stateDbPath(profile);
  const stamp = stampStore(path);
  if (!stamp) return unneeded(0);
  const options = { worker, snapshot: join(dir, 'snapshot.db'), verified: join(dir, 'verified.json') };
  // On a copy, since a dry run comes this way too.
  unlessMissing(() => copyFileSync(verifiedFile(context), options.verified));
  const [hints] = await bothOf(findRebuildHints(profile, path, signal), worker.swap.prepare(dir));
  const checks = recall(context, stamp);
  const isUrgent = currentHealth(checks)?.damage.some(({ failsWrites }) => failsWrites);
  const health = await checkDeeply(context, checks, { ...options, isUrgent }).catch(refuseIfBusy);
  remember(context, checks);
  const counts = health.storeDamage ? {} : await worker.tables.countTables(options.snapshot);
  const details: RepairDetails = { ...NO_DETAILS, messagesBefore: health.storeDamage ? null : (counts.messages ?? 0) };
  const confirmed = { ...options, health, counts, hints, details };
  try {
    refuseIfUnmendable(context, health);
    return await (isSound(health) ? resumeWrites(context, confirmed) : mend(context, confirmed));
  } catch (error) {
    signal.throwIfAborted();
    return failedRepair(context, confirmed, error);
  }
}

/** Whoever reads that a repair came to nothing asks first whether the messages are there, and are being stored. */
async function failedRepair(context: Acting, confirmed: Confirmed, error: unknown): Promise<ActionResult> {
  const { worker, health, details } = confirmed;
  const before = details.messagesBefore;
  const counts =
    before === null ? undefined : await worker.tables.countTables(stateDbPath(context.profile)).catch(() => {});
  const after = counts?.messages ?? null;
  const failures = failedWrites(context);
  const writesFail = health.damage.some(({ failsWrites }) => failsWrites) || (await isHalted(context, failures));
  const result = resultOfError('repair', error);
  const lines = [
    ...health.damage.map(tellDamage),
    ...result.lines,
    ...(before === null || after === null ? [] : [tellCounts(before, after)]),
    tellStoring(writesFail || health.cjkDamage !== undefined, failures),
  ];
  const isFinal = ['store-damaged', 'index-unrecognised', 'cjk-index-damaged'].includes(result.reason ?? '');
  return { ...result, lines, details: { ...details, messagesAfter: after }, isFinal };
}

/** The file is sound. The gateway may still refuse to write to it, and turns may still be outside it. */
async function resumeWrites(context: Acting, confirmed: Confirmed): Promise<ActionResult> {
  const { counts, details } = confirmed;
  const messages = counts.messages ?? 0;
  if (!(await isHalted(context, failedWrites(context)))) {
    const unsaved = await findUnsaved(context);
    if (!unsaved.some(hasNews)) return unneeded(messages);
    context.refuseIfHeldBack();
    context.begin({ details }, turnsRemedy.plan);
    const recovered = reportRecovery(await recoverTurns(context));
    if (recovered.outcome === 'unneeded') return unneeded(messages);
    return { ...recovered, details: { ...unneeded(messages).details, ...recovered.details } };
  }
  if (context.settings.repair.stop_gateway === 'never') {
    const message = 'The gateway refuses every write until it is restarted, and repair.stop_gateway is never.';
    throw new Refusal('must-stop', message, `Run ${hermesCommand(context.profile, 'gateway restart')}.`);
  }
  await preflight(context, []);
  context.begin({ details }, RESTART_PLAN);
  const unchanged = { messagesBefore: messages, messagesAfter: messages, lockedMs: 0 };
  return conclude(context, confirmed, await fittingTheMoment(context, [], async () => unchanged));
}

/** Gives the refusals of a pause and of a stop before anything has begun. */
async function preflight(context: Acting, damage: Damage[]): Promise<Approach> {
  context.refuseIfHeldBack();
  const approach = await chooseApproach(context, damage);
  if (approach.keepsRunning) return approach;
  await context.refuseUnlessStoppable();
  await refuseOtherHolders(context);
  return approach;
}

async function mend(context: Acting, confirmed: Confirmed): Promise<ActionResult> {
  const { profile, stateDir } = context;
  const { worker, snapshot, health, counts, hints, details } = confirmed;
  const { damage, unswept } = health;
  const { size } = statSync(snapshot);
  requireDiskSpace('The repair', size, stateDir, profile.dir);
  requireDiskSpace('The new index', DRAFT_SHARE * size, stateDir);
  refuseIfStoreLocked(stateDbPath(profile));
  await worker.build.refuseUnbuildable(snapshot, damage);
  const { writesFail, keepsRunning } = await preflight(context, damage);
  if (damage.length === 0 && !maySweep(context, !keepsRunning)) throw tooLargeToSweep();
  const steps = repairRemedy(context.settings).plan.map((step, at) => `${at + 1}. ${step}.`);
  context.begin({ details }, [...damage.map(tellDamage), ...steps]);
  renameSync(confirmed.verified, verifiedFile(context));

  context.progress('Backing up, and building the new index');
  const draft = join(dirname(snapshot), 'draft.db');
  const subject = { profile: profile.name, database: STATE, source: stateDbPath(profile), kind: 'repair' } as const;
  const backingUp = createBackup(stateDir, subject, async (file) => {
    linkSync(snapshot, file);
    return { damaged: 'index', problem: damage.map(tellDamage).join(' '), counts };
  }).then(({ file }) => {
    details.backup = file;
    pruneBackups(stateDir, FIXED_LIMITS);
  });
  const building = workOnSnapshot(context, { ...confirmed, isUrgent: writesFail }, ({ build }) =>
    build.buildDrafts(snapshot, draft, damage, hints),
  );
  const [, built] = await bothOf(backingUp, building);
  context.begin({ details });

  const replaced = await replaceIndexes(context, { worker, draft, built, damage, unswept }, (committed) =>
    context.begin({ details, result: report(context, health, details.backup, committed), boot: bootId() }),
  );
  return conclude(context, confirmed, replaced);
}

async function conclude(context: Acting, { health, details }: Confirmed, replaced: Replaced): Promise<ActionResult> {
  const storing = await watchStoring(context, replaced.writtenAt, replaced.approach.isHalted);
  remember(context, undefined);
  return report(context, health, details.backup, replaced, storing);
}

function refuseIfUnmendable({ profile }: Acting, health: StoreHealth): void {
  if (health.storeDamage) {
    const { message, hint } = tellStoreDamage(health.storeDamage, profile);
    throw new Refusal('store-damaged', message, hint);
  }
  if (!isSound(health)) return;
  const cjk = health.cjkDamage && tellCjkDamage(health.cjkDamage);
  if (cjk) throw new Refusal('cjk-index-damaged', cjk.message, cjk.hint);
  const [unknown] = health.unrecognised;
  if (unknown) throw new Refusal('index-unrecognised', tellUnrecognised(unknown));
}

/** Waits for both even if one fails, so that nothing still works in a folder that is being removed. */
async function bothOf<A, B>(one: Promise<A>, other: Promise<B>): Promise<[A, B]> {
  await Promise.allSettled([one, other]);
  return [await one, await other];
}
