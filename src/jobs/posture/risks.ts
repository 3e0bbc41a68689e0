import { existsSync } from 'node:fs';
import * as z from 'zod';
import { dropInText } from '../../containment/sandbox/drop-in.js';
import { parseWrapper, type SandboxSettings, wrapperFor } from '../../containment/sandbox/spec.js';
import { WAY_OUT, waysOut } from '../../containment/sandbox/ways-out.js';
import { dialectOf } from '../../hermes/config/dialect.js';
import { managedConfigPath, readConfigFile } from '../../hermes/config/read.js';
import { inline } from '../../hermes/config/render.js';
import { gatewayHost } from '../../hermes/gateway/process.js';
import type { Profile } from '../../hermes/home.js';
import { SANDBOX_DROP_IN } from '../../hermes/installation/sandbox.js';
import { BACKEND, fallsShort, type Reading, readBaseline } from '../../hermes/posture/baseline.js';
import { backendOf, containerHazards } from '../../hermes/posture/container.js';
import { accessHazards, switchHazards } from '../../hermes/posture/hazards.js';
import { hasOldSandbox, type Launch } from '../../hermes/posture/launch.js';
import type { Hazard, Setup } from '../../hermes/posture/setup.js';
import { isSecretName } from '../../secrets/detect.js';
import { messageOf, Refusal, unlessKnown } from '../../system/errors.js';
import { landlockVersion, SINCE } from '../../system/linux/landlock.js';
import { unitPath } from '../../system/systemd/unit-files.js';
import { oneLine } from '../../system/text.js';
import type { Memory } from '../look-context.js';
import { redactedQuote } from '../quote.js';
import type { PostureSettings } from './job.js';

/** One thing that the audit watches. */
export interface Risk {
  key: string;
  /** Lower is stricter. */
  looseness: number;
  /** Undefined while it meets the policy. */
  problem?: { message: string; hint: string; isFault: boolean };
}

export interface Risks {
  /** Settings that always have a value. */
  gauges: Risk[];
  /** Things that are there or not. */
  hazards: Risk[];
}

export function measureRisks(setup: Setup, profile: Profile, settings: PostureSettings): Risks {
  const hasContainer = backendOf(setup) === 'docker';
  const hazards = [
    ...switchHazards(setup),
    ...accessHazards(setup, profile),
    ...containerHazards(setup, profile, isSecretName),
    ...managedHazards(profile),
    ...sandboxHazards(setup.launch, profile, settings),
  ];
  const readings = readBaseline(setup, settings.harden).filter(({ needsContainer }) => hasContainer || !needsContainer);
  return { gauges: [...readings.map(fromReading), ...sandboxGauge(setup.launch)], hazards: hazards.map(fromHazard) };
}

/** `approvals.mode is smart by default`. */
export function describeReading({ key, value, source, variable }: Reading): string {
  const origin = {
    config: '',
    default: ' by default',
    managed: ' in the managed config',
    dotenv: ` through ${variable} in .env`,
    unit: ` through ${variable} in the gateway's environment`,
  };
  return `${key} is ${oneLine(inline(value), 80)}${origin[source]}`;
}

/** The operator's reason for each key whose risk they accept in this profile. */
export function acceptedRisks({ accept }: PostureSettings, { name }: Profile): Map<string, string> {
  const keysOf = (key: string): string[] => (key === SANDBOX_KEY ? [key, ...Object.values(WAY_OUT)] : [key]);
  const own = accept.filter(({ profile = name }) => profile === name);
  return new Map(own.flatMap(({ key, reason }) => keysOf(key).map((each) => [each, reason])));
}

/** The sandbox that our config asks for, on this kernel. */
export function sandboxSettings(settings: PostureSettings, profile: Profile): SandboxSettings {
  const isAccepted = acceptedRisks(settings, gatewayHost(profile)).has(WAY_OUT.namespace);
  const version = unlessKnown(landlockVersion) ?? 0;
  return { ...settings.sandbox, mustHideSockets: version < SINCE.sockets && !isAccepted };
}

function fromReading(reading: Reading): Risk {
  const { key, risk, source, target, faultFrom = Number.POSITIVE_INFINITY } = reading;
  const looseness = reading.looseness(reading.value);
  // Our own policy cannot wave a fault through: that takes an accepted risk, with its reason.
  const isFault = looseness >= faultFrom;
  if (!fallsShort(reading) && !isFault) return { key, looseness };
  let hint = `Run \`hermes-upkeep harden\`, or set it to ${oneLine(inline(target), 80)}.`;
  if (key === BACKEND) hint = `Install Docker or Podman if you have neither. ${hint}`;
  if (source === 'managed') hint = `Have the administrator set it to ${oneLine(inline(target), 80)}.`;
  if (!fallsShort(reading)) hint = 'Tighten it, or list it under jobs.posture.accept with your reason.';
  return { key, looseness, problem: { message: `${describeReading(reading)}. ${risk}`, hint, isFault } };
}

function fromHazard({ key, risk, fix, isCommon, size = 1 }: Hazard): Risk {
  const name = oneLine(key, 80);
  return { key: name, looseness: size, problem: { message: `${name}: ${risk}`, hint: fix, isFault: !isCommon } };
}

function managedHazards(profile: Profile): Hazard[] {
  try {
    readConfigFile(managedConfigPath(profile), dialectOf(profile));
    return [];
  } catch (error) {
    const risk = `Hermes ignores the administrator's settings. ${redactedQuote(messageOf(error))}`;
    return [{ key: 'managed-config', risk, fix: 'Have the administrator correct that file.' }];
  }
}

export const SANDBOX_KEY = 'sandbox';
const ENABLE = 'Run `hermes-upkeep sandbox enable`.';

/** Nothing where there is neither a unit nor a running gateway to judge. */
function sandboxGauge({ unit, wrapper, isConfined }: Launch): Risk[] {
  if (!unit && isConfined === undefined) return [];
  const startsConfined = !unit || wrapper.length > 0;
  if (startsConfined && isConfined !== false) return [{ key: SANDBOX_KEY, looseness: 0 }];
  const message = 'The gateway is not sandboxed. It can read and change all your files.';
  const hint = unit ? ENABLE : 'Start it with `hermes-upkeep sandbox -- hermes gateway run`.';
  return [{ key: SANDBOX_KEY, looseness: 2, problem: { message, hint, isFault: false } }];
}

function sandboxHazards(launch: Launch, profile: Profile, settings: PostureSettings): Hazard[] {
  const { unit, unitFiles, wrapper, isConfined } = launch;
  if (wrapper.length === 0) return [];
  const risk = unit && staleness(launch, sandboxSettings(settings, profile));
  // Only a gateway that the present wrapper has started shows whether it gets a namespace.
  const hasNamespace = !isConfined || hasOldSandbox(launch) || launch.hasNamespace === true;
  const open = waysOut(parseWrapper(wrapper).spec, { hasNamespace, unitFiles }).map((way) => ({
    ...way,
    fix: `${way.fix}, and run \`hermes-upkeep sandbox enable\`. Or list ${way.key} under jobs.posture.accept with your reason.`,
  }));
  return [...(risk ? [{ key: 'sandbox-drop-in', risk, fix: ENABLE }] : []), ...open];
}

/** The drop-in is written once, and what it repeats can change afterwards. */
function staleness(launch: Launch, settings: SandboxSettings): string | undefined {
  const { unit, unitFiles, wrapper } = launch;
  const program = wrapper.slice(0, 2);
  const gone = program.find((path) => !existsSync(path));
  if (gone) return `The gateway cannot start again, because ${gone} is gone.`;
  if (hasOldSandbox(launch)) {
    return "The gateway still runs in an earlier version's sandbox, which stops Kanban's workers or leaves your D-Bus open.";
  }
  const { spec } = parseWrapper(wrapper);
  const flags = wrapperFor({ ...spec, connect_ports: undefined, listen_ports: undefined, ...settings }).slice(2);
  try {
    const installed = unit && unitFiles.get(unitPath(unit, SANDBOX_DROP_IN));
    if (installed === dropInText([...program, ...flags], unitFiles)) return undefined;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
  }
  return "The gateway's unit, our `sandbox` settings or the rules for this kernel have changed, and the gateway still starts with the old ones.";
}

/** The strictest that each key has been. A hazard that is not listed has been absent. */
const strictestShape = z.object({
  gauges: z.record(z.string(), z.number()),
  hazards: z.record(z.string(), z.number()),
});

const STRICTEST = 'strictest';

/** Remembers how things stand, and returns the risks that are looser than they once were. */
export function findWeakened(memory: Memory, { gauges, hazards }: Risks, accepted: Map<string, string>): Set<Risk> {
  const before = memory.get(STRICTEST, strictestShape);
  const weakened = new Set<Risk>();
  const compare = (risk: Risk, earlier: number = risk.looseness): [string, number] => {
    if (risk.looseness > earlier && !accepted.has(risk.key)) weakened.add(risk);
    return [risk.key, Math.min(earlier, risk.looseness)];
  };
  memory.set(STRICTEST, {
    gauges: { ...before?.gauges, ...Object.fromEntries(gauges.map((risk) => compare(risk, before?.gauges[risk.key]))) },
    hazards: Object.fromEntries(hazards.map((risk) => compare(risk, before && (before.hazards[risk.key] ?? 0)))),
  });
  return weakened;
}

/** For keys that the operator has just loosened through one of our commands, which is no news to them. */
export function forgetStrictest(memory: Memory, isLoosened: (key: string) => boolean): void {
  const before = memory.get(STRICTEST, strictestShape);
  if (!before) return;
  const gauges = Object.fromEntries(Object.entries(before.gauges).filter(([key]) => !isLoosened(key)));
  memory.set(STRICTEST, { ...before, gauges });
}
