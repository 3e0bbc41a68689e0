import { join } from 'node:path';
import * as z from 'zod';
import { listBackups } from '../../backups/catalog.js';
import { withWorkFolder } from '../../backups/store.js';
import { stateDbPath } from '../../hermes/home.js';
import type { Signs } from '../../hermes/search-index/check/live-check.js';
import type { StoreHealth } from '../../hermes/search-index/health.js';
import { type FailedWrites, healthShape } from '../../hermes/shapes.js';
import { type StoreStamp, stampStore } from '../../hermes/store/stamp.js';
import { HOUR, MINUTE, SECOND } from '../../system/duration.js';
import { MIB } from '../../system/files.js';
import { deadline } from '../../system/wait.js';
import {
  type CheckState,
  currentHealth,
  failedWrites,
  type IndexContext,
  type IndexObservation,
  isSound,
  noteDeepCheck,
  recall,
  remember,
  resetFailedWrites,
  setAsideFile,
  verifiedFile,
} from './check-state.js';
import { checkDeeply, healthOfError, type IndexWorker, withIndexReader, withIndexWorker } from './deep.js';
import { describe, NO_INDEX, obstacleOf } from './findings.js';

export { recover } from './repair.js';

const LIVE_DEADLINE_MS = 3 * MINUTE;
const SAME_NIGHT_MS = 6 * HOUR;
/** Between the deep checks that failed writes set off. On a store that is not small, each writes a copy of it. */
const ALARM_PAUSE_MS = { small: 10 * MINUTE, large: 6 * HOUR };
/** Such a store is checked deeply at every routine look, in memory. */
const SMALL_BYTES = 16 * MIB;
/** Up to this size, the first check of a store is a deep one. */
const DEEP_AT_FIRST_BYTES = 128 * MIB;

/** After this many probes with nothing new, the next waits, unless Hermes has failed to store a message. */
const BUSY_STREAK = 3;
const BUSY_PROBE_MS = 30 * SECOND;

/** By store: the last probe, if it found nothing new. That is not worth a write to the ledger. */
const idleProbes = new Map<string, { stamp: string; at: number; streak: number }>();

export async function look(context: IndexContext): Promise<IndexObservation[]> {
  const stamp = stampStore(stateDbPath(context.profile));
  if (!stamp) return [NO_INDEX];
  const checks = recall(context, stamp);
  const failures = failedWrites(context);

  if (context.pass === 'quick') await quick(context, checks, stamp, failures);
  else if (wantsDeepCheck(context, checks)) await goDeep(context, checks);
  else await routine(context, checks, stamp);

  await followOwnRebuild(context, checks);

  // Damage deep in a segment fails only the writes that set off a merge, and the probe does not reach it.
  const pauseMs = ALARM_PAUSE_MS[isSmall(stamp) ? 'small' : 'large'];
  if (isUnexplained(failures, checks) && Math.abs(Date.now() - (checks.alarmedAt ?? 0)) > pauseMs) {
    checks.alarmedAt = Date.now();
    await goDeep(context, checks);
  }
  if (looksSound(checks) && !isUnexplained(failures, checks)) resetFailedWrites(context);
  remember(context, checks);
  if (context.pass !== 'quick') setAsideFile(context, `${verifiedFile(context)}.unreadable`);
  return describe(context, checks, failures);
}

/** Each nightly backup is a deep check too. If it bears out what we know, the night needs no second. */
function wantsDeepCheck({ pass, isScheduled, stateDir, profile, memory }: IndexContext, checks: CheckState): boolean {
  const latest = listBackups(stateDir).find(
    ({ source, kind }) => source === stateDbPath(profile) && kind === 'nightly',
  );
  const madeAt = Date.parse(latest?.createdAt ?? '');
  if (!latest || !isScheduled || Math.abs(Date.now() - madeAt) > SAME_NIGHT_MS || madeAt < (checks.deepAt ?? 0))
    return pass === 'deep';
  if (Boolean(latest.damaged) !== isKnownDamaged(checks)) return true;
  if (pass !== 'deep' || memory.get('backup-relied-on', z.string()) === latest.id) return pass === 'deep';
  memory.set('backup-relied-on', latest.id);
  return false;
}

/** On a small store, new damage is looked at closely at once, so that the first alert is the right one. */
async function quick(
  context: IndexContext,
  checks: CheckState,
  store: StoreStamp,
  failures: FailedWrites,
): Promise<void> {
  const { at = 0, streak = 0 } = idleProbes.get(checks.file) ?? {};
  if (streak >= BUSY_STREAK && failures.count === 0 && performance.now() - at < BUSY_PROBE_MS) return;
  const isDamaged = (): boolean => Boolean(currentHealth(checks)?.damage.length);
  const wasDamaged = isDamaged() || Boolean(checks.examination?.health.storeDamage);
  await probe(context, checks, store);
  if (!wasDamaged && isDamaged() && isSmall(store)) await goDeep(context, checks);
}

/** Hermes switches a damaged index off, and rebuilds it later. What it has built is checked before that is told. */
async function followOwnRebuild(context: IndexContext, checks: CheckState): Promise<void> {
  const latest = checks.probe?.health ?? currentHealth(checks);
  if (latest?.damage.some(({ kind }) => kind === 'stale')) checks.staleSince ??= Date.now();
  else if (checks.staleSince !== undefined) {
    checks.staleSince = undefined;
    await goDeep(context, checks);
    if (looksSound(checks) && !checks.deepObstacle) checks.rebuiltAt = Date.now();
  }
}

async function probe(context: IndexContext, checks: CheckState, { content: stamp }: StoreStamp): Promise<void> {
  const [last, idle] = [checks.probe, idleProbes.get(checks.file)];
  const isUnchanged = last && [last.stamp, idle?.stamp].includes(stamp);
  if (isUnchanged && last.obstacle?.reason !== 'store-busy') return;
  idleProbes.delete(checks.file);
  await readLive(context, checks, stamp, async ({ live }) => {
    const health = await live.probeStore(stateDbPath(context.profile));
    const known = last && !last.obstacle && (last.health ?? checks.examination?.health);
    if (known && isSameHealth(known, health))
      idleProbes.set(checks.file, { stamp, at: performance.now(), streak: (idle?.streak ?? 0) + 1 });
    else checks.probe = { stamp, health };
  });
}

async function routine(context: IndexContext, checks: CheckState, store: StoreStamp): Promise<void> {
  const { examination: last, deepObstacle } = checks;
  const { content: stamp } = store;
  const isUnchanged = last?.stamp === stamp;
  if (isUnchanged && last.roundFrom === undefined && !deepObstacle && !checks.probe?.obstacle) return;

  const wasDamaged = isKnownDamaged(checks);
  const isFirst = !last && store.bytes <= DEEP_AT_FIRST_BYTES;
  if (deepObstacle || isFirst || isSmall(store) || (wasDamaged && (await mayBeMended(context, checks)))) {
    await goDeep(context, checks);
    const obstacle = checks.deepObstacle;
    if (!obstacle) return;
    // A deep check that was merely convenient is not owed.
    checks.deepObstacle = deepObstacle && obstacle;
  }
  if (wasDamaged) return probe(context, checks, store);

  const roundFrom = (isUnchanged && last.roundFrom) || Date.now();
  let isSuspicious = false;
  await readLive(context, checks, stamp, async ({ live }) => {
    const [path, budget] = [stateDbPath(context.profile), context.settings.scrub_mib * MIB];
    const { health, suspicious, readSince } = await live.scrubStore(path, verifiedFile(context), budget);
    checks.probe = { stamp };
    checks.examination = { stamp, health, roundFrom: readSince < roundFrom ? roundFrom : undefined };
    isSuspicious = suspicious;
  });
  if (isSuspicious) await goDeep(context, checks);
}

function isSmall({ bytes }: StoreStamp): boolean {
  return bytes <= SMALL_BYTES;
}

function isKnownDamaged({ examination }: CheckState): boolean {
  return examination !== undefined && !isSound(examination.health);
}

function isSameHealth(one: StoreHealth, other: StoreHealth): boolean {
  return JSON.stringify(healthShape.parse(one)) === JSON.stringify(healthShape.parse(other));
}

/** Only a deep check can clear damage. The daemon writes no further copy to such a disk without a sign of a change. */
async function mayBeMended(context: IndexContext, { examination }: CheckState): Promise<boolean> {
  if (!context.isScheduled) return true;
  const earlier = examination?.signs;
  const read = ({ live }: IndexWorker): Promise<Signs> => live.readSigns(stateDbPath(context.profile), earlier);
  const signs = await withIndexReader(context, read).catch(() => earlier);
  return signs?.digest !== earlier?.digest;
}

async function readLive(
  context: IndexContext,
  checks: CheckState,
  stamp: string,
  read: (worker: IndexWorker) => Promise<void>,
): Promise<void> {
  const { signal, release } = deadline(LIVE_DEADLINE_MS, context.signal);
  try {
    await withIndexReader({ signal }, read).catch((error) => {
      checks.probe = { stamp, health: healthOfError(error) };
    });
  } catch (error) {
    context.signal.throwIfAborted();
    const cause = signal.aborted ? new Error('reading it took too long') : error;
    checks.probe = { stamp, health: checks.probe?.health, obstacle: obstacleOf(cause) };
  } finally {
    release();
  }
}

async function goDeep(context: IndexContext, checks: CheckState): Promise<void> {
  try {
    const verified = verifiedFile(context);
    if (await isSettledInMemory(context, checks)) return;
    await withWorkFolder(context.stateDir, (dir) =>
      withIndexWorker(context, (worker) =>
        checkDeeply(context, checks, { worker, snapshot: join(dir, 'snapshot.db'), verified }),
      ),
    );
  } catch (error) {
    context.signal.throwIfAborted();
    checks.deepObstacle = obstacleOf(error);
  }
}

/** New damage is left to a check on the disk, which can hold the copy against the backups. */
async function isSettledInMemory(context: IndexContext, checks: CheckState): Promise<boolean> {
  const [path, startedAt] = [stateDbPath(context.profile), Date.now()];
  const store = stampStore(path);
  if (!store || !isSmall(store)) return false;
  const check = ({ deep }: IndexWorker): Promise<StoreHealth> => deep.checkInMemory(path, verifiedFile(context));
  const health = await withIndexReader(context, check).catch(() => context.signal.throwIfAborted());
  const { health: known, signs } = checks.examination ?? {};
  if (!health) return false;
  if (isSound(health)) {
    noteDeepCheck(checks, { stamp: store.content, health }, startedAt);
    return true;
  }
  if (!known) return false;
  // Only the backups showed a changed message to be damage of the store. Here it looks like the index's.
  if (!isSameHealth(known, health) && (!known.storeDamage || (await mayBeMended(context, checks)))) return false;
  noteDeepCheck(checks, { stamp: store.content, health: known, signs }, startedAt);
  return true;
}

function looksSound(checks: CheckState): boolean {
  const health = currentHealth(checks);
  return health !== undefined && isSound(health) && !health.cjkDamage && !checks.probe?.obstacle;
}

/** Hermes has lately failed to store a message, and no check since has found out why. */
function isUnexplained({ count, lastAt = 0 }: FailedWrites, checks: CheckState): boolean {
  const isRecent = Math.abs(Date.now() - lastAt) < HOUR;
  return count > 0 && isRecent && lastAt >= (checks.deepAt ?? 0) && looksSound(checks);
}
