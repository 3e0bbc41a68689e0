import type { SessionEvents } from '../../hermes/sessions/activity.js';
import type { Chat, Fate } from '../../hermes/sessions/chat.js';
import { redact } from '../../secrets/redact.js';
import { formatDuration } from '../../system/duration.js';
import { oneLine } from '../../system/text.js';
import { labelOf } from './chats.js';
import type { SessionsReason, SessionsSettings } from './job.js';

interface Loop {
  reason: SessionsReason;
  message: string;
  /** For when the context window is not known to be set wrong. */
  usualCause: string;
}

/** Hermes's own breaker trips at this count. */
const POOR_COMPACTIONS = 2;
const TOO_SMALL =
  "Most often the model's real context window is smaller than Hermes thinks, or the prompt fills most of it.";

/** `ownResets` is when we reset this chat. Neither those nor the user's `/new` make a loop. */
export function findLoop(
  chat: Chat,
  events: SessionEvents,
  ownResets: number[],
  settings: SessionsSettings,
): Loop | undefined {
  const since = Date.now() - settings.loop_window;
  const count = (fate: Fate): number =>
    chat.recent.filter((session) => session.fate === fate && (session.endedAt ?? session.startedAt) > since).length;
  const often = (times: number): string => `${times} times in ${formatDuration(settings.loop_window)}`;
  const subject = `The chat ${labelOf(chat)}`;

  const wanted =
    events.requests.filter(([key]) => key === chat.key).length + ownResets.filter((at) => at > since).length;
  const resets = count('reset') - wanted;
  if (resets >= settings.loop_count) {
    return { reason: 'reset-loop', message: `${subject} was reset ${often(resets)}, unasked.`, usualCause: TOO_SMALL };
  }
  if (count('empty') >= settings.loop_count) {
    const message = `${subject} began a session ${often(count('empty'))}, and stored nothing in any.`;
    const usualCause = 'The gateway is writing to a session that was ended under it, which a restart cures.';
    return { reason: 'reset-loop', message, usualCause };
  }

  const logged = events.compactions.filter(([id]) => chat.recent.some((session) => session.id === id)).length;
  const compactions = Math.max(logged, count('compacted'));
  if (compactions >= settings.loop_count) {
    const message = `${subject} was compacted ${often(compactions)}, and forgets more each time.`;
    return { reason: 'compaction-loop', message, usualCause: TOO_SMALL };
  }
  return failingCompaction(chat, subject, since);
}

function failingCompaction({ current }: Chat, subject: string, since: number): Loop | undefined {
  if (!current || current.lastMessageAt < since) return undefined;
  const { error, blockedUntil = 0, poorInARow } = current.compaction;
  if (poorInARow < POOR_COMPACTIONS && blockedUntil < Date.now()) return undefined;
  return {
    reason: 'compaction-failing',
    message: `${subject} cannot be compacted.${error ? ` Hermes says: ${oneLine(redact(error), 200)}` : ''}`,
    usualCause: 'Most often the model in `auxiliary.compression` is unreachable, or its window is too small.',
  };
}
