import { uptime } from 'node:os';
import { readGatewayState } from '../../hermes/gateway/process.js';
import { findControl, type GatewayControl } from '../../hermes/gateway/service.js';
import { readTraces } from '../../hermes/gateway/vitals.js';
import { hermesCommand } from '../../hermes/typed-command.js';
import { redact } from '../../secrets/redact.js';
import { DAY, MINUTE, SECOND } from '../../system/duration.js';
import { oneLine } from '../../system/text.js';
import { crashLoop, endOutage, isInOutage, noteOutage } from './crashes.js';
import { stillStarting } from './running.js';
import { readUnit, type UnitStatus } from './unit.js';
import { type Examination, failing, ok, type Verdict } from './verdict.js';

type Traces = NonNullable<ReturnType<typeof readTraces>>;

const EXIT_FATAL_CONFIG = 78;
/** Asking systemd costs processes. A start that gets anywhere changes the gateway's files, and is seen at once. */
const RECHECK_STOPPED_MS = 10 * MINUTE;
/** A gateway that was once run by hand, and not for this long, is not in use. */
const ABANDONED_AFTER_MS = 7 * DAY;
const STOPPED = ok('stopped', 'The gateway was stopped on purpose.');

const seenStopped = new Map<string, { stamp: string; at: number }>();

/** Why no gateway is running. */
export async function diagnoseDown(examination: Examination): Promise<Verdict> {
  const { host, shared } = examination;
  const traces = readTraces(host);
  if (!traces) return ok('not-set-up', 'No gateway has run for this profile.');
  const seen = seenStopped.get(host.dir);
  if (seen?.stamp === traces.stamp && performance.now() - seen.at < RECHECK_STOPPED_MS) return STOPPED;

  const control = await findControl(host, shared.gateway);
  const unit = control?.kind === 'unit' ? await readUnit(control.unit) : undefined;
  const verdict = unit ? bySystemd(examination, unit, traces) : byTraces(examination, traces, control);
  if (verdict === STOPPED) {
    if (wasLeftDownByUs(examination, traces, unit)) {
      const hint = `Run ${hermesCommand(host, 'gateway start')}.`;
      return failing('down', 'The gateway is down: we stopped it, and our start failed.', { hint, cure: 'start' });
    }
    endOutage(examination);
    seenStopped.set(host.dir, { stamp: traces.stamp, at: performance.now() });
  }
  return verdict;
}

/** Our stop looks like the operator's. It is still ours if no gateway has run, and nobody has touched the unit, since. */
function wasLeftDownByUs({ host, ownStops }: Examination, traces: Traces, unit: UnitStatus | undefined): boolean {
  const stop = ownStops().findLast(({ profile }) => profile === host.name);
  const changedAt = Math.max(traces.writtenAt, unit ? Date.now() - unit.phaseMs : 0);
  return stop !== undefined && !stop.cameBack && changedAt <= stop.to + SECOND;
}

function bySystemd(examination: Examination, unit: UnitStatus, traces: Traces): Verdict {
  const { host, settings, logs, memory } = examination;
  const hint = `\`${unit.journalCommand}\` shows why. ${hermesCommand(host, 'gateway start')} starts it.`;
  // A unit from before 0.19 restarts even then, and a look can fall between two exits.
  const lastCode = unit.exitCode ?? (isInOutage(examination) ? memory.get('exitCode') : undefined);
  memory.set('exitCode', lastCode);
  if (unit.exitCode === EXIT_FATAL_CONFIG && unit.phase !== 'restarting') return fatalConfig(examination);
  if (unit.phase === 'stopping') return ok('stopping', 'The gateway is shutting down.');
  if (unit.phase === 'gave-up')
    return failing('crash-looping', `systemd gave up on the gateway. ${unit.exit}`, { hint });
  if (unit.phase === 'stopped') return STOPPED;
  if (unit.phase === 'ended' && !traces.leftPidFile && logs.runs.at(-1)?.wasAsked) {
    return STOPPED;
  }

  const outage = noteOutage(examination, unit.restarts);
  if (lastCode === EXIT_FATAL_CONFIG) return fatalConfig(examination);
  const lastExit = `${unit.exit} ${exitReason(examination)}`.trim();
  const loop = crashLoop(examination, lastExit, unit.restarts - outage.restarts + 1);
  if (loop) return { ...loop, hint };
  if (unit.phase === 'starting') return stillStarting(examination, unit.phaseMs);
  if (unit.phase === 'ended') return failing('down', `The gateway is down. ${lastExit}`, { hint, cure: 'start' });
  const tooEarly = Date.now() - outage.since < settings.warm_up;
  const message =
    unit.phase === 'restarting'
      ? `The gateway is down, and systemd is about to start it again (restart ${unit.restarts + 1}). ${lastExit}`
      : 'The gateway is enabled, but has not been started since the machine or the user session was.';
  return failing('down', message, { hint, tooEarly });
}

/** Without systemd there are only Hermes's files, and it removes its pid file on every orderly exit. */
function byTraces(examination: Examination, traces: Traces, control: GatewayControl | undefined): Verdict {
  const { host, settings, logs } = examination;
  const { state, exitReason: reason } = readGatewayState(host) ?? {};
  if (!control && !isInOutage(examination) && Date.now() - traces.writtenAt > ABANDONED_AFTER_MS) return STOPPED;
  if (state === 'startup_failed') return fatalConfig(examination);
  // A shutdown of the machine looks like a plain kill, and leaves the state at `running`.
  const endedWithMachine = state !== 'stopped' && traces.writtenAt < Date.now() - uptime() * SECOND;
  // Hermes's own commands clear a stale pid file away, but the log still shows that nobody asked for the end.
  const last = logs.runs.at(-1);
  const endedUnasked = last?.wasUp && !last.wasAsked && (state !== 'stopped' || reason !== undefined);
  if (!traces.leftPidFile && !endedUnasked && !endedWithMachine) return STOPPED;

  noteOutage(examination, 0);
  const how = endedWithMachine ? 'nothing started it after the machine did' : 'it ended without being asked to';
  return (
    crashLoop(examination, exitReason(examination)) ??
    failing('down', `The gateway is down: ${how}. ${exitReason(examination)}`.trim(), {
      hint: `Start it again. ${hermesCommand(host, 'gateway install')} makes systemd keep it running.`,
      cure: control?.kind === 'commands' && traces.leftPidFile ? 'start' : undefined,
      tooEarly: uptime() * SECOND < settings.warm_up,
    })
  );
}

function fatalConfig(examination: Examination): Verdict {
  return failing('fatal-config', `The gateway refuses to start as configured. ${exitReason(examination)}`.trim(), {
    hint: `A restart will not help. Correct the setting, then run ${hermesCommand(examination.host, 'gateway start')}.`,
  });
}

function exitReason({ host }: Examination): string {
  const reason = readGatewayState(host)?.exitReason;
  return reason ? `Hermes says: ${oneLine(redact(reason))}` : '';
}
