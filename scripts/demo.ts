// `npm run demo`: does three kinds of harm to a made-up Hermes, and shows what the real daemon makes of each.
import { deepStrictEqual } from 'node:assert';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { styleText } from 'node:util';
import { listBackups } from '#src/backups/catalog.js';
import { journalFolder, listSegments } from '#src/backups/journal/segments.js';
import { JOBS } from '#src/jobs/list.js';
import { HOUR } from '#src/system/duration.js';
import { formatCount } from '#src/system/text.js';
import { succeeded } from '../test/support/process.js';
import { Scratch } from '../test/support/scratch.js';
import { StandIn } from '../test/support/stand-in.js';
import { createStore, search, withStore } from '../test/support/store.js';
import { DAMAGE } from '../test/support/store-damage.js';
import { until } from '../test/support/until.js';
import { TestCron } from '../test/support/work.js';

/** Cron jobs are looked at more often than once a minute, so that nobody has to wait. */
const WATCHING = { index: {}, cron: { schedule: '* * * * * *' }, backup: {}, journal: {} };

const scratch = await Scratch.create();
const store = join(scratch.hermesHome, 'state.db');
const gateway = new StandIn(scratch);
const quit = (): void => void scratch.remove().finally(() => process.exit(130));
process.once('SIGINT', quit);
// A pager that is left early must not leave the daemon running.
process.stdout.on('error', quit);
try {
  await setUp();
  await breakIndex();
  await loseCronResult();
  await zeroStore();
  heading('All is well again');
  await until('the incidents to clear', async () => (await scratch.upkeep('status')).code === 0);
  await typeCommand('status');
} finally {
  await scratch.remove();
}

async function setUp(): Promise<void> {
  heading('A scratch Hermes home, with a stand-in gateway and a local Telegram');
  createStore(store, { messages: 5000 });
  const jobs = Object.fromEntries(JOBS.map(({ name }) => [name, WATCHING[name] ?? { enabled: false }]));
  scratch.configure({ gateway: gateway.commands, jobs });
  await gateway.start();
  await chat('Remember the marmalade');
  show(`state.db holds ${formatCount(readMessages().length)} messages.`);

  heading(`The daemon starts, with these jobs: ${Object.keys(WATCHING).join(', ')}`);
  const daemon = scratch.start(['run']);
  createInterface(daemon.child.stderr).on('line', (line) => show(line.replace(/^\S+T(\S{8})\S*/, '$1')));
  await until('the first backup', () => listBackups(scratch.stateDirectory).length > 0);
}

async function breakIndex(): Promise<void> {
  heading('1. The search index breaks');
  DAMAGE.D4(store);
  const verdict = withStore(store, (db) => db.pragma('integrity_check', { simple: true }));
  show(`PRAGMA integrity_check still says: ${verdict}`);
  show('But no message can be stored now. Nobody types a command.');
  await showAlert(/search index repaired/);
  await chat('And the quince');
  showSearch('marmalade', 'quince');
}

async function loseCronResult(): Promise<void> {
  heading('2. A cron job runs, and its result never arrives');
  const cron = new TestCron(scratch.hermesHome);
  const run = (error: string | null): void =>
    cron.change('4f2a9c01b7de', {
      name: 'morning brief',
      deliver: 'telegram',
      last_run_at: new Date().toISOString(),
      next_run_at: new Date(Date.now() + HOUR).toISOString(),
      last_status: error ? 'delivery_failed' : 'ok',
      last_delivery_error: error,
    });
  run('Forbidden: bot was kicked from the group chat');
  show('Hermes notes that in cron/jobs.json, and tells nobody.');
  await showAlert(/morning brief/);
  show('The bot is let back in, and the next run arrives.');
  run(null);
  await showAlert(/back to normal.*morning brief/s);
}

async function zeroStore(): Promise<void> {
  heading('3. Every byte of state.db turns to zero');
  await chat('The damson is newer than any backup');
  const journal = journalFolder(scratch.stateDirectory, { profile: 'default', database: 'state' });
  const hasReply = ({ path }): boolean => readFileSync(path).includes('Echo: The damson');
  await until('the journal to have that turn', () => listSegments(journal).some(hasReply));
  const before = readMessages();
  // Or else the WAL would still hold the newest pages.
  withStore(store, (db) => db.pragma('wal_checkpoint(TRUNCATE)'));
  writeFileSync(store, Buffer.alloc(statSync(store).size), { flag: 'r+' });
  show(`It held ${formatCount(before.length)} messages. A restore replaces data, so it is yours to ask for.`);
  await showAlert(/backup restore/);
  await typeCommand('backup', 'restore', '--yes');
  deepStrictEqual(readMessages(), before);
  show(`Each of the ${formatCount(before.length)} messages is as it was, column for column.`);
  await chat('And the medlar');
  showSearch('marmalade', 'damson', 'medlar');
}

async function chat(text: string): Promise<void> {
  show(`You:    ${text}`);
  show(`Hermes: ${await gateway.chat(text)}`);
}

async function typeCommand(...args: string[]): Promise<void> {
  show(`$ hermes-upkeep ${args.join(' ')}`);
  show(succeeded(await scratch.upkeep(...args), args.join(' ')).trimEnd());
}

async function showAlert(pattern: RegExp): Promise<void> {
  const alert = await scratch.telegram.alert(pattern);
  show(`\nOn Telegram:\n${alert.replace(/^/gm, '| ')}\n`);
}

function showSearch(...words: string[]): void {
  const hits = withStore(store, (db) => words.map((word) => `"${word}" in ${search(db, word).length}`));
  show(`state.db holds ${formatCount(readMessages().length)} messages. Search finds ${hits.join(', ')}.`);
}

function readMessages(): unknown[] {
  return withStore(store, (db) => db.prepare('SELECT * FROM messages ORDER BY id').all());
}

function heading(text: string): void {
  console.log(`\n${process.stdout.isTTY && !process.env.NO_COLOR ? styleText('bold', text) : text}`);
}

function show(text: string): void {
  console.log(text.replace(/^(?=.)/gm, '  '));
}
