import type { Profile } from '../../hermes/home.js';
import type { LookContext } from '../job.js';

/** What is wrong with the profile's context window, and the fix, for an alert about compaction or overflow. */
export async function windowCause(
  _context: Pick<LookContext, 'signal' | 'stateDir'>,
  _profile: Profile,
): Promise<string | undefined> {
  return undefined;
}
