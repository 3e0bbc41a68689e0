import { withStore } from './store.js';

export const CRON_REFUSAL =
  'BLOCKED: Command flagged as dangerous (recursive delete) but cron jobs run without a user present to approve it. Find an alternative.';

/** A `terminal` result as Hermes's gate stores it. */
export function blocked(error = CRON_REFUSAL): string {
  return JSON.stringify({ output: '', exit_code: -1, error, status: 'blocked' });
}

export function blockedScript(
  error = 'BLOCKED: execute_code runs arbitrary local Python. Cron jobs run without a user present.',
): string {
  return JSON.stringify({ status: 'error', error, tool_calls_made: 0, duration_seconds: 0 });
}

export interface Call {
  command: string;
  result?: string;
  tool?: string;
  session?: string;
  source?: string;
  parent?: string;
  /** What the user said before it. */
  prompts?: string[];
  /** Null stores the call in the shape that has no id. */
  id?: string | null;
  agoMs?: number;
}

let callsMade = 0;

/** Appends each call and its result. By default it is a refused command of the cron job `nightly`. */
export function addCalls(store: string, ...calls: Call[]): void {
  withStore(store, (db) => {
    const addSession = db.prepare(
      'INSERT OR IGNORE INTO sessions (id, source, parent_session_id, started_at) VALUES (?, ?, ?, 0)',
    );
    const add =
      db.prepare(`INSERT INTO messages (session_id, timestamp, role, content, tool_calls, tool_name, tool_call_id)
      VALUES (?, ?, ?, ?, ?, ?, ?)`);
    db.transaction(() => {
      for (const { command, result = blocked(), tool = 'terminal', id = `call_${++callsMade}`, ...rest } of calls) {
        const {
          session = 'cron_nightly_20270101_030000',
          source = 'cron',
          parent = null,
          prompts = [],
          agoMs = 0,
        } = rest;
        const at = (Date.now() - agoMs) / 1000;
        const call = {
          name: tool,
          arguments: JSON.stringify({ [tool === 'execute_code' ? 'code' : 'command']: command }),
        };
        addSession.run(session, source, parent);
        for (const prompt of prompts) add.run(session, at, 'user', prompt, null, null, null);
        add.run(session, at, 'assistant', null, JSON.stringify([id ? { id, function: call } : call]), null, null);
        add.run(session, at, 'tool', result, null, tool, id);
      }
    })();
  });
}
