import type { Cause } from '../../hermes/failure.js';
import type { Memory } from '../job.js';

/** A Kanban card or a cron job. */
export interface Work {
  id: string;
  kind: 'card' | 'cron';
  profile: string;
  /** A card's board. */
  board?: string;
  title: string;
  /** The model that it asks for in place of the profile's. */
  model?: string;
  /** A digest of its task. */
  definition: string;
}

export interface ParkedItem extends Work {
  cause: Cause;
  error: string;
  /** Epoch milliseconds. */
  since: number;
  /** Hermes's trace of our parking. Once it differs, someone else has released the item or parked it anew. */
  hold: string;
  /** A digest of the settings under which it last ran. */
  conditions: string;
  /** Items that share it are told in one alert. */
  incident: string;
  /** When that alert is due. It waits a little for the others. */
  tellAt: number;
  /** When the last trial failed for it, and how many have. */
  trials?: { at: number; failed: number };
}

/** An item that was released to find out whether the cause has gone. */
export interface Trial extends ParkedItem {
  releasedAt: number;
  succeeded?: true;
}

export function parkedItems(memory: Memory): ParkedItem[] {
  return memory.get<ParkedItem[]>('parked') ?? [];
}

export function trials(memory: Memory): Trial[] {
  return memory.get<Trial[]>('trials') ?? [];
}

export function changeParked(memory: Memory, change: (items: ParkedItem[]) => ParkedItem[]): void {
  const items = change(parkedItems(memory));
  memory.set('parked', items.length > 0 ? items : undefined);
}

export function changeTrials(memory: Memory, change: (items: Trial[]) => Trial[]): void {
  const items = change(trials(memory));
  memory.set('trials', items.length > 0 ? items : undefined);
}

export function forgetParked(memory: Memory, items: ParkedItem[]): void {
  const gone = new Set(items.map(keyOf));
  if (gone.size > 0) changeParked(memory, (all) => all.filter((item) => !gone.has(keyOf(item))));
}

/** The board or the jobs file that holds it. */
export function sourceOf({ kind, board, profile }: Pick<Work, 'kind' | 'board' | 'profile'>): string {
  return `${kind}/${board ?? profile}`;
}

export function keyOf(work: Work): string {
  return `${sourceOf(work)}/${work.id}`;
}

/** Items that are parked, tried and released together. */
export function groupOf({ profile, model }: Work, cause: Cause): string {
  return [profile, cause, model].filter(Boolean).join('/');
}

export function nameOf({ kind, id, board, title }: Work): string {
  const place = board && board !== 'default' ? ` on board ${board}` : '';
  return `${kind === 'card' ? 'Card' : 'Cron job'} ${id}${place} ("${title}")`;
}
