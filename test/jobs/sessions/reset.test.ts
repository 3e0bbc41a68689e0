import { execFileSync } from 'node:child_process';
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { FakeServer, sendJson } from '../../support/fake-server.js';
import { Fault } from '../../support/faults.js';
import { useScratch, useServer } from '../../support/fixtures.js';
import { idleProcess, writeGatewayFiles } from '../../support/gateway-files.js';
import { StandIn } from '../../support/stand-in.js';
import { withStore } from '../../support/store.js';
import { ChatStore, HOUR, useChats } from './setup.js';

const IDLE = { mode: 'idle', idle_minutes: 60 };
const earlier = () => ({ said: [Date.now() - 9 * HOUR], route: false as const });
const select = (store: ChatStore, sql: string) => withStore(store.path, (db) => db.prepare(sql).raw().all());

test('every session that Hermes could go back to is ended, and nothing else is touched', async () => {
  const { store, act } = await useChats(IDLE);
  store.add('closed', { ...earlier(), row: { end_reason: 'agent_close', ended_at: 7 } });
  store.add('keyless', { ...earlier(), row: { session_key: null } });
  store.add('switched', { ...earlier(), row: { end_reason: 'session_switch' } });
  store.add('of-another-profile', { ...earlier(), namespace: 'work' });
  store.add('current');
  store.exec(`CREATE TABLE telegram_dm_topic_bindings (session_key);
    INSERT INTO telegram_dm_topic_bindings VALUES ('agent:main:telegram:dm:4242'), ('another')`);
  const messages = select(store, 'SELECT * FROM messages');

  await act();
  expect(Object.fromEntries(select(store, 'SELECT id, end_reason FROM sessions'))).toEqual({
    closed: 'session_reset',
    keyless: 'session_reset',
    switched: 'session_switch',
    'of-another-profile': null,
    current: 'session_reset',
  });
  expect(select(store, "SELECT ended_at FROM sessions WHERE id = 'closed'")).toEqual([[7]]);
  expect(select(store, 'SELECT * FROM telegram_dm_topic_bindings')).toEqual([['another']]);
  expect(select(store, 'SELECT * FROM messages')).toEqual(messages);
});

test('under one gateway for all profiles, each has its routes there and its sessions at home, and one stop serves all', async () => {
  const { scratch, store, act, whileStopped } = await useChats(IDLE);
  mkdirSync(join(scratch.hermesHome, 'profiles/work'), { recursive: true });
  const work = new ChatStore(join(scratch.hermesHome, 'profiles/work'));
  scratch.write('.hermes/gateway_state.json', '{"served_profiles": ["default", "work"]}');
  store.add('mine');
  store.add('theirs', { namespace: 'work' });
  store.exec("DELETE FROM messages WHERE session_id = 'theirs'; DELETE FROM sessions WHERE id = 'theirs'");
  work.add('theirs', { namespace: 'work', route: false });

  expect(await act()).toMatchObject([{ title: '2 chats reset' }]);
  expect([store.continuable, work.continuable, whileStopped.mock.calls.length]).toEqual([[], [], 1]);
});

test('without a routing table sessions.json has the chats, and is unknown if half written or a FIFO', async () => {
  const { scratch, store, job, act } = await useChats(IDLE);
  store.add('old', { row: { session_key: null, chat_id: null } });
  const [[key, entry]] = select(store, 'SELECT session_key, entry_json FROM gateway_routing') as string[][];
  store.exec('DROP TABLE gateway_routing');
  const mirror = JSON.stringify({ _README: 'text', [key]: JSON.parse(entry) });

  const path = scratch.write('.hermes/sessions/sessions.json', mirror.slice(0, -9));
  expect(await job.look()).toMatchObject([{ state: 'unknown', message: expect.stringContaining('not valid JSON') }]);
  rmSync(path);
  execFileSync('mkfifo', [path]);
  expect(await job.look()).toMatchObject([
    { state: 'unknown', message: expect.stringContaining('not a regular file') },
  ]);
  rmSync(path);
  scratch.write(path, mirror);
  await act();
  expect(store.continuable).toEqual([]);
});

describe('the API server', () => {
  class RefusingApi extends FakeServer {
    readonly paths: string[] = [];
    protected async handle(request, _body, response) {
      this.paths.push(request.url);
      sendJson(response, 401, {});
    }
  }

  async function useApi({ hasHeartbeat = true, host = '127.0.0.1' } = {}) {
    const chats = await useChats(IDLE);
    const api = await useServer(new RefusingApi());
    const { pid, kill } = await idleProcess(chats.scratch);
    writeGatewayFiles(chats.scratch, pid, { platforms: { api_server: { state: 'connected', writer_pid: pid } } });
    if (hasHeartbeat)
      chats.scratch.write('.hermes/state/gateway.heartbeat', JSON.stringify({ pid, updated_at: new Date() }));
    chats.scratch.write(
      '.hermes/.env',
      `API_SERVER_KEY=made-up\nAPI_SERVER_HOST=${host}\nAPI_SERVER_PORT=${new URL(api.url).port}`,
    );
    chats.store.add('current');
    const stops = async () => (await chats.job.look())[1].remedy.plan.includes('Stop the gateway');
    return { ...chats, api, kill, stops };
  }

  test('is not used on a Hermes that it would harm, nor at an address that is not loopback', async () => {
    expect(await (await useApi({ hasHeartbeat: false })).stops()).toBe(true);
    expect(await (await useApi({ host: 'elsewhere.invalid' })).stops()).toBe(true);
  });

  test('gives way to a stop when it refuses', async () => {
    const { api, store, kill, stops, act, whileStopped } = await useApi();
    whileStopped.mockImplementation(async (work) => ({ value: await kill().then(work), wasRunning: true, downMs: 1 }));
    expect(await stops()).toBe(false);
    expect(await act()).toMatchObject([{ outcome: 'done' }]);
    expect([api.paths, store.continuable]).toEqual([['/api/sessions/current'], []]);
  });
});

describe('the reset command', () => {
  async function useThreeChats() {
    const scratch = await useScratch();
    const store = new ChatStore(scratch.hermesHome);
    for (const [chat, display_name] of Object.entries({ 1: 'Ada', 2: 'Sam', 3: 'Sam' })) {
      store.add(`s${chat}`, { chat, route: { display_name } });
    }
    return { scratch, store };
  }

  test('changes nothing on a dry run, unconfirmed, or for a name that fits no chat or two', async () => {
    const { scratch, store } = await useThreeChats();
    const results = await Promise.all(
      [['--dry-run'], ['1'], ['9', '--yes'], ['sam', '--yes']].map((args) => scratch.upkeep('reset', ...args)),
    );
    expect(results).toMatchObject([
      { code: 0, stdout: expect.stringContaining('telegram:1 (Ada)') },
      { code: 1, stderr: expect.stringContaining('--yes') },
      { code: 1, stderr: expect.stringContaining('no chat "9"') },
      { code: 2, stderr: expect.stringContaining('telegram:2 (Sam), telegram:3 (Sam)') },
    ]);
    expect(store.continuable).toEqual(['s1', 's2', 's3']);
  });

  test('resets the chat that is named, or all', async () => {
    const { scratch, store } = await useThreeChats();
    const chats = [{ profile: 'default', chat: 'agent:main:telegram:dm:1', reset: true }];
    expect(await scratch.upkeepJson('reset', ' ADA ', '--yes')).toMatchObject({
      actions: [{ outcome: 'done', chats }],
    });
    expect(store.continuable).toEqual(['s2', 's3']);
    expect((await scratch.upkeep('reset', '--yes')).stdout).toContain('2 chats reset');
    expect(store.continuable).toEqual([]);
  });

  test.each([
    ['state.db COMMIT', ['before', 'current'], /reset interrupted/],
    ['spawn sh -c,exec setsid', [], /1 chat reset/],
  ])('killed at "%s", it is all or nothing, and the gateway comes back', async (from, left, alert) => {
    const scratch = await useScratch();
    const store = new ChatStore(scratch.hermesHome);
    store.add('before', { ...earlier(), row: { end_reason: 'agent_close' } });
    store.add('current');
    const gateway = new StandIn(scratch);
    scratch.configure({ gateway: gateway.commands });
    await gateway.start();

    const fault = new Fault(scratch, { kind: 'kill', at: [1], from });
    await scratch.start(['reset', '4242', '--yes'], { env: fault.env }).finished;
    await scratch.upkeep('recover');

    expect(fault.hasStruck).toBe(true);
    await scratch.telegram.alert(alert);
    await gateway.ready();
    expect(store.continuable.filter((id) => id !== 'stand-in')).toEqual(left);
  });
});
