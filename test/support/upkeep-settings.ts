import { stringify } from 'yaml';
import { merge, type Settings } from './merge.js';
import { OWNER } from './telegram.js';

/** The name under which the daemon looks for its bot token in `$CREDENTIALS_DIRECTORY`. */
export const ALERT_CREDENTIAL = 'TELEGRAM_BOT_TOKEN';

/** Our config file, with the alerts sent to a fake Telegram. */
export function upkeepConfig(telegramUrl: string, settings: Settings): string {
  return stringify(merge({ telegram: { api_url: telegramUrl, chat_id: OWNER } }, settings));
}
