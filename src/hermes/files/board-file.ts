import { existsSync, readSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Board } from '../kanban/boards.js';
import { SQLITE_HEADER } from '../store/header.js';
import { readRecord, withFile } from './access.js';

/** Hermes refuses a board by its first bytes, even while the WAL could stand in for them. Never call it in a child. */
export function hasForeignHeader({ database }: Board): boolean {
  const header = Buffer.alloc(SQLITE_HEADER.length);
  return (
    Boolean(withFile(database, (fd) => readSync(fd, header, 0, header.length, 0))) && !header.equals(SQLITE_HEADER)
  );
}

/** Changes when a named board is removed and made anew. */
export function folderIdentity({ database }: Board): string {
  const stats = statSync(dirname(database), { throwIfNoEntry: false });
  return stats ? `${stats.ino}:${stats.birthtimeMs}` : '';
}

/** Hermes deletes a named board with its folder, or moves that away and leaves a note. The default one it never removes. */
export function wasRemovedByHermes(board: Board, earlierIdentity: string): boolean {
  const folder = dirname(board.database);
  if (board.slug === 'default' || !existsSync(dirname(folder))) return false;
  return folderIdentity(board) !== earlierIdentity || readRecord(join(folder, 'board.json'))?.archived === true;
}
