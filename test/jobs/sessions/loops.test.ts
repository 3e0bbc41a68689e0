import { expect, test } from 'vitest';
import { useServer } from '../../support/fixtures.js';
import { logLine } from '../../support/gateway-files.js';
import { FakeModel, MODEL } from '../../support/model.js';
import { type ChatStore, HOUR, MINUTE, useChats } from './setup.js';

const KEY = 'agent:main:telegram:dm:4242';

/** Sessions that ended in the last hours, and then an idle one. */
function addEnded(store: ChatStore, count: number, row: object, agoMs = 2.5 * HOUR) {
  for (let index = 0; index < count; index++) {
    store.add(`ended-${agoMs}-${index}`, {
      said: [Date.now() - agoMs + index * MINUTE],
      row: { ...row },
      route: false,
    });
  }
}

test.each([
  ['session_reset', 'reset-loop'],
  ['compression', 'compaction-loop'],
])('five sessions ended by %s in three hours are a %s, and get no further reset', async (end_reason, expected) => {
  const { store, reasons } = await useChats({ mode: 'idle', idle_minutes: 60 });
  store.add('current');
  addEnded(store, 4, { end_reason });
  addEnded(store, 3, { end_reason }, 4 * HOUR);
  expect(await reasons()).toEqual(['on-schedule', 'reset-due!']);
  addEnded(store, 1, { end_reason }, 2.2 * HOUR);
  expect(await reasons()).toEqual([expected]);
});

test("the user's /new and Hermes's timed resets make no loop", async () => {
  const { scratch, store, reasons } = await useChats();
  addEnded(store, 5, { end_reason: 'session_reset' });
  addEnded(store, 5, { end_reason: 'session_reset', expiry_finalized: 1 }, 2 * HOUR);
  for (let count = 1; count <= 5; count++) {
    logLine(scratch, 'gateway', `Invalidated run generation for ${KEY} → ${count} (session_reset)`);
  }
  expect(await reasons()).toEqual(['no-policy']);
});

test('compactions in place are counted from the log, once each, until they age out', async () => {
  const { scratch, store, job, reasons } = await useChats();
  store.add('current');
  const compact = (id: string) => logLine(scratch, 'agent', `context compression done: session=${id} messages=40->30`);
  for (const id of ['current', 'current', 'current', 'current', 'a-kanban-worker']) compact(id);
  expect([await reasons(), await reasons()]).toEqual([['no-policy'], ['no-policy']]);
  compact('current');
  expect(await reasons()).toEqual(['compaction-loop']);
  job.advanceClock(3 * HOUR + MINUTE);
  expect(await reasons()).toEqual(['no-policy']);
});

test('a loop names a context length that is set wrong as its cause', async () => {
  const { scratch, store, job } = await useChats();
  const model = await useServer(new FakeModel());
  model.routes.set('/v1/models', { data: [{ id: MODEL, owned_by: 'vllm', max_model_len: 65_536 }] });
  const config = `model: {provider: custom, default: ${MODEL}, base_url: "${model.url}/v1", context_length: 200000}`;
  scratch.write('.hermes/config.yaml', config);
  addEnded(store, 5, { end_reason: 'compression' });
  expect((await job.look())[0].hint).toMatch(/model\.context_length.*65,?536|65,?536.*model\.context_length/s);
});

test('sessions that stay empty, and a compaction that keeps failing, are reported', async () => {
  const { store, reasons } = await useChats();
  for (let index = 0; index < 5; index++) store.add(`empty-${index}`, { chat: '1', said: [] });
  store.add('stuck', { chat: '2', row: { compression_fallback_streak: 2 } });
  expect(await reasons()).toEqual(['reset-loop', 'compaction-failing']);
});
