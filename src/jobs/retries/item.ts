import type { Work } from './parked.js';
import type { Streak } from './streak.js';

/** A card or a cron job as it stands now. */
export interface Item {
  key: string;
  work: Work;
  /**
   * `waiting` will run again by itself, `busy` has a live worker, `given-up` was blocked by Hermes's own failure limit,
   * and `held` was parked, by us or by someone else.
   */
  state: 'waiting' | 'busy' | 'given-up' | 'held';
  /** Of a held item: Hermes's trace of the parking, with its note on a card and its time on a cron job. */
  hold?: { mark: string; reason?: string; at?: number };
  /** Not set if someone has dealt with the item since it last failed. */
  streak?: Streak;
  /** Of a busy card: a cheap test of whether its worker has ended since. */
  hasEnded?(): boolean;
  succeededAt?: number;
  /** Why its worker's log could not be read. */
  trouble?: string;
}
