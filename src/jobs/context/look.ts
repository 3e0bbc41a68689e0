import { readWindowSetup } from '../../hermes/context/window-settings.js';
import type { Profile } from '../../hermes/home.js';
import { shellWord } from '../../system/text.js';
import { applyWindows, writableCorrections } from './apply.js';
import { compareWindows, describeCompaction, describeSmallSummarizer } from './compare.js';
import type { Context, Found } from './job.js';
import { type ProbeContext, surveyWindows } from './survey.js';

export async function look(context: Context): Promise<Found[]> {
  const setup = await readWindowSetup(context.profile);
  if (!setup) return [];
  context.progress('Asking the model server for its window');
  const survey = await surveyWindows(context, setup, context.memory);
  const findings = compareWindows(survey, context.settings.low_on_purpose);
  const compaction = describeCompaction(setup, survey);
  // An alert about a wrong key also says what comes of it.
  const lastWrong = findings.findLast(({ state }) => state === 'failing');
  if (lastWrong && compaction.inBrief) lastWrong.message += ` ${compaction.inBrief}`;
  if (lastWrong && writableCorrections(context, survey).length > 0) {
    lastWrong.hint = `${lastWrong.hint ?? ''} Or have every key set: ${applyCommand(context.profile)}`.trim();
    for (const finding of findings.filter(({ state }) => state === 'failing')) {
      finding.buttons = { 'Apply the context value': applyWindows };
    }
  }
  findings.push({ subject: 'compaction', state: 'ok', reason: 'compaction-point', message: compaction.inFull });
  return findings;
}

function applyCommand({ name }: Profile): string {
  return `\`hermes-upkeep --profile ${shellWord(name)} model apply-context\``;
}

/** What is wrong with the profile's context window, and the fix, for an alert about compaction or overflow. */
export async function windowCause(context: ProbeContext, profile: Profile): Promise<string | undefined> {
  try {
    const setup = await readWindowSetup(profile);
    if (!setup) return undefined;
    const survey = await surveyWindows(context, setup);
    const wrong = compareWindows(survey).filter(({ state }) => state === 'failing');
    if (wrong.length === 0) return describeSmallSummarizer(setup, survey);
    const sentences = [
      ...wrong.map(({ message }) => message),
      describeCompaction(setup, survey).inBrief,
      ...wrong.map(({ hint }) => hint),
    ];
    return `Likely cause: ${sentences.filter(Boolean).join(' ')}`;
  } catch {
    // The alert matters more than its cause, and the context job reports what went wrong here.
    context.signal.throwIfAborted();
    return undefined;
  }
}
