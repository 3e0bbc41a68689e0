import { HOUR, MINUTE } from './duration.js';

const formats = new Map<string, Intl.DateTimeFormat>();

/** What a zone's clocks show at that time, as if that were UTC. With no zone, the machine's. */
export function wallClock(at: number, timeZone: string | undefined): number {
  if (!timeZone) return at - new Date(at).getTimezoneOffset() * MINUTE;
  const format = formats.get(timeZone) ?? new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
  formats.set(timeZone, format);
  const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d\d):(\d\d)/.exec(format.format(at)) ?? [];
  return at + (sign === '-' ? -1 : 1) * (Number(hours) * HOUR + Number(minutes) * MINUTE);
}

export function isTimeZone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat('en', { timeZone }));
  } catch {
    return false;
  }
}
