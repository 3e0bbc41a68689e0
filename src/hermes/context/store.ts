// What the store tells of calls to the model. Runs in a child process.

import { SECOND } from '../../system/duration.js';
import { readDatabase } from '../store/open.js';
import { columnsOf, hasTable } from '../store/tables.js';

/** The sums over all turns on one model. */
export interface CacheUse {
  calls: number;
  /** Prompt tokens that the server had cached, and those that it had to read. */
  cached: number;
  read: number;
  /** How many sessions that is, and how many of them began before the time that was asked about. */
  sessions: number;
  earlierSessions: number;
}

/** `other` is a tool, a question to the user, or a turn that has ended. */
export type NotedStep = 'receiving' | 'waiting' | 'other';

/** The last is the heartbeat of a stream, with the seconds since its latest part. */
const RECEIVING = /^(receiving stream response|model reading the prompt|waiting for stream response \(\ds)/;
/** Each tool has words of its own, so it is the wait for the model that is told by its words. */
const WAITING =
  /^(waiting for (provider|stream|non-streaming) |⏳|starting API call|local model loading|stale |stream retry)/;

/** Undefined where Hermes does not book its use by model. Side work, such as a title, has a `task`. */
export function readCacheUse(path: string, baseUrl: string, model: string, before: number): CacheUse | undefined {
  const sql = `SELECT total(api_call_count) AS calls, total(cache_read_tokens) AS cached,
      total(input_tokens + cache_write_tokens) AS read,
      count(*) AS sessions, total(coalesce(first_seen, 0) <= ?) AS earlierSessions
    FROM session_model_usage WHERE task = '' AND rtrim(billing_base_url, '/') = ? AND model = ?`;
  return readDatabase(path, (db) =>
    hasTable(db, 'session_model_usage')
      ? db.prepare<unknown[], CacheUse>(sql).get(before / SECOND, baseUrl, model)
      : undefined,
  );
}

/** What Hermes has last noted of each session's turn, if anything. It does that once a minute. */
export function readNotes(path: string, sessions: string[]): ({ step: NotedStep; at: number } | undefined)[] {
  const sql = `SELECT last_activity_at AS seconds, coalesce(last_activity_description, '') AS text
    FROM sessions WHERE id = ? AND last_activity_at IS NOT NULL`;
  return readDatabase(path, (db) => {
    const isNoted = columnsOf(db, 'sessions').includes('last_activity_description');
    return sessions.map((id) => {
      const row = isNoted ? db.prepare<[string], { seconds: number; text: string }>(sql).get(id) : undefined;
      return row && { step: stepOf(row.text), at: row.seconds * SECOND };
    });
  });
}

function stepOf(text: string): NotedStep {
  if (RECEIVING.test(text)) return 'receiving';
  return WAITING.test(text) ? 'waiting' : 'other';
}
