import { DAY } from '../../system/duration.js';
import { ageMs } from '../../system/proc.js';
import type { LogCursor } from '../../system/tail.js';
import { servingGateway } from '../gateway/process.js';
import type { Profile } from '../home.js';
import { readLog } from '../log.js';

const FAILED_WRITE = /^Session DB (append_message|transcript append) failed/;
const NOT_DAMAGE = /database (table )?is locked|disk is full|readonly database|disk I\/O error/;

/** Hermes carries on when it cannot store a message, and only its error log tells. */
export interface FailedWrites {
  cursor?: LogCursor;
  /** Those that damage may have caused, since the count was last reset. */
  count: number;
  firstAt?: number;
  lastAt?: number;
  /** The last of any cause. From then on the gateway holds turns that exist nowhere else. */
  unsavedAt?: number;
}

/** Adds what Hermes has logged since `before` was taken. */
export function tallyFailedWrites(profile: Profile, before: FailedWrites = { count: 0 }): FailedWrites {
  const { entries, cursor } = readLog(profile, 'errors', before.cursor);
  const since = before.cursor ? 0 : startOfInterest(profile);
  const failures = entries.filter(({ at, text }) => at >= since && FAILED_WRITE.test(text));
  const suspect = failures.filter(({ text }) => !NOT_DAMAGE.test(text));
  return {
    cursor,
    count: before.count + suspect.length,
    firstAt: before.firstAt ?? suspect[0]?.at,
    lastAt: suspect.at(-1)?.at ?? before.lastAt,
    unsavedAt: failures.at(-1)?.at ?? before.unsavedAt,
  };
}

/** A log that is read for the first time may go back months, to troubles that are long over. */
function startOfInterest(profile: Profile): number {
  const gateway = servingGateway(profile);
  return Date.now() - (gateway ? ageMs(gateway) : DAY);
}
