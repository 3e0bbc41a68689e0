import type { Command } from 'commander';
import { CAUSES } from '../../jobs/retries/causes.js';
import { nameOf, type ParkedItem } from '../../jobs/retries/parked.js';
import { formatDuration, formatTime } from '../../system/duration.js';
import { paint, print, printJson, printWrapped } from '../output.js';
import { findParked } from '../parked-items.js';
import { withExamples } from '../program.js';
import { openSession } from '../session.js';

export function define(command: Command): void {
  withExamples(command, ['parked', 'parked --profile work --json']).action(async () => {
    const session = await openSession(command);
    const items = await findParked(session);
    if (session.options.json) return printJson({ parked: items.map(toJson) });
    items.forEach(printItem);
    print(items.length > 0 ? 'Release with: hermes-upkeep unpark ID, or --all' : 'Nothing is parked.');
  });
}

function printItem(item: ParkedItem): void {
  const { profile, cause, error, since } = item;
  print(paint('bold', nameOf(item)), ` (${profile})`);
  print(`  Parked for ${CAUSES[cause].label} at ${formatTime(since)}, ${formatDuration(Date.now() - since)} ago.`);
  printWrapped(error, '  ');
}

function toJson({ id, kind, profile, board, title, cause, error, since }: ParkedItem): object {
  const { reason } = CAUSES[cause];
  return { id, kind, profile, board, title, cause, reason, error, since: new Date(since).toISOString() };
}
