import { stateDbPath } from '../../hermes/home.js';
import { holdingStoreLocks } from '../../hermes/store/lock-files.js';
import type { BuiltIndex } from '../../hermes/store/search/build.js';
import type { Written } from '../../hermes/store/search/swap.js';
import type { Damage } from '../../hermes/store/search/verdict.js';
import { stampStore } from '../../hermes/store/stamp.js';
import { Refusal } from '../../system/errors.js';
import { MIB } from '../../system/files.js';
import type { ActionContext } from '../remedy.js';
import { refuseIfBusy } from './deep.js';
import type { Engine } from './engine.js';
import { chooseApproach, refuseHolders, refuseOtherHolders } from './gateway.js';
import type { IndexSettings } from './job.js';

/** A sweep rewrites the whole file under the write lock. Up to this size Hermes's writes outwait it. */
const LIVE_SWEEP_BYTES = 256 * MIB;

interface Replacement {
  /** Already running, so that it need not start while the gateway is down. */
  engine: Engine;
  draft: string;
  built: BuiltIndex[];
  damage: Damage[];
  unswept: boolean;
}

export interface Replaced extends Written {
  keptRunning: boolean;
}

/** The only step that writes to the store. `onCommit` is called as soon as the new indexes are in. */
export async function replaceIndexes(
  context: ActionContext<IndexSettings>,
  { engine: { swap }, draft, built, damage, unswept }: Replacement,
  onCommit: (replaced: Replaced) => void,
): Promise<Replaced> {
  const path = stateDbPath(context.profile);
  // Chosen afresh, since a turn may have begun or failed during the build.
  const { writesFail, keepsRunning } = chooseApproach(context, damage);
  let keptRunning = keepsRunning;

  const write = (): Promise<Written> =>
    holdingStoreLocks(path, async () => {
      const maySweep = !keptRunning || (stampStore(path)?.bytes ?? 0) <= LIVE_SWEEP_BYTES;
      const sweeps = maySweep && (unswept || built.some(({ cutLoose }) => cutLoose));
      context.progress('Swapping the new index in');
      const swapped = built.length > 0 ? await swap.swapIn(path, draft, built).catch(refuseIfBusy) : undefined;
      if (swapped) {
        onCommit({ ...swapped, keptRunning });
        // The index is mended even if the sweep fails, and the next look finds that still to do.
        const swept = sweeps ? await swap.sweep(path).catch(() => undefined) : undefined;
        return { ...swapped, lockedMs: swapped.lockedMs + (swept?.lockedMs ?? 0) };
      }
      if (sweeps) return swap.sweep(path);
      const hint = 'Stop the gateway, then run `hermes-upkeep repair`.';
      throw new Refusal('must-stop', 'state.db is too large to sweep under a running gateway.', hint);
    });

  if (keptRunning) return { ...(await write()), keptRunning };
  await refuseOtherHolders(context);
  const work = (): Promise<Written> => (keptRunning ? write() : refuseHolders(context).then(write));
  // A turn can still begin until the gateway turns new ones away, so that is when the choice is final.
  const unless = (): boolean => {
    keptRunning = chooseApproach(context, damage).keepsRunning;
    return keptRunning;
  };
  const { value } = await context.whileStopped(work, { drain: !writesFail, unless });
  return { ...value, keptRunning };
}
