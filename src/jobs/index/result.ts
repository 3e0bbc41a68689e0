import type { Verdict } from '../../hermes/store/search/verdict.js';
import type { ActionResult } from '../remedy.js';
import { failedWrites, type IndexContext } from './knowledge.js';
import type { Replaced } from './replace.js';
import { tellCounts, tellDamage, tellFailedWrites } from './wording.js';

/** The fields of `repair --json`. */
export type RepairDetails = {
  messagesBefore: number | null;
  messagesAfter: number | null;
  backup: string | null;
  storeLockedMs: number;
};

export const NO_DETAILS: RepairDetails = {
  messagesBefore: null,
  messagesAfter: null,
  backup: null,
  storeLockedMs: 0,
};

export function report(context: IndexContext, { damage }: Verdict, backup: string, replaced: Replaced): ActionResult {
  const { messagesBefore, messagesAfter, lockedMs, keptRunning } = replaced;
  const details: RepairDetails = { messagesBefore, messagesAfter, backup, storeLockedMs: Math.round(lockedMs) };
  const lines = [
    damage.length > 0
      ? `Found: ${damage.map(tellDamage).join(' ')}`
      : 'The unused pages of an old index were swept out.',
    tellCounts(messagesBefore, messagesAfter),
    ...tellFailedWrites(failedWrites(context)),
    ...(keptRunning ? ['The gateway was left running, so its chats keep their context.'] : []),
  ];
  return { outcome: 'done', title: 'search index repaired', lines, details };
}

export function unneeded(messages: number): ActionResult {
  const details: RepairDetails = { ...NO_DETAILS, messagesBefore: messages, messagesAfter: messages };
  return {
    outcome: 'unneeded',
    title: 'search index healthy',
    lines: ['A deep check found nothing to repair.'],
    details,
  };
}
