import type { Run } from '../../hermes/gateway/log-digest.js';
import { logPath } from '../../hermes/log.js';
import { formatDuration, formatTime, MINUTE } from '../../system/duration.js';
import { type Examination, failing, type GatewayObservation, ok, type Verdict } from './verdict.js';

/** A stretch in which look after look found no working gateway. */
interface Outage {
  since: number;
  seenAt: number;
  /** systemd's count of restarts when it began. */
  restarts: number;
}

const CRASHES_IN_A_LOOP = 3;
/** After so long without a look, the gateway may have been up in between. */
const LONGEST_GAP_MS = 10 * MINUTE;

/** Failures that Hermes lived long enough to log, and `unloggedRestarts` for those that only systemd saw. */
export function crashLoop(examination: Examination, lastExit = '', unloggedRestarts = 0): Verdict | undefined {
  const { host, settings, memory } = examination;
  const count = Math.max(recentFailures(examination).length, unloggedRestarts);
  if (count < CRASHES_IN_A_LOOP) return undefined;
  memory.set('toldUntil', Date.now());
  const window = unloggedRestarts < count ? `in ${formatDuration(settings.crash_window)}` : 'in a row';
  return failing('crash-looping', `The gateway has failed ${count} times ${window}. ${lastExit}`.trim(), {
    hint: `Another restart will not help. The cause is in ${logPath(host, 'errors')} or in the journal of its unit.`,
  });
}

/** systemd brings a killed gateway back within seconds, and nobody would hear of it. */
export function crashNotice(examination: Examination): GatewayObservation[] {
  const toldUntil = examination.memory.get<number>('toldUntil') ?? 0;
  const crash = recentFailures(examination).findLast(({ wasUp, restartedAt }) => wasUp && restartedAt > toldUntil);
  if (!crash) return [];
  const message = `The gateway ended without being asked to, and has been back since ${formatTime(crash.restartedAt)}.`;
  const hint = 'A message sent just then may need sending again. If it recurs, see whether memory ran out.';
  return [{ ...ok('crashed', message), hint, title: 'gateway crashed and is back', tone: 'notice' }];
}

export function noteOutage({ memory }: Examination, restarts: number): Outage {
  const now = Date.now();
  const known = memory.get<Outage>('outage');
  const isSame = known && now - known.seenAt < LONGEST_GAP_MS && known.restarts <= restarts;
  const outage = { ...(isSame ? known : { since: now, restarts }), seenAt: now };
  memory.set('outage', outage);
  return outage;
}

export function isInOutage({ memory }: Examination): boolean {
  return memory.get('outage') !== undefined;
}

/** An outage that outlasted the warm-up has had an alert of its own, so its crash needs no notice. */
export function endOutage({ memory, settings }: Examination): void {
  const outage = memory.get<Outage>('outage');
  if (!outage) return;
  if (outage.seenAt - outage.since >= settings.warm_up) memory.set('toldUntil', Date.now());
  memory.set('outage', undefined);
}

function recentFailures({ host, logs, settings, ownStops }: Examination): (Run & { restartedAt: number })[] {
  const since = Date.now() - settings.crash_window;
  const stops = ownStops().filter(({ profile }) => profile === host.name);
  const ended = logs.runs.map((run, index) => ({ ...run, restartedAt: logs.runs[index + 1]?.startedAt ?? 0 }));
  return ended
    .filter(({ wasAsked, restartedAt }) => !wasAsked && restartedAt > since)
    .filter(({ restartedAt }) => !stops.some(({ from, to }) => from <= restartedAt && restartedAt <= to));
}
