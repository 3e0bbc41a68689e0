import { isDeepStrictEqual } from 'node:util';
import { structuredPatch } from 'diff';
import { type Edit, editText } from '../../../hermes/config/edit.js';
import { configPath, readConfigFile, readConfigText } from '../../../hermes/config/read.js';
import { findEngine } from '../../../hermes/posture/container.js';
import { readSetup } from '../../../hermes/posture/setup.js';
import { ownVariables, retiredVariables } from '../../../hermes/posture/stale-variables.js';
import { withoutSecrets } from '../../../secrets/config-copy.js';
import type { LookContext } from '../../job.js';
import { acceptedRisks } from '../accepted.js';
import type { PostureSettings } from '../job.js';
import { describeReading } from '../risks.js';
import { type Hardening, needsEngine, planHardening } from './plan.js';
import { type HardeningRecord, undo } from './record.js';
import { findRefusal } from './refusals.js';

type Context = LookContext<PostureSettings>;

/** What `harden` or its undoing would write. */
export interface Proposal extends Edit {
  /** The variables whose lines in `.env` change. */
  variables: string[];
  /** What stays as it is, and why. */
  notes: string[];
}

export const RECORDS = 'hardenings';

/** Throws a `Refusal` where the profile cannot be hardened. An `earlier` proposal saves the editing, if it still fits. */
export async function proposeHardening(
  { profile, settings, signal }: Context,
  earlier?: Proposal & Partial<Hardening>,
): Promise<Proposal & Hardening> {
  const before = readConfigText(configPath(profile)) ?? '';
  const setup = await readSetup(profile);
  const accepted = acceptedRisks(settings, profile);
  const refusal = findRefusal(setup, settings.harden, accepted);
  if (refusal) throw refusal;

  const { wrapper } = setup.launch;
  const hasEngine = needsEngine(setup, settings.harden, accepted) && Boolean(await findEngine(setup, wrapper, signal));
  const hardening = planHardening(setup, settings.harden, { hasEngine, accepted, ownVariables: ownVariables(profile) });
  const noEngine =
    wrapper.length > 0
      ? "No container engine answers from inside the sandbox, so the agent's shell stays in the sandbox."
      : "No container engine answers, so the agent's shell stays on this machine. Confine it with `hermes-upkeep sandbox enable`.";
  return {
    ...hardening,
    before,
    after:
      earlier?.before === before && isDeepStrictEqual(earlier.changes, hardening.changes)
        ? earlier.after
        : editText(before, hardening.changes, configPath(profile)),
    variables: hardening.retired,
    notes: [
      ...(hardening.lacksEngine ? [noEngine] : []),
      ...hardening.overruled.map((reading) => `${describeReading(reading)}, which only the administrator can change.`),
    ],
  };
}

export function proposeUndoing({ profile, memory }: Context): Proposal {
  // For its error, which names the file.
  readConfigFile(configPath(profile));
  const before = readConfigText(configPath(profile)) ?? '';
  const notes: string[] = [];
  const after = (memory.get<HardeningRecord[]>(RECORDS) ?? []).reduceRight((text, record) => {
    const undone = undo(text, record);
    notes.push(...undone.kept.map((key) => `${key} has been changed since, and stays as it is.`));
    return undone.text;
  }, before);
  return { before, after, variables: retiredVariables(profile), notes: [...new Set(notes)] };
}

export function changesAnything({ before, after, variables }: Proposal): boolean {
  return before !== after || variables.length > 0;
}

/** The hunks of a unified diff. */
export function diffLines({ before, after }: Edit): string[] {
  const { hunks } = structuredPatch('', '', withoutSecrets(before), withoutSecrets(after), '', '', { context: 1 });
  return hunks.flatMap(({ oldStart, oldLines, newStart, newLines, lines }) => [
    `@@ -${oldStart},${oldLines} +${newStart},${newLines} @@`,
    ...lines.filter((line) => !line.startsWith('\\')).map((line) => line.replace(/\r$/, '')),
  ]);
}
