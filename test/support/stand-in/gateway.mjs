// Looks like a Hermes gateway from outside: the same pid, lock, state, marker and log files.
// Its argument is a JSON file: HERMES_HOME, the time between messages of its own (0 for none), and its bot's URL.
import { randomUUID } from 'node:crypto';
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import Database from 'better-sqlite3';
import koffi from 'koffi';

const { home, writeEveryMs, botUrl } = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const SESSION = 'stand-in';
const LOCK_EX_NB = 6;
const startTime = Number(readFileSync('/proc/self/stat', 'utf8').split(') ').at(-1).split(' ')[19]);
const identity = {
  pid: process.pid,
  kind: 'hermes-gateway',
  argv: ['hermes', 'gateway', 'run'],
  start_time: startTime,
};
let state;

process.chdir(home);
process.title = 'hermes gateway run';
for (const folder of ['logs', 'cron', 'state']) mkdirSync(folder, { recursive: true });
const flock = koffi.load('libc.so.6').func('int flock(int, int)');
if (flock(openSync('gateway.lock', 'a'), LOCK_EX_NB) !== 0) process.exit(1);
writeFileSync('gateway.lock', JSON.stringify(identity));
replace('gateway.pid', identity);
process.on('SIGTERM', () => exit(isStopPlanned() ? 0 : 1)).on('SIGINT', () => exit(0));
setState('starting');
const db = openStore();
await callBot('deleteWebhook', { drop_pending_updates: true }).catch(() => {});
beat();
followMarkers();
setInterval(beat, 30_000);
setInterval(followMarkers, 100);
if (writeEveryMs > 0) {
  setInterval(() => state === 'running' && store('user', `note ${randomUUID()}`), writeEveryMs);
}
await answerChats();

function openStore() {
  try {
    const opened = new Database('state.db', { fileMustExist: true, timeout: 15_000 });
    opened
      .prepare("INSERT OR IGNORE INTO sessions (id, source, started_at) VALUES (?, 'telegram', ?)")
      .run(SESSION, Date.now() / 1000);
    return opened;
  } catch (error) {
    warn('gateway.run', `SQLite session store not available: ${error.message}`);
  }
}

/** As in Hermes, a message that cannot be stored costs one warning, and the chat goes on. */
function store(role, content) {
  if (!db) return;
  try {
    const insert = db.prepare('INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, ?, ?, ?)');
    db.transaction(() => {
      insert.run(SESSION, role, content, Date.now() / 1000);
      db.prepare('UPDATE sessions SET message_count = message_count + 1 WHERE id = ?').run(SESSION);
    }).immediate();
  } catch (error) {
    return warn('run_agent', `Session DB append_message failed: ${error.message}`);
  }
  appendFileSync('../acknowledged.jsonl', `${JSON.stringify(content)}\n`);
}

async function answerChats() {
  for (let offset = 0; ; ) {
    try {
      for (const { update_id, message } of await callBot('getUpdates', { offset, timeout: 10 })) {
        offset = update_id + 1;
        let text = '⏳ This agent is draining for a maintenance action. Please resend shortly.';
        if (state === 'running') {
          text = `Echo: ${message.text}`;
          store('user', message.text);
          store('assistant', text);
        }
        await callBot('sendMessage', { chat_id: message.chat.id, text });
      }
    } catch {
      await sleep(500);
    }
  }
}

async function callBot(method, params) {
  const request = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(params) };
  return (await (await fetch(`${botUrl}/${method}`, request)).json()).result;
}

function followMarkers() {
  if (isStopPlanned()) exit(0);
  const wanted = existsSync('.drain_request.json') ? 'draining' : 'running';
  if (state !== wanted) setState(wanted);
}

function isStopPlanned() {
  try {
    const marker = JSON.parse(readFileSync('.gateway-planned-stop.json', 'utf8'));
    const isFresh = Date.now() - Date.parse(marker.written_at) < 60_000;
    return isFresh && marker.target_pid === process.pid && (marker.target_start_time ?? startTime) === startTime;
  } catch {
    return false;
  }
}

/** After an unplanned stop Hermes leaves its state file saying "running". */
function exit(code) {
  if (code === 0) setState('stopped');
  for (const file of ['.gateway-planned-stop.json', 'gateway.pid']) rmSync(file, { force: true });
  process.exit(code);
}

function setState(next) {
  state = next;
  const updated_at = new Date().toISOString();
  const link = { starting: 'connecting', stopped: 'disconnected' }[state] ?? 'connected';
  const platforms = { telegram: { state: link, error_code: null, error_message: null, updated_at } };
  const rest = { exit_reason: null, restart_requested: false, active_agents: 0, platforms, updated_at };
  replace('gateway_state.json', { ...identity, gateway_state: state, ...rest });
}

function beat() {
  replace('state/gateway.heartbeat', { pid: process.pid, updated_at: new Date().toISOString() });
  for (const name of ['ticker_heartbeat', 'ticker_last_success']) replace(`cron/${name}`, Date.now() / 1000);
}

function replace(file, value) {
  writeFileSync(`${file}.tmp`, JSON.stringify(value));
  renameSync(`${file}.tmp`, file);
}

function warn(logger, text) {
  const localTime = new Date(Date.now() - new Date().getTimezoneOffset() * 60_000).toISOString();
  const stamp = localTime.replace('T', ' ').replace('.', ',').slice(0, -1);
  appendFileSync('logs/errors.log', `${stamp} WARNING ${logger}: ${text}\n`);
}
