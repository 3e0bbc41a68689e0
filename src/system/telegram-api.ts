import { SECOND } from './duration.js';
import { httpRequest } from './http.js';
import { isRecord, oneLine } from './text.js';

export const TELEGRAM_API_URL = 'https://api.telegram.org';

type TelegramReply =
  | { ok: true; result: unknown }
  | { ok: false; code: number; description: string; retryAfterSeconds?: number; migrateToChatId?: number };

/** One Bot API call. A refusal is a reply; it throws only if the server cannot be reached, and never quotes the token. */
export async function callTelegram(
  apiUrl: string,
  token: { reveal(): string },
  method: string,
  params: Record<string, unknown>,
  { signal, timeoutMs = 20 * SECOND }: { signal?: AbortSignal; timeoutMs?: number } = {},
): Promise<TelegramReply> {
  // Hermes's own setting ends in /bot, and people copy it.
  const url = `${apiUrl.replace(/(\/bot)?\/*$/, '')}/bot${token.reveal()}/${method}`;
  const { status, json } = await httpRequest(url, { json: params, timeoutMs, signal });
  const body = isRecord(json) ? json : {};
  if (body.ok === true) return { ok: true, result: body.result };
  const parameters = isRecord(body.parameters) ? body.parameters : {};
  return {
    ok: false,
    // Only Telegram's own verdict counts as one: a proxy or a captive portal in between passes.
    code: typeof body.error_code === 'number' ? body.error_code : 502,
    description: oneLine(String(body.description ?? `HTTP ${status}`).replaceAll(token.reveal(), '')),
    retryAfterSeconds: Number(parameters.retry_after) || undefined,
    migrateToChatId: Number(parameters.migrate_to_chat_id) || undefined,
  };
}
