import { join } from 'node:path';
import { type LogCursor, readNewLines } from '../system/tail.js';
import type { Profile } from './home.js';

type LogName = 'errors' | 'gateway' | 'agent';

export interface LogEntry {
  /** Epoch milliseconds. */
  at: number;
  level: string;
  session?: string;
  logger: string;
  /** The first line alone. Match from its start: some entries go on to quote what a user wrote. */
  text: string;
}

const ENTRY = /^(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d),(\d{3}) ([A-Z]+) (?:\[([^\]]{1,200})\] )?([\w.-]+): (.*)$/s;

export function logPath({ dir }: Profile, name: LogName): string {
  return join(dir, 'logs', `${name}.log`);
}

/** What Hermes logged since `cursor`; with none, the end of the log. */
export function readLog(
  profile: Profile,
  name: LogName,
  cursor: LogCursor | undefined,
): { entries: LogEntry[]; cursor: LogCursor } {
  const found = readNewLines(logPath(profile, name), cursor);
  const entries = found.lines.flatMap((line) => {
    const [, date, time, millis, level = '', session, logger = '', text = ''] = ENTRY.exec(line) ?? [];
    // Hermes writes local time, which is how a date without an offset is read.
    return date ? [{ at: Date.parse(`${date}T${time}.${millis}`), level, session, logger, text }] : [];
  });
  return { entries, cursor: found.cursor };
}
