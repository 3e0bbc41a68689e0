import type * as z from 'zod';
import type { Profile } from '../hermes/home.js';
import type { ActionContext, ActionResult, Intent, Remedy } from './remedy.js';
import type { SharedSettings } from './settings.js';

export type State = 'ok' | 'failing' | 'unknown';

/** How hard to look. `check` runs `routine`, and `check --deep` runs `deep` where the job has it. */
export type Pass = 'quick' | 'routine' | 'deep';

/** What is known of a job before its code is loaded. */
export interface Job<Settings = unknown, Reason extends string = string> {
  name: string;
  /** `home` jobs look once for all profiles, and get the default profile as theirs. */
  scope: 'profile' | 'home';
  /** Cron expressions; with six fields the first is seconds. */
  schedules: { routine: string } & Partial<Record<Pass, string>>;
  /** For one look at one profile. A deep look gets six hours. */
  deadlineMs: number;
  /** The job's own keys under `jobs.NAME`. Every one needs a default, or must be optional. */
  settings: z.ZodObject;
  /** Top-level sections of the config that belong to this job. They reach it in `settings`, by their names. */
  sections?: Record<string, z.ZodType>;
  /** Every `reason` of its findings and actions. A test holds the runbook to this list. */
  reasons: readonly Reason[];
  load(): Promise<JobCode<Settings, Reason>>;
}

interface JobCode<Settings = unknown, Reason extends string = string> {
  /**
   * Returns all that is true now, and changes nothing of Hermes's. An incident clears when its finding is no longer
   * returned, so a cheap pass repeats from memory what a deeper one found, and an event is repeated until it ages out.
   * A typed `check` shares that memory with the daemon. What is thrown becomes an unknown finding.
   */
  look(context: LookContext<Settings>): Promise<Observation<Settings, Reason>[]>;
  /** Finishes or undoes an action that was killed after `begin`. The gateway is brought back afterwards, regardless. */
  recover?(context: ActionContext<Settings>, intent: Intent): Promise<ActionResult>;
}

export interface LookContext<Settings = unknown> {
  profile: Profile;
  /** Every profile that is being looked at. */
  profiles: Profile[];
  pass: Pass;
  settings: Settings;
  shared: SharedSettings;
  /** Fires at the deadline and at shutdown. Pass it to every child, command and request. */
  signal: AbortSignal;
  /** This job's, for this profile. */
  memory: Memory;
  /** Our own state folder. */
  stateDir: string;
  /** When we had a gateway stopped in the last week, oldest first. */
  ownStops(): OwnStop[];
  /** Names the step under way, for someone who waits at a terminal. */
  progress(step: string): void;
}

export interface OwnStop {
  /** The profile that hosts the gateway. */
  profile: string;
  /** Epoch milliseconds. */
  from: number;
  to: number;
  cameBack: boolean;
}

/** JSON values that last across restarts. Setting an equal value writes nothing; `undefined` removes. */
export interface Memory {
  get<Value>(key: string): Value | undefined;
  set(key: string, value: unknown): void;
}

/** A line of `check --json`. */
export interface Finding<Reason extends string = string> {
  job: string;
  profile: string;
  /** The table, card id, cron job id or config key concerned. */
  subject?: string;
  state: State;
  reason: Reason;
  /** Whole sentences. Pass outside text through `oneLine`. */
  message: string;
  /** The next thing to do. */
  hint?: string;
}

/** A finding, and how the runner is to treat it. */
export interface Observation<Settings = unknown, Reason extends string = string>
  extends Omit<Finding<Reason>, 'job' | 'profile'> {
  /** For a `home` job's finding that concerns one profile. */
  profile?: string;
  /** A few lower-case words for the alert's first line. Default: the reason, with spaces. */
  title?: string;
  /** Findings with the same key are one incident and one alert. Default: the reason and the subject. */
  incident?: string;
  /** Worse than what an open incident has told so far: it alerts again, once. */
  escalates?: boolean;
  /** How many looks in a row must fail before it is an incident. Default 1; `Infinity` decides nothing yet. */
  confirmations?: number;
  /**
   * `notice` is told once, even if ok, with no reminder and no all-clear. `silent` is never sent to Telegram.
   * By default a failing finding alerts once confirmed, and an unknown one once it has lasted an hour.
   */
  tone?: 'notice' | 'silent';
  /**
   * On a failing finding it is applied once confirmed, and its result is the alert. On an ok finding it is a chore that
   * is due. Findings may share one remedy object, which then runs once.
   */
  remedy?: Remedy<Settings>;
}
