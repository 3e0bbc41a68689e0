// A card or a cron job: how it is told from others, and how it is given to Hermes's commands.

import * as z from 'zod';
import type { Cause } from '../../hermes/failure.js';
import { DEFAULT_PROFILE, hermesCommand } from '../../hermes/home.js';
import type { RunOptions } from '../../hermes/installation/run.js';
import type { Some } from '../../system/group.js';
import type { CommandResult } from '../../system/process/command.js';
import { lastLine, oneLine, shellWord, someOf } from '../../system/text.js';
import type { LookContext } from '../look-context.js';
import { redactedQuote } from '../quote.js';

/** How many ids one of Hermes's commands is given. */
const BATCH_SIZE: Record<Work['kind'], number> = { card: 500, cron: 1 };
const NAMED_IN_TARGET = 3;

/** A Kanban card or a cron job. */
export const work = z.object({
  id: z.string(),
  kind: z.enum(['card', 'cron']),
  profile: z.string(),
  /** A card's board. */
  board: z.string().optional(),
  title: z.string(),
  /** The model that it asks for in place of the profile's. */
  model: z.string().optional(),
  /** A digest of its task. */
  definition: z.string(),
});
export type Work = z.output<typeof work>;

/** The board or the jobs file that holds it. */
export function sourceOf({ kind, board, profile }: Pick<Work, 'kind' | 'board' | 'profile'>): string {
  return `${kind}/${board ?? profile}`;
}

export function keyOf(work: Work): string {
  return `${sourceOf(work)}/${work.id}`;
}

/** Items that are parked, tried and released together. */
export function groupOf({ profile, model, cause }: Work & { cause: Cause }): string {
  return [profile, cause, model].filter(Boolean).join('/');
}

export function firstBatch<Value>([first, ...others]: Some<Value>, kind: Work['kind']): Some<Value> {
  return [first, ...others.slice(0, BATCH_SIZE[kind] - 1)];
}

/** An action's target: `t_1a2b3c4d`, or `t_1a2b3c4d, t_5e6f7a8b, t_9c0d1e2f and 4 more`. */
export function targetOf(works: Work[]): string {
  const ids = works.map(({ id }) => id);
  return someOf(ids, NAMED_IN_TARGET);
}

/** Hermes's own commands for the first few, as the owner would type them. */
export function commandsFor(works: Work[], verbs: Record<Work['kind'], string>): string {
  const commands = works.slice(0, NAMED_IN_TARGET).map(({ kind, id, profile, board = 'default' }) => {
    const words = `${verbs[kind]} ${shellWord(oneLine(id))}`;
    if (kind === 'cron') return hermesCommand({ name: profile }, `cron ${words}`);
    return hermesCommand({ name: DEFAULT_PROFILE }, `kanban --board ${shellWord(board)} ${words}`);
  });
  return commands.join(', ') + (works.length > commands.length ? ', and the same for the others' : '');
}

export function runOptions({ signal, shared }: LookContext): RunOptions {
  return { signal, command: shared.gateway.hermes_command };
}

/** What a command that changed nothing had to say. Its exit code is 0 all the same. */
export function complaintOf({ timedOut, stdout, stderr }: CommandResult): string {
  if (timedOut) return 'Hermes did not answer in time.';
  const said = lastLine(stderr.trim() || stdout.trim());
  return said ? redactedQuote(said, 300) : 'Hermes gave no reason.';
}
