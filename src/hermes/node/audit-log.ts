import { MIB, stampOf } from '../../system/files.js';
import { endOfLog, type LogCursor, readNewLines } from '../../system/tail.js';
import { type AuditEntry, parseAuditLine } from './audit-entry.js';

export interface AuditCursor extends LogCursor {
  /** Changes with each rotation, also one by logrotate that copies or compresses. */
  archive: string;
}

export interface AuditNews {
  /** The oldest first. */
  entries: AuditEntry[];
  /** Lines that are no entries. */
  unreadable: number;
  cursor: AuditCursor;
  /** The log was cut, replaced by a shorter one or removed, and not rotated. */
  shrank: boolean;
  /** There was more than is read at one time, so the older part was passed over. */
  skipped: boolean;
  /** Older entries lie in a rotated file. */
  hasArchive: boolean;
}

interface Part {
  path: string;
  from?: LogCursor;
}

/** More than the node's log can hold before it rotates. */
const MAX_NEW_BYTES = 11 * MIB;
const MAX_FIRST_BYTES = MIB;
const ARCHIVES = [1, 2, 3, 4, 5];

/** What was logged since `cursor`, across rotations. With no cursor, the end of the log. */
export function readAuditLog(path: string, cursor: AuditCursor | undefined): AuditNews {
  const archive = stampOf(`${path}.1`, `${path}.1.gz`);
  const end = endOfLog(path);
  const hasArchive = archive !== '- -';
  const wasRotated = cursor !== undefined && hasArchive && cursor.archive !== archive;
  const shrank = cursor !== undefined && !wasRotated && end.offset < cursor.offset;
  // An editor or a copy may have put a new file with the same content in its place.
  const current = { path, from: cursor && !wasRotated && !shrank ? { ...end, offset: cursor.offset } : undefined };
  const parts = [...(wasRotated ? archivedParts(path, cursor) : []), current];

  const news: AuditNews = {
    entries: [],
    unreadable: 0,
    cursor: { ...end, archive },
    shrank,
    skipped: false,
    hasArchive,
  };
  const maxBytes = cursor ? MAX_NEW_BYTES : MAX_FIRST_BYTES;
  for (const part of parts) {
    const read = readNewLines(part.path, part.from, maxBytes);
    news.skipped ||= endOfLog(part.path).offset - (part.from?.offset ?? 0) > maxBytes;
    news.cursor = { ...read.cursor, archive };
    for (const line of read.lines.filter((each) => each.trim())) {
      const entry = parseAuditLine(line);
      if (entry) news.entries.push(entry);
      else news.unreadable++;
    }
  }
  // A command is logged when it ends, with the time at which it began.
  news.entries.sort((a, b) => a.at - b.at);
  return news;
}

/** The rest of the file that the cursor is in, and the archives after it. A copied log is taken to be the newest archive. */
function archivedParts(path: string, { inode, offset }: LogCursor): Part[] {
  const archives = ARCHIVES.map((number) => `${path}.${number}`);
  const holder = Math.max(
    0,
    archives.findIndex((archive) => endOfLog(archive).inode === inode),
  );
  return archives
    .slice(0, holder + 1)
    .reverse()
    .map((archive, index) => ({ path: archive, from: index === 0 ? { ...endOfLog(archive), offset } : undefined }));
}
