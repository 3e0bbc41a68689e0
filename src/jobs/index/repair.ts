import { linkSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { STATE } from '../../hermes/backup/databases.js';
import { stateDbPath } from '../../hermes/home.js';
import { refuseIfStoreLocked } from '../../hermes/store/lock-files.js';
import { type EngineHints, findEngineHints } from '../../hermes/store/search/engine.js';
import type { Verdict } from '../../hermes/store/search/verdict.js';
import { stampStore } from '../../hermes/store/stamp.js';
import { DAY } from '../../system/duration.js';
import { Refusal } from '../../system/errors.js';
import { requireRoom } from '../../system/room.js';
import { createBackup, withWorkFolder } from '../backup/store.js';
import type { ActionContext, ActionResult, Intent, Remedy } from '../remedy.js';
import { noteSoFar } from '../so-far.js';
import { checkDeeply, type DeepOptions, refuseIfBusy, workOnSnapshot } from './deep.js';
import { type Engine, withEngine } from './engine.js';
import { chooseApproach, refuseOtherHolders } from './gateway.js';
import type { IndexSettings } from './job.js';
import {
  currentVerdict,
  type IndexContext,
  isSound,
  type Knowledge,
  recall,
  remember,
  resetFailedWrites,
} from './knowledge.js';
import { replaceIndexes } from './replace.js';
import { NO_DETAILS, type RepairDetails, report, unneeded } from './result.js';
import { tellCounts, tellDamage, tellStoreDamage, tellUnrecognised } from './wording.js';

type RepairContext = ActionContext<IndexSettings>;

/** What is written down, for whoever comes after a kill. */
interface Progress {
  details: RepairDetails;
  /** Set once the new index is committed. */
  result?: ActionResult;
}

/** Damage that a deep check has found, and the copy that it was found in. */
interface Confirmed extends DeepOptions {
  verdict: Verdict;
  counts: Record<string, number>;
  hints: EngineHints;
  details: RepairDetails;
}

/** A draft holds a copy of the text, and while it merges, its index twice. */
const DRAFT_SHARE = 1.5;

const STOP_STEPS = {
  always: 'Let running turns finish and stop the gateway, if it is running',
  auto: 'Let running turns finish and stop the gateway, unless that would lose turns that Hermes failed to store',
  never: 'Leave the gateway running',
};

export function repairRemedy({ repair }: IndexSettings): Remedy<IndexSettings> {
  return {
    action: 'repair',
    target: 'state.db',
    budget: { max: repair.max_per_day, windowMs: DAY },
    plan: [
      'Confirm the damage on a copy of state.db, and keep the copy as a backup',
      'Build the new index beside the store',
      STOP_STEPS[repair.stop_gateway],
      'Swap the new index in, in one transaction, proving it with a real write and unchanged messages',
      ...(repair.stop_gateway === 'never' ? [] : ['Start the gateway again if it was stopped, and see it storing']),
    ],
    apply: (context) =>
      withWorkFolder(context.stateDir, (dir) => withEngine(context, (engine) => repairStore(context, engine, dir))),
  };
}

/** The swap is one transaction, so a killed repair has either happened or not. The next look starts it again. */
export async function recover(context: RepairContext, { data }: Intent): Promise<ActionResult> {
  const { details, result } = data as Progress;
  const path = stateDbPath(context.profile);
  remember(context, undefined);
  if (stampStore(`${path}-journal`)) await withEngine(context, ({ swap }) => swap.playBackJournal(path));
  const lines = ['The repair was cut short. It leaves the old index or the new one, and never changes messages.'];
  return result ?? { outcome: 'failed', reason: 'interrupted', title: 'repair interrupted', lines, details };
}

async function repairStore(context: RepairContext, engine: Engine, dir: string): Promise<ActionResult> {
  const { profile, signal } = context;
  const path = stateDbPath(profile);
  const stamp = stampStore(path);
  if (!stamp) return unneeded(0);
  const snapshot = join(dir, 'snapshot.db');
  const [hints] = await bothOf(findEngineHints(profile, path, signal), engine.swap.prepare(dir));
  const verdict = await confirm(context, recall(context, stamp), { engine, snapshot });
  const counts = await engine.tables.countTables(snapshot);
  if (isSound(verdict)) return unneeded(counts.messages ?? 0);

  const details: RepairDetails = { ...NO_DETAILS, messagesBefore: counts.messages ?? 0 };
  try {
    return await mend(context, { engine, snapshot, verdict, counts, hints, details });
  } catch (error) {
    // Whoever reads that a repair came to nothing asks first whether the messages are still there.
    const { messages: after } = await engine.tables.countTables(path).catch(() => ({ messages: undefined }));
    const lines = after === undefined ? [] : [tellCounts(counts.messages ?? 0, after)];
    noteSoFar(error, { lines, details: { ...details, messagesAfter: after ?? null } });
    throw error;
  }
}

async function mend(
  context: RepairContext,
  { engine, snapshot, verdict, counts, hints, details }: Confirmed,
): Promise<ActionResult> {
  const { profile, stateDir } = context;
  const { damage, unswept } = verdict;
  const { size } = statSync(snapshot);
  requireRoom('The repair', size, stateDir, profile.dir);
  requireRoom('The new index', DRAFT_SHARE * size, stateDir);
  refuseIfStoreLocked(stateDbPath(profile));
  const { writesFail, keepsRunning } = chooseApproach(context, damage);
  if (!keepsRunning) {
    await context.refuseUnlessStoppable();
    await refuseOtherHolders(context);
  }
  context.begin({ details } satisfies Progress);

  context.progress('Backing up, and building the new index');
  const draft = join(dirname(snapshot), 'draft.db');
  const [backup, built] = await bothOf(
    fileBackup(context, snapshot, verdict, counts).then((file) => {
      details.backup = file;
      return file;
    }),
    workOnSnapshot(context, { engine, snapshot, isUrgent: writesFail }, ({ build }) =>
      build.buildDrafts(snapshot, draft, damage, hints),
    ),
  );
  context.begin({ details } satisfies Progress);

  const replaced = await replaceIndexes(context, { engine, draft, built, damage, unswept }, (committed) =>
    context.begin({ details, result: report(context, verdict, backup, committed) } satisfies Progress),
  );
  const result = report(context, verdict, backup, replaced);
  remember(context, undefined);
  resetFailedWrites(context);
  return result;
}

async function confirm(context: IndexContext, knowledge: Knowledge, options: DeepOptions): Promise<Verdict> {
  const isUrgent = currentVerdict(knowledge)?.damage.some(({ failsWrites }) => failsWrites);
  const verdict = await checkDeeply(context, knowledge, { ...options, isUrgent }).catch(refuseIfBusy);
  remember(context, knowledge);
  if (verdict.storeDamage) {
    const { message, hint } = tellStoreDamage(verdict.storeDamage, context.profile);
    throw new Refusal('store-damaged', message, hint);
  }
  const [unknown] = verdict.unrecognised;
  if (unknown && isSound(verdict)) throw new Refusal('index-unrecognised', tellUnrecognised(unknown));
  return verdict;
}

async function fileBackup(
  context: IndexContext,
  snapshot: string,
  { damage }: Verdict,
  counts: Record<string, number>,
): Promise<string> {
  const { stateDir, profile } = context;
  const subject = { profile: profile.name, database: STATE, source: stateDbPath(profile), kind: 'repair' } as const;
  const backup = await createBackup(stateDir, subject, async (file) => {
    linkSync(snapshot, file);
    return { damaged: 'index', problem: damage.map(tellDamage).join(' '), counts };
  });
  return backup.file;
}

/** Waits for both even if one fails, so that nothing still works in a folder that is being removed. */
async function bothOf<A, B>(one: Promise<A>, other: Promise<B>): Promise<[A, B]> {
  await Promise.allSettled([one, other]);
  return [await one, await other];
}
