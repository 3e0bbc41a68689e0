import { join } from 'node:path';
import { merge, type Settings } from './merge.js';
import type { Scratch } from './scratch.js';
import { StandIn } from './stand-in.js';
import { createStore, withStore } from './store.js';

/** A store with a stand-in gateway that we may stop, running and writing to it. */
export async function startChatting(
  scratch: Scratch,
  { writeEveryMs = 25, settings = {} as Settings, prepare = (_store: string): unknown => undefined } = {},
) {
  const store = createStore(join(scratch.hermesHome, 'state.db'), { messages: 60 });
  await prepare(store);
  const gateway = new StandIn(scratch, { writeEveryMs });
  scratch.configure(merge({ gateway: gateway.commands }, settings));
  await gateway.start();
  return { store, gateway };
}

/** The messages whose commit the gateway saw succeed, and that the store does not have. */
export function missingMessages(gateway: StandIn, store: string): string[] {
  const acknowledged = gateway.acknowledged();
  const stored = new Set(
    withStore(store, (db) => db.prepare("SELECT content FROM messages WHERE session_id = 'stand-in'").pluck().all()),
  );
  return acknowledged.filter((content) => !stored.has(content));
}
