import * as z from 'zod';
import { gatewayHost } from '../../hermes/gateway/process.js';
import type { Profile } from '../../hermes/home.js';
import type { Chat } from '../../hermes/sessions/chat.js';
import { chatAddress, stampOfChats } from '../../hermes/sessions/routes.js';
import { redact } from '../../secrets/redact.js';
import { DAY } from '../../system/duration.js';
import { Refusal, UsageError } from '../../system/errors.js';
import { stampCache } from '../../system/files.js';
import { groupBy } from '../../system/group.js';
import { inReader } from '../../system/process/reader.js';
import { oneLine, someOf } from '../../system/text.js';
import type { Memory } from '../look-context.js';
import type { Context } from './job.js';

/** When we reset each chat in the last day, by `idOf`. */
const resetTimes = z.record(z.string(), z.array(z.number()));

/** A chat, with whose it is and whose gateway serves it. */
export interface OwnedChat extends Chat {
  profile: Profile;
  host: Profile;
}

const READER = new URL('../../hermes/sessions/read-chats.js', import.meta.url);

const cached = stampCache<Promise<Chat[]>>();

/** An unchanged store is not read again. */
export async function readChats({ settings, signal }: Context, profile: Profile): Promise<OwnedChat[]> {
  const host = gatewayHost(profile);
  const address = chatAddress(profile, host);
  if (!address) return [];
  const reader = inReader<typeof import('../../hermes/sessions/read-chats.js')>(READER, { signal });
  const chats = await cached(profile.dir, stampOfChats(address), () =>
    reader.readChats(address, Date.now() - settings.loop_window),
  );
  return chats.map((chat) => ({ ...chat, profile, host }));
}

export async function chatsOf(context: Context, profiles: Profile[]): Promise<OwnedChat[]> {
  const chats: OwnedChat[][] = [];
  for (const profile of profiles) chats.push(await readChats(context, profile));
  return chats.flat();
}

/** Two profiles with gateways of their own use the same keys. */
export function idOf({ profile, key }: OwnedChat): string {
  return `${profile.name} ${key}`;
}

/** `telegram:4242 (Ada)`. */
export function labelOf({ platform, chatId, threadId, name }: Chat): string {
  const address = oneLine([platform, chatId, threadId].filter(Boolean).join(':'), 100);
  return name ? `${address} (${oneLine(redact(name), 40)})` : address;
}

export function listLabels(chats: Chat[]): string {
  return someOf(chats.map(labelOf));
}

/** Grouped by the gateway that serves them. */
export function byHost<Each extends OwnedChat>(chats: Each[]): [Profile, Each[]][] {
  return [...groupBy(chats, ({ host }) => host.name).values()].map((group) => [group[0].host, group]);
}

export function ownResets(memory: Memory): z.output<typeof resetTimes> {
  const entries = Object.entries(memory.get('resets', resetTimes) ?? {})
    .map(([id, times]) => [id, times.filter((at) => Date.now() - at < DAY)] as const)
    .filter(([, times]) => times.length > 0);
  return Object.fromEntries(entries);
}

export function rememberResets(memory: Memory, ids: string[], at: number): void {
  const resets = ownResets(memory);
  for (const id of ids) resets[id] = [...new Set([...(resets[id] ?? []), at])];
  memory.set('resets', resets);
}

/** The chats that a typed word stands for: an id, `platform:id`, `platform:id:thread`, a name, a key or a session id. */
export function selectChats(chats: OwnedChat[], typed: string): OwnedChat[] {
  const wanted = typed.trim().toLowerCase();
  const found = chats.filter((chat) => namesOf(chat).some((name) => name && name.toLowerCase() === wanted));
  if (found.length === 0) {
    const hint = chats.length > 0 ? `The chats are ${listLabels(chats)}.` : 'The gateway has had no chat yet.';
    throw new Refusal('no-such-chat', `There is no chat "${oneLine(typed, 100)}".`, hint);
  }
  // The threads and members of one group belong together, but two people of one name do not.
  if (new Set(found.map(({ platform, chatId }) => `${platform}:${chatId}`)).size === 1) return found;
  throw new UsageError(`"${oneLine(typed, 100)}" could be ${listLabels(found)}.`, 'Name it as PLATFORM:ID.');
}

function namesOf({ key, platform, chatId, threadId, name, current }: OwnedChat): (string | undefined)[] {
  return [key, chatId, `${platform}:${chatId}`, threadId && `${platform}:${chatId}:${threadId}`, name, current?.id];
}
