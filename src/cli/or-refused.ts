import { KnownError, UsageError } from '../system/errors.js';
import type { Performed } from './perform.js';

/** Turns what stops one profile into its result, so that the others still get their turn. */
export async function orRefused(
  about: Pick<Performed, 'profile' | 'action' | 'target'>,
  work: () => Promise<Performed>,
): Promise<Performed> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof KnownError) || error instanceof UsageError || error.reason === 'interrupted') throw error;
    const { reason, message, hint } = error;
    const title = `${about.action} refused`;
    return { ...about, outcome: 'refused', reason, title, lines: [message], hint, gatewayDownMs: 0, incident: null };
  }
}
