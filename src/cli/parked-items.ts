import { defaultProfile } from '../hermes/home.js';
import { retriesJob } from '../jobs/retries/job.js';
import { type ParkedItem, parkedItems } from '../jobs/retries/parked.js';
import { contextFor, withJobLock } from '../supervisor/look.js';
import type { Session } from './session.js';

/** What we have parked in the selected profiles, checked against Hermes's own files. */
export async function findParked(session: Session): Promise<ParkedItem[]> {
  const names = new Set(session.profiles().map(({ name }) => name));
  const home = defaultProfile(session.places.root);
  const context = contextFor(session, retriesJob, home);
  if (parkedItems(context.memory).length === 0) return [];
  const { stillParked, survey } = await import('../jobs/retries/survey.js');
  const parked = await withJobLock(session, retriesJob, home, async () => stillParked(context, await survey(context)));
  return parked.filter(({ profile }) => session.places.onlyProfile === undefined || names.has(profile));
}
