import { planEdit, writeConfig } from '../../hermes/config/edit.js';
import { configPath, readHermesConfig, valueAt } from '../../hermes/config/read.js';
import { formatPath } from '../../hermes/config/syntax.js';
import { OWN_KEYS, readWindowSetup } from '../../hermes/context/window-settings.js';
import { copyTo } from '../../secrets/config-copy.js';
import { KnownError, Refusal } from '../../system/errors.js';
import { oneLine } from '../../system/text.js';
import type { ActionContext, ActionResult, Remedy } from '../remedy.js';
import { type Correction, compareWindows, correctionsFor } from './compare.js';
import type { Context, ContextSettings } from './job.js';
import { type Survey, surveyWindows } from './survey.js';

const OPEN_CHATS = 'A chat that is open keeps the old value until `/new`, or until the gateway restarts.';

export const applyWindows: Remedy<ContextSettings> = {
  action: 'apply-context',
  target: 'config.yaml',
  plan: ["Write the server's window to every key of config.yaml that disagrees with it."],
  apply,
};

/** The managed config is the administrator's. */
export function writableCorrections({ profile, settings }: Context, survey: Survey): Correction[] {
  const corrections = correctionsFor(survey, settings.low_on_purpose);
  return corrections.filter(({ file }) => !file || file === configPath(profile));
}

async function apply(context: ActionContext<ContextSettings>): Promise<ActionResult> {
  const { profile, settings, memory, stateDir } = context;
  const setup = await readWindowSetup(profile);
  if (!setup) return { outcome: 'unneeded', title: 'no model is set', lines: [] };
  const survey = await surveyWindows(context, setup, memory);
  const corrections = writableCorrections(context, survey);
  if (corrections.length === 0) {
    const findings = compareWindows(survey, settings.low_on_purpose);
    const trouble = findings.find(({ state, reason }) => state !== 'ok' || reason === 'window-unloaded');
    if (trouble) throw new Refusal('window-not-applied', trouble.message, trouble.hint);
    return { outcome: 'unneeded', title: 'no key disagrees', lines: findings.map(({ message }) => message) };
  }

  const changes = corrections.map(({ path, tokens }) => ({ set: path, value: tokens }));
  const edit = planEdit(profile, changes);
  context.begin(
    undefined,
    corrections.map((each) => `Set ${keyOf(each)} to ${each.tokens}.`),
  );
  const { copy } = writeConfig(profile, edit, copyTo(stateDir));
  const config = readHermesConfig(profile);
  const missed = corrections.find(({ path, tokens }) => valueAt(config, path) !== tokens);
  if (missed) {
    throw new KnownError('window-not-applied', `Read back, ${keyOf(missed)} has another value.`, 'Set it by hand.');
  }

  const after = await surveyWindows(context, { ...setup, config }, memory);
  const left = compareWindows(after, settings.low_on_purpose).filter(({ state }) => state === 'failing');
  // Hermes builds a chat's agent anew when this one key changes, and not for the others.
  const isTakenUp = corrections.some((each) => keyOf(each) === OWN_KEYS['main model']);
  return {
    outcome: 'done',
    title: 'context window applied',
    lines: [
      ...corrections.map((each) => `${keyOf(each)} is now ${each.tokens}.`),
      ...left.map(({ message }) => message),
    ],
    hint: left[0] ? (left[0].hint ?? 'See `hermes-upkeep check context`.') : isTakenUp ? undefined : OPEN_CHATS,
    leavesOpen: left.length > 0,
    details: { copy },
  };
}

function keyOf({ path }: Correction): string {
  return oneLine(formatPath(path), 200);
}
