import { stateDbPath } from '../../hermes/home.js';
import { classifyError } from '../../hermes/store/result-codes.js';
import { damagedStore, type Verdict } from '../../hermes/store/search/verdict.js';
import { stampStore } from '../../hermes/store/stamp.js';
import { messageOf, Refusal } from '../../system/errors.js';
import { MIB } from '../../system/files.js';
import { withEngine } from './engine.js';
import { type IndexContext, type Knowledge, verifiedFile } from './knowledge.js';
import { requireRoom } from './room.js';

/** Below this, the work is over too soon to be worth a second process at low priority. */
export const HEAVY_BYTES = 64 * MIB;

/** Copies the store to `snapshot`, judges the copy, and notes the verdict in `knowledge`. */
export async function checkDeeply(
  context: IndexContext,
  knowledge: Knowledge,
  snapshot: string,
  isUrgent = false,
): Promise<Verdict> {
  const { signal, stateDir, profile, progress } = context;
  const path = stateDbPath(profile);
  const { content: stamp = '', bytes = 0 } = stampStore(path) ?? {};
  const startedAt = Date.now();
  const verified = verifiedFile(context);
  requireRoom('A copy of state.db', bytes, stateDir);

  const isHeavy = bytes > HEAVY_BYTES && !isUrgent;
  progress('Copying state.db');
  let schemaVersion: number | undefined;
  const verdict = await withEngine({ signal }, async (engine) => {
    schemaVersion = await engine.live.readSchemaVersion(path);
    await engine.snapshot.takeSnapshot(path, snapshot);
    progress('Checking the copy');
    if (!isHeavy) return engine.deep.checkSnapshot(snapshot, verified);
    return withEngine({ signal, background: true }, ({ deep }) => deep.checkSnapshot(snapshot, verified));
  }).catch(verdictOfError);

  Object.assign(knowledge, {
    probe: { stamp },
    examination: { stamp, verdict, schemaVersion },
    deepAt: startedAt,
    deepObstacle: undefined,
  } satisfies Partial<Knowledge>);
  return verdict;
}

/** A file so damaged that SQLite will not even start on it. Any other error is thrown again. */
export function verdictOfError(error: unknown): Verdict {
  if (classifyError(error) === 'damaged') return damagedStore(messageOf(error));
  throw error;
}

/** A lock is no failure of ours, and nothing has been changed. Any other error is thrown again. */
export function refuseIfBusy(error: unknown): never {
  if (classifyError(error) !== 'busy') throw error;
  throw new Refusal('store-busy', `state.db is busy: ${messageOf(error)}.`, 'Try again when it is free.');
}
