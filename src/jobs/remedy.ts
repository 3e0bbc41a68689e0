import * as z from 'zod';
import type { Profile } from '../hermes/home.js';
import { DAY } from '../system/duration.js';
import { isDiskFull, KnownError, messageOf, Refusal } from '../system/errors.js';
import type { LookContext } from './look-context.js';
import { redactedQuote } from './quote.js';

/** Something that changes the world. The daemon and typed commands apply it the same way, under one lock. */
export interface Remedy<Settings = unknown> {
  /** A lower-case verb or noun: `repair`, `restart`, `reset`, `park`. */
  action: string;
  /** What it acts on. The budget is counted per profile, action and target. */
  target: string;
  /** Only a remedy that is always typed may have none. */
  budget?: Budget;
  /** The steps in plain words, for `--dry-run`. */
  plan: string[];
  /** Changes nothing of Hermes's, so it goes on during a pause and under the global `observe_only`. */
  harmless?: boolean;
  /**
   * It is typed, touches only its job's own files, and leaves nothing to recover. So it calls no `begin`, and holds the
   * job's lock alone: it may take hours, and must keep no repair waiting.
   */
  runsBesideOthers?: boolean;
  /**
   * Confirms that it is still needed, calls `begin`, acts, and reads back. A thrown `Refusal` gives the outcome
   * `refused` and any other error `failed`. After either the daemon alerts once, and waits longer before each new try.
   * A dry run is this same code, ended at `begin`: so up to there it changes nothing, and gives every refusal that it can.
   */
  apply(context: ActionContext<Settings>): Promise<ActionResult>;
}

export interface Budget {
  max: number;
  windowMs: number;
}

/** What a look may offer to the daemon. */
export type OfferedRemedy<Settings = unknown> = Remedy<Settings> & { budget: Budget };

/** For a remedy that may run as often as it is needed. It only ends a loop, so `status` and alerts leave it out. */
export const LOOP_GUARD: Budget = { max: 500, windowMs: DAY };

export interface ActionContext<Settings = unknown> extends LookContext<Settings> {
  /**
   * Writes the intent down; call it before the first change. The first call throws a `Refusal` if the budget is spent,
   * and otherwise counts against it. Later calls replace `data`, which is JSON without secrets.
   * A dry run shows `plan` in place of the remedy's own.
   */
  begin(data?: unknown, plan?: string[]): void;
  /**
   * Drains and stops the gateway, runs `work`, and whatever happens starts it again and sees it up and storing.
   * If none is running, it just runs `work`. It throws a `Refusal` if the gateway stays busy or cannot be controlled.
   * A start that fails does not throw: it sets `trouble`, and the runner turns the action's outcome to `failed`.
   */
  whileStopped<Value>(work: () => Promise<Value>, options?: StopOptions): Promise<Stopped<Value>>;
  /** Throws the `Refusal` that `whileStopped` would give now, so that long preparations are not made in vain. */
  refuseUnlessStoppable(profile?: Profile): Promise<void>;
  /** Throws a `Refusal` at the daemon while we or Hermes are paused, or Hermes is being updated. A stop does so itself. */
  refuseIfHeldBack(): void;
}

export interface StopOptions {
  /** Whose gateway. Default: the context's profile. */
  profile?: Profile;
  /**
   * False cuts running turns short, and `briefly` does so after a minute. Only for a gateway that is idle or wedged,
   * or whose writes are failing.
   */
  drain?: boolean | 'briefly';
  /** Asked once no new turn can start. If true, `work` runs under the live gateway after all. */
  unless?: () => boolean | Promise<boolean>;
  /** Start it even if it was not running. Never for a gateway that the operator stopped. */
  startIfDown?: boolean;
}

export interface Stopped<Value> {
  value: Value;
  wasRunning: boolean;
  downMs: number;
  trouble?: string;
}

/** What `begin` wrote down. */
export interface Intent {
  action: string;
  target: string;
  /** Data that does not fit `shape` is set aside, and the action fails. */
  read<Data>(shape: z.ZodType<Data>): Data;
}

/** A shape, since an intent may hold the result that is to be told after a kill. */
export const actionResult = z.object({
  outcome: z.enum(['done', 'unneeded', 'refused', 'failed']),
  /** A stable code, for `refused` and `failed`. */
  reason: z.string().optional(),
  /** A few lower-case words: `search index repaired`. */
  title: z.string(),
  /** What happened and what was done. The runner adds the gateway's downtime and the budget. */
  lines: z.array(z.string()),
  /** What the operator must do. Without one, the alert for `done` ends in "Nothing to do." */
  hint: z.string().optional(),
  /** The cause is still there, as with a parked card, so the incident stays open. */
  leavesOpen: z.boolean().optional(),
  /** It was refused or has failed, and another try would end the same way. */
  isFinal: z.boolean().optional(),
  /** Routine work: for the journal and the audit trail, not for Telegram. */
  quiet: z.boolean().optional(),
  /** Fields for the command's `--json` and the audit trail. */
  details: z.record(z.string(), z.unknown()).optional(),
});
export type ActionResult = z.infer<typeof actionResult>;

export function wentWrong({ outcome }: { outcome: string }): boolean {
  return outcome === 'failed' || outcome === 'refused';
}

/** `found` is what was wrong, for an action that did not get as far as saying so itself. */
export function resultOfError(action: string, error: unknown, found: string[] = []): ActionResult {
  const known = error instanceof KnownError ? error : undefined;
  const outcome = error instanceof Refusal ? 'refused' : 'failed';
  return {
    outcome,
    reason: known?.reason ?? (isDiskFull(error) ? 'disk-full' : 'action-failed'),
    title: `${action} ${outcome}`,
    lines: [...found, known?.message ?? redactedQuote(messageOf(error), 300)],
    hint: known?.hint ?? (isDiskFull(error) ? 'Free some disk space.' : undefined),
  };
}
