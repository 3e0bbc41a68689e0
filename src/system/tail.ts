import { fstatSync, readSync, statSync } from 'node:fs';
import { MIB, withFile } from './files.js';
import { truncate } from './text.js';

/** A place in a log. It is plain data, so it can be kept in the ledger. */
export interface LogCursor {
  inode: number;
  offset: number;
}

interface NewLines {
  lines: string[];
  cursor: LogCursor;
  /** The same file is shorter than it was: it was cut, not rotated. */
  shrank: boolean;
}

const MAX_LINE_LENGTH = 16 * 1024;
const NEWLINE = 0x0a;

export function endOfLog(path: string): LogCursor {
  const stats = statSync(path, { throwIfNoEntry: false });
  return { inode: stats?.ino ?? 0, offset: stats?.size ?? 0 };
}

/**
 * The whole lines added since `cursor`, following one rotation to `PATH.1`. Of each file only the last `maxBytes` are
 * read, so a huge log costs no more than a small one.
 */
export function readNewLines(path: string, cursor: LogCursor | undefined, maxBytes: number = MIB): NewLines {
  const end = endOfLog(path);
  if (cursor?.inode === end.inode && cursor.offset === end.offset) return { lines: [], cursor, shrank: false };
  const wasRotated = cursor !== undefined && cursor.inode !== end.inode && endOfLog(`${path}.1`).inode === cursor.inode;
  const earlier = wasRotated ? readFrom(`${path}.1`, cursor, maxBytes).lines : [];
  const latest = readFrom(path, cursor, maxBytes);
  return { ...latest, lines: earlier.concat(latest.lines) };
}

function readFrom(path: string, cursor: LogCursor | undefined, maxBytes: number): NewLines {
  const found = withFile(path, (fd, size) => {
    const inode = fstatSync(fd).ino;
    const shrank = cursor?.inode === inode && size < cursor.offset;
    const wanted = cursor?.inode === inode && !shrank ? cursor.offset : 0;
    const start = Math.max(wanted, size - maxBytes);
    const buffer = Buffer.allocUnsafe(size - start);
    const bytes = buffer.subarray(0, readSync(fd, buffer, 0, buffer.length, start));
    const whole = bytes.subarray(0, bytes.lastIndexOf(NEWLINE) + 1);
    // After a skip, the first line is only the end of one.
    const lines = new TextDecoder()
      .decode(whole)
      .split(/\r?\n/)
      .slice(start > wanted ? 1 : 0, -1);
    // An unfinished line waits for its end, unless it alone fills the window.
    const offset = start + (whole.length === 0 && start > wanted ? bytes.length : whole.length);
    return { lines: lines.map((line) => truncate(line, MAX_LINE_LENGTH)), cursor: { inode, offset }, shrank };
  });
  return found ?? { lines: [], cursor: { inode: 0, offset: 0 }, shrank: false };
}
