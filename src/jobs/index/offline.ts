import { rmSync } from 'node:fs';
import { dirname } from 'node:path';
import { stateDbPath } from '../../hermes/home.js';
import { findEngineHints } from '../../hermes/store/search/engine.js';
import type { Verdict } from '../../hermes/store/search/verdict.js';
import type { LookContext } from '../job.js';
import { withEngine } from './engine.js';

/**
 * Checks a private copy of a store and mends its indexes in place, unless it is damaged elsewhere. Gives what the check
 * found. Nothing else may have the file open.
 */
export async function mendCopy(
  { profile, signal }: Pick<LookContext, 'profile' | 'signal'>,
  file: string,
): Promise<Verdict> {
  const draft = `${file}.draft`;
  const hints = await findEngineHints(profile, stateDbPath(profile), signal);
  try {
    return await withEngine({ signal }, async ({ deep, build, swap }) => {
      await swap.prepare(dirname(file));
      const verdict = await deep.checkSnapshot(file);
      const built = verdict.damage.length > 0 ? await build.buildDrafts(file, draft, verdict.damage, hints) : [];
      if (built.length > 0) await swap.swapIn(file, draft, built);
      if (verdict.unswept || built.some(({ cutLoose }) => cutLoose)) await swap.sweep(file);
      return verdict;
    });
  } finally {
    rmSync(draft, { force: true });
  }
}
