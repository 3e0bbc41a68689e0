import { join } from 'node:path';
import { environment } from '../../system/process/proc.js';
import { readHermesConfig, valueAt } from '../config/read.js';
import { readEnv } from '../env/read.js';
import { isOn } from '../env/syntax.js';
import { readRecord } from '../files/access.js';
import { PAIRING_FOLDERS } from '../files/small-files.js';
import type { Profile } from '../home.js';
import type { Audience } from '../shapes.js';
import type { Gateway } from './process.js';

/** The parts of a Telegram message that decide whether Hermes would have answered it, and where. */
export interface TelegramMessage {
  from?: { id: number; is_bot?: boolean };
  chat?: { id: number; type: string };
  is_topic_message?: boolean;
  message_thread_id?: number;
  entities?: { type: string }[];
  caption_entities?: { type: string }[];
  reply_to_message?: TelegramMessage;
}

const SECTIONS = ['telegram', 'platforms.telegram.extra', 'platforms.telegram', 'gateway.platforms.telegram.extra'];
const ADDRESSING = ['mention', 'text_mention', 'bot_command'];

/** Read it while the gateway runs, since its unit may set the lists. */
export function readAudience(profile: Profile, gateway: Gateway): Audience {
  const config = readHermesConfig(profile);
  const list = (variable: string, key?: string): string[] => {
    const configured = key && SECTIONS.map((section) => valueAt(config, `${section}.${key}`)).find(Boolean);
    return String(gatewayVariable(profile, gateway, variable) || configured || '').match(/[^\s,]+/g) ?? [];
  };
  const isEnabled = (variable: string, key?: string): boolean => isOn(list(variable, key).join());
  const paired = PAIRING_FOLDERS.flatMap((folder) =>
    Object.keys(readRecord(join(profile.dir, folder, 'telegram-approved.json')) ?? {}),
  );
  const listed = [...list('TELEGRAM_ALLOWED_USERS', 'allow_from'), ...list('GATEWAY_ALLOWED_USERS')];
  const isOpen = isEnabled('TELEGRAM_ALLOW_ALL_USERS') || (listed.length === 0 && isEnabled('GATEWAY_ALLOW_ALL_USERS'));
  return {
    users: [...new Set([...listed, ...paired, ...(isOpen ? ['*'] : [])])],
    groupUsers: list('TELEGRAM_GROUP_ALLOWED_USERS', 'group_allow_from'),
    groupChats: list('TELEGRAM_GROUP_ALLOWED_CHATS', 'group_allowed_chats'),
    needsMention: isEnabled('TELEGRAM_REQUIRE_MENTION', 'require_mention') || config.require_mention === true,
  };
}

export function wouldAnswer(audience: Audience, message: TelegramMessage): boolean {
  const { from, chat, entities, caption_entities, reply_to_message } = message;
  if (!from || !chat || from.is_bot) return false;
  const lists = (ids: string[], id: number): boolean => ids.includes('*') || ids.includes(String(id));
  if (chat.type === 'private') return lists(audience.users, from.id);
  const isAddressed =
    reply_to_message?.from?.is_bot || (entities ?? caption_entities)?.some(({ type }) => ADDRESSING.includes(type));
  if (audience.needsMention && !isAddressed) return false;
  return lists([...audience.users, ...audience.groupUsers], from.id) || lists(audience.groupChats, chat.id);
}

/** As in Hermes, `.env` wins over what the gateway was started with. */
export function gatewayVariable(profile: Profile, { host, process }: Gateway, name: string): string | undefined {
  const inherited = process && host.name === profile.name ? environment(process.pid) : undefined;
  return readEnv(profile).get(name) ?? inherited?.get(name);
}
