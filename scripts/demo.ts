// `npm run demo`: breaks the search index of a made-up Hermes, and shows the real daemon find it, mend it and report.
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { styleText } from 'node:util';
import { JOBS } from '#src/jobs/list.js';
import { Scratch } from '../test/support/scratch.js';
import { StandIn } from '../test/support/stand-in.js';
import { createStore, search, withStore } from '../test/support/store.js';
import { DAMAGE } from '../test/support/store-damage.js';
import { until } from '../test/support/until.js';

const scratch = await Scratch.create();
const store = join(scratch.hermesHome, 'state.db');
process.once('SIGINT', () => void scratch.remove().finally(() => process.exit(130)));
try {
  await demonstrate();
} finally {
  await scratch.remove();
}

async function demonstrate(): Promise<void> {
  heading('A scratch Hermes home, with a stand-in gateway and a local Telegram');
  createStore(store, { messages: 5000 });
  const gateway = new StandIn(scratch);
  const jobs = Object.fromEntries(JOBS.map(({ name }) => [name, { enabled: name === 'index' }]));
  scratch.configure({ gateway: gateway.commands, jobs });
  await gateway.start();
  await chat(gateway, 'Remember the marmalade');
  const stored = countMessages();
  show(`state.db holds ${stored} messages.`);

  heading('The daemon starts, with its index job alone');
  const daemon = scratch.start(['run']);
  createInterface(daemon.child.stderr).on('line', (line) => show(line.replace(/^\S+T(\S{8})\S*/, '$1')));
  await until('the daemon to start', () => daemon.output.stderr.includes('Watching'));

  heading('The search index breaks');
  DAMAGE.D4(store);
  show(
    `PRAGMA integrity_check still says: ${withStore(store, (db) => db.pragma('integrity_check', { simple: true }))}`,
  );
  show('But no message can be stored now. Nobody types a command from here on.');
  const alert = await scratch.telegram.alert(/search index repaired/);

  heading('What arrives on Telegram');
  show(alert);

  heading('Afterwards');
  await chat(gateway, 'And the quince');
  const hits = withStore(store, (db) => ['marmalade', 'quince'].map((word) => search(db, word).length));
  show(
    `state.db holds ${countMessages()} messages. Search finds "marmalade" in ${hits[0]} and "quince" in ${hits[1]}.`,
  );
  if (countMessages() !== stored + 2 || hits.includes(0)) throw new Error('The repair has lost messages.');

  heading('hermes-upkeep status');
  await until('the incident to clear', async () => (await scratch.upkeep('status')).code === 0);
  show((await scratch.upkeep('status')).stdout.trimEnd());
}

async function chat(gateway: StandIn, text: string): Promise<void> {
  show(`You:    ${text}`);
  show(`Hermes: ${await gateway.chat(text)}`);
}

function countMessages(): number {
  return withStore(store, (db) => Number(db.prepare('SELECT count(*) FROM messages').pluck().get()));
}

function heading(text: string): void {
  console.log(`\n${process.stdout.isTTY && !process.env.NO_COLOR ? styleText('bold', text) : text}`);
}

function show(text: string): void {
  console.log(text.replace(/^(?=.)/gm, '  '));
}
