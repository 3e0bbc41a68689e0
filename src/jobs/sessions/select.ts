import { Refusal, UsageError } from '../../system/errors.js';
import { oneLine } from '../../system/text.js';
import { listLabels, type OwnedChat } from './chats.js';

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
