import { linkSync } from 'node:fs';
import { join } from 'node:path';
import { stateDbPath } from '../../hermes/home.js';
import { refuseIfStoreLocked } from '../../hermes/store/lock-files.js';
import type { BuiltIndex } from '../../hermes/store/search/build.js';
import { findEngineHints } from '../../hermes/store/search/engine.js';
import type { Verdict } from '../../hermes/store/search/verdict.js';
import { type StoreStamp, stampStore } from '../../hermes/store/stamp.js';
import { DAY } from '../../system/duration.js';
import { Refusal } from '../../system/errors.js';
import { formatCount } from '../../system/text.js';
import { createBackup, withWorkFolder } from '../backup/store.js';
import type { ActionContext, ActionResult, Intent, Remedy } from '../remedy.js';
import { checkDeeply, HEAVY_BYTES, refuseIfBusy } from './deep.js';
import { withEngine } from './engine.js';
import { keepsGatewayRunning, refuseOtherHolders } from './gateway.js';
import type { IndexSettings } from './job.js';
import { failedWrites, type IndexContext, isSound, recall, remember, resetFailedWrites } from './knowledge.js';
import { type Replaced, replaceIndexes } from './replace.js';
import { requireRoom } from './room.js';
import { tellDamage, tellFailedWrites, tellStoreDamage, tellUnrecognised } from './wording.js';

export type RepairContext = ActionContext<IndexSettings>;

/** The fields of `repair --json`. */
export type RepairDetails = {
  messagesBefore: number | null;
  messagesAfter: number | null;
  backup: string | null;
  storeLockedMs: number;
};

/** What is written down, for whoever comes after a kill. */
interface Progress {
  details: RepairDetails;
  /** Set once the new index is committed. */
  result?: ActionResult;
}

export const NO_DETAILS: RepairDetails = {
  messagesBefore: null,
  messagesAfter: null,
  backup: null,
  storeLockedMs: 0,
};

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
    apply: (context) => withWorkFolder(context.stateDir, (dir) => repairStore(context, dir)),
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

async function repairStore(context: RepairContext, dir: string): Promise<ActionResult> {
  const path = stateDbPath(context.profile);
  const stamp = stampStore(path);
  const snapshot = join(dir, 'snapshot.db');
  if (!stamp) return unneeded(0);
  const verdict = await confirm(context, stamp, snapshot);
  const counts = await withEngine(context, ({ tables }) => tables.countTables(snapshot));
  if (isSound(verdict)) return unneeded(counts.messages ?? 0);

  const writesFail = verdict.damage.some(({ failsWrites }) => failsWrites) || failedWrites(context).count > 0;
  requireRoom('The repair', stamp.bytes, context.stateDir, context.profile.dir);
  refuseIfStoreLocked(path);
  if (!keepsGatewayRunning(context, writesFail, failedWrites(context))) await refuseOtherHolders(context);
  let details: RepairDetails = { ...NO_DETAILS, messagesBefore: counts.messages ?? 0 };
  context.begin({ details } satisfies Progress);

  context.progress('Backing up, and building the new index');
  const draft = join(dir, 'draft.db');
  const [backup, built] = await bothOf(
    fileBackup(context, snapshot, verdict, counts),
    build(context, snapshot, draft, verdict, stamp.bytes > HEAVY_BYTES && !writesFail),
  );
  details = { ...details, backup };
  context.begin({ details } satisfies Progress);

  const replaced = await replaceIndexes(context, { draft, built, writesFail, unswept: verdict.unswept }, (committed) =>
    context.begin({ details, result: report(context, verdict, backup, committed) } satisfies Progress),
  );
  const result = report(context, verdict, backup, replaced);
  remember(context, undefined);
  resetFailedWrites(context);
  return result;
}

async function confirm(context: IndexContext, stamp: StoreStamp, snapshot: string): Promise<Verdict> {
  const knowledge = recall(context, stamp);
  const isUrgent = knowledge.probe?.verdict?.damage.some(({ failsWrites }) => failsWrites);
  const verdict = await checkDeeply(context, knowledge, snapshot, isUrgent).catch(refuseIfBusy);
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
  const subject = { profile: profile.name, database: 'state', source: stateDbPath(profile), kind: 'repair' } as const;
  const backup = await createBackup(stateDir, subject, async (file) => {
    linkSync(snapshot, file);
    return { damaged: 'index', problem: damage.map(tellDamage).join(' '), counts };
  });
  return backup.file;
}

async function build(
  context: IndexContext,
  snapshot: string,
  draft: string,
  { damage }: Verdict,
  background: boolean,
): Promise<BuiltIndex[]> {
  const { profile, signal } = context;
  const hints = await findEngineHints(profile, stateDbPath(profile), signal);
  return withEngine({ signal, background }, (engine) => engine.build.buildDrafts(snapshot, draft, damage, hints));
}

/** Waits for both even if one fails, so that nothing still works in a folder that is being removed. */
async function bothOf<A, B>(one: Promise<A>, other: Promise<B>): Promise<[A, B]> {
  await Promise.allSettled([one, other]);
  return [await one, await other];
}

function unneeded(messages: number): ActionResult {
  const details: RepairDetails = { ...NO_DETAILS, messagesBefore: messages, messagesAfter: messages };
  return {
    outcome: 'unneeded',
    title: 'search index healthy',
    lines: ['A deep check found nothing to repair.'],
    details,
  };
}

function report(context: IndexContext, { damage }: Verdict, backup: string, replaced: Replaced): ActionResult {
  const { messagesBefore, messagesAfter, lockedMs, keptRunning } = replaced;
  const details: RepairDetails = {
    messagesBefore,
    messagesAfter,
    backup,
    storeLockedMs: Math.round(lockedMs),
  };
  const lines = [
    damage.length > 0
      ? `Found: ${damage.map(tellDamage).join(' ')}`
      : 'The unused pages of an old index were swept out.',
    `Messages: ${formatCount(messagesBefore)} before, ${formatCount(messagesAfter)} after.`,
    ...tellFailedWrites(failedWrites(context)),
    ...(keptRunning ? ['The gateway was left running, so its chats keep their context.'] : []),
  ];
  return { outcome: 'done', title: 'search index repaired', lines, details };
}
