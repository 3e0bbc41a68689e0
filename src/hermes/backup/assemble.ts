// Everything here opens SQLite, so it runs in a child process.
import { rmSync } from 'node:fs';
import { KnownError } from '../../system/errors.js';
import { readDatabase } from '../store/open.js';
import { buildDrafts } from '../store/search/build.js';
import type { EngineHints } from '../store/search/engine.js';
import { readLayout } from '../store/search/layout.js';
import { nulEvidence } from '../store/search/rows.js';
import { swapIn } from '../store/search/swap.js';
import { type Damage, TRIGRAM_INDEX } from '../store/search/verdict.js';
import { inspect } from './copy.js';
import type { Source } from './databases.js';
import { ifReadable } from './table.js';

/** Fills the search indexes of a merged file as a repair would, and then checks the whole of it. */
export function finishDatabase(merged: string, source: Source, backup: string, hints: EngineHints): void {
  const empty = readDatabase(merged, readLayout).indexes.map(
    ({ name }): Damage => ({ index: name, kind: 'rows', detail: 'is empty', failsWrites: false }),
  );
  if (empty.length > 0) {
    const draft = `${merged}.draft`;
    const stopsAtNul = hints.stopsAtNul ?? ifReadable(() => stoppedAtNul(backup));
    swapIn(merged, draft, buildDrafts(merged, draft, empty, { ...hints, stopsAtNul }));
    rmSync(draft);
  }
  const { damaged, problem } = inspect(merged, source);
  if (damaged) throw new KnownError('restore-unproven', `The restored file did not pass its check: ${problem}.`);
}

function stoppedAtNul(backup: string): boolean | undefined {
  return readDatabase(backup, (db) => {
    const trigrams = readLayout(db).indexes.find(({ name }) => name === TRIGRAM_INDEX);
    return trigrams && nulEvidence(db, trigrams);
  });
}
