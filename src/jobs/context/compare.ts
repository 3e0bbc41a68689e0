import type { KeyPath } from '../../hermes/config/syntax.js';
import { compactionTrigger, whyNoTrigger } from '../../hermes/context/compaction.js';
import { hostOf } from '../../hermes/context/endpoint.js';
import {
  MINIMUM_WINDOW,
  OWN_KEYS,
  type Role,
  type WindowSetting,
  type WindowSetup,
} from '../../hermes/context/window-settings.js';
import { groupBy } from '../../system/group.js';
import { formatCount, oneLine } from '../../system/text.js';
import type { Found } from './job.js';
import type { ServedWindow } from './servers.js';
import type { RoleWindow, Survey } from './survey.js';

interface CompactionText {
  /** Where compaction fires, and why. */
  inFull: string;
  /** One sentence, if the point is not where the servers' own windows would put it. */
  inBrief?: string;
}

/** The value that would put one finding right. */
export interface Correction {
  path: KeyPath;
  tokens: number;
  /** Where the key stands now. Undefined for one that is to be added. */
  file?: string;
}

type Compared = Found & { correction?: Correction };

/** All that is wrong with a profile's windows is mended in one edit, so it is one alert. */
const WRONG = { state: 'failing', incident: 'window', title: 'context window is wrong' } as const;
/** People round down, as in 128,000 for 131,072, and llama.cpp rounds up. Neither does harm. */
const HARMLESS_SHARE = 0.95;
const RULES_ASSUMED = "Hermes's source was not found, so the rules of recent releases are assumed.";
const MINIMUM = formatCount(MINIMUM_WINDOW);

/** Holds every place where a window is set against what the server gives. */
export function compareWindows({ main, summarizer, isOneModel }: Survey, lowOnPurpose: string[] = []): Found[] {
  const ofMain = [serverFinding(main), ...keyFindings(main, lowOnPurpose)];
  const ofSummarizer = [...(isOneModel ? [] : [serverFinding(summarizer)]), ...keyFindings(summarizer, lowOnPurpose)];
  const findings = isOneModel ? eachKeyOnce(ofMain, ofSummarizer, main, summarizer) : [...ofMain, ...ofSummarizer];
  const isAnyWrong = findings.some(({ state }) => state === 'failing');
  return findings.filter(({ reason }) => reason !== 'window-agrees' || !isAnyWrong);
}

/** One for each key. A key that serves two models gets the smaller window, with which neither overflows. */
export function correctionsFor({ main, summarizer }: Survey, lowOnPurpose: string[]): Correction[] {
  const findings = [main, summarizer].flatMap((window) => keyFindings(window, lowOnPurpose));
  const all = findings.flatMap(({ correction }) => correction ?? []);
  const byKey = groupBy(all, ({ path }) => JSON.stringify(path));
  return [...byKey.values()].map((same) => ({ ...same[0], tokens: Math.min(...same.map(({ tokens }) => tokens)) }));
}

export function describeCompaction(setup: WindowSetup, { main, summarizer }: Survey): CompactionText {
  const exception = whyNoTrigger(setup, main.endpoint);
  if (exception) return { inFull: exception };
  if (!main.believed)
    return { inFull: 'Hermes looks the window up by itself, so where it compacts is not known here.' };

  const { tokens, steps } = compactionTrigger(setup, main.endpoint, main.believed, summarizer.believed);
  const sentences = [`Compaction fires at ${formatCount(tokens)} tokens.`, ...steps];
  if (setup.rules.isAssumed) sentences.push(RULES_ASSUMED);
  const inFull = sentences.join(' ');

  const served = main.served?.tokens ?? main.believed;
  if (tokens >= served) {
    return { inFull, inBrief: `Requests overflow before compaction fires, at ${formatCount(tokens)} tokens.` };
  }
  const due = compactionTrigger(setup, main.endpoint, served, summarizer.served?.tokens ?? summarizer.believed).tokens;
  const inBrief = `Compaction fires at ${formatCount(tokens)} tokens instead of ${formatCount(due)}.`;
  return due === tokens ? { inFull } : { inFull, inBrief };
}

/** A summarizer's window need not be wrong to be the reason why sessions compact so often. */
export function describeSmallSummarizer(setup: WindowSetup, { main, summarizer }: Survey): string | undefined {
  if (!main.believed || !summarizer.believed || whyNoTrigger(setup, main.endpoint)) return undefined;
  const unlowered = compactionTrigger(setup, main.endpoint, main.believed).tokens;
  if (summarizer.believed >= unlowered) return undefined;
  const source = summarizer.winner ? oneLine(summarizer.winner.key, 200) : "the summarizer's window";
  const [early, due] = [summarizer.believed, unlowered].map(formatCount);
  return `Possible cause: ${source} makes Hermes compact at ${early} tokens instead of ${due}.`;
}

/** A key that loses for the main model can still rule the summarizer, so each is told for the role in which it wins. */
function eachKeyOnce(ofMain: Found[], ofSummarizer: Found[], main: RoleWindow, summarizer: RoleWindow): Found[] {
  const summarizerOnly = summarizer.winner?.key === main.winner?.key ? undefined : summarizer.winner?.key;
  const kept = ofMain.filter(({ subject }) => !summarizerOnly || subject !== summarizerOnly);
  return [...kept, ...ofSummarizer.filter(({ subject }) => kept.every((told) => told.subject !== subject))];
}

function serverFinding(window: RoleWindow): Found {
  const { role: subject, endpoint, answer } = window;
  if (answer.kind === 'unreported') {
    const message = `The server of ${modelName(window)} does not state its window, so there is nothing to compare.`;
    return { subject, state: 'ok', reason: 'window-unreported', message };
  }
  if (answer.kind === 'unloaded') {
    const message = `${answer.server} does not have ${modelName(window)} loaded. Its window is compared once it is.`;
    return { subject, state: 'ok', reason: 'window-unloaded', message };
  }
  if (answer.kind === 'unasked') {
    const message = `The server of ${modelName(window)} is not on your network. Its window is compared when Hermes has just used it.`;
    return { subject, state: 'ok', reason: 'window-unloaded', message };
  }
  if (answer.kind === 'unknown') {
    const message = `The window of ${modelName(window)} at ${hostOf(endpoint)} is unknown. ${answer.why}`;
    // The model job tells of a server that is down, so this is no cause for an alert.
    // With no subject, it keeps an incident about a wrong key open meanwhile.
    return { state: 'unknown', reason: 'window-unknown', message, tone: 'silent' };
  }
  if (answer.tokens >= MINIMUM_WINDOW) {
    return { subject, state: 'ok', reason: 'window-agrees', message: `${servedText(window, answer)}.` };
  }
  const message = `${servedText(window, answer)}, and Hermes needs at least ${MINIMUM}.`;
  const hint = `Give the server a window of ${MINIMUM} or more for each request: raise its context size, or use fewer slots.`;
  return { ...WRONG, subject, reason: 'window-too-small', message, hint };
}

function keyFindings(window: RoleWindow, lowOnPurpose: string[]): Compared[] {
  const { role, served, places, winner, believed } = window;
  const findings = places.flatMap((place) => placeFinding(window, place, lowOnPurpose.includes(place.key)) ?? []);
  if (winner || !served || !believed) return findings;
  if (served.tokens < MINIMUM_WINDOW || isCloseBelow(believed, served.tokens)) return findings;
  const message = `No key sets the ${role}'s window, and Hermes takes it for ${formatCount(believed)}. But ${servedText(window, served)}.`;
  const hint = `Set ${OWN_KEYS[role]} to ${served.tokens} in the profile's config.yaml.`;
  const correction = correctionOf(role, served.tokens);
  return [...findings, { ...WRONG, subject: OWN_KEYS[role], reason: 'window-mismatch', message, hint, correction }];
}

function placeFinding(window: RoleWindow, place: WindowSetting, mayBeLow: boolean): Compared | undefined {
  const { role, served, winner } = window;
  const { tokens, file } = place;
  const subject = oneLine(place.key, 200);
  // No value can be suggested while the server itself is too small.
  const right = served && served.tokens >= MINIMUM_WINDOW ? served.tokens : undefined;
  const hint = `Set ${subject} to ${right ?? `the server's window, ${MINIMUM_WINDOW} or more,`} in ${file}.`;
  const correction = right ? correctionOf(role, right, place) : undefined;
  if (!tokens) {
    const message = `${subject} is not a plain number, so Hermes ignores it.`;
    return { ...WRONG, subject, reason: 'window-invalid', message, hint, correction };
  }
  const isRefused = tokens < MINIMUM_WINDOW && place === winner;
  const refusal = isRefused ? ` Hermes starts no session with less than ${MINIMUM}.` : '';
  const stated = `${subject} is ${formatCount(tokens)}`;
  if (!served || tokens === served.tokens) {
    if (!isRefused) return undefined;
    return { ...WRONG, subject, reason: 'window-invalid', message: `${stated}.${refusal}`, hint };
  }
  if (!isRefused && (mayBeLow ? tokens < served.tokens : isCloseBelow(tokens, served.tokens))) {
    const why = mayBeLow ? 'on purpose' : 'by too little to matter';
    const message = `${stated}, under the server's ${formatCount(served.tokens)} ${why}.`;
    return { subject, state: 'ok', reason: 'window-margin', message };
  }
  const message = `${stated}, but ${servedText(window, served)}. ${whoWins(window, place)}${refusal}`;
  return { ...WRONG, subject, reason: 'window-mismatch', message, hint: right ? hint : undefined, correction };
}

/** Hermes's cache is Hermes's to write. The role's own key outranks it. */
function correctionOf(role: Role, tokens: number, place?: WindowSetting): Correction {
  return place?.path ? { path: place.path, tokens, file: place.file } : { path: OWN_KEYS[role].split('.'), tokens };
}

function whoWins({ role, winner }: RoleWindow, place: WindowSetting): string {
  if (place.key === winner?.key) return `This key wins for the ${role}.`;
  const instead = winner ? `${oneLine(winner.key, 200)} wins` : 'It works the window out by itself';
  return place.isRead ? `For now ${instead} over it.` : `This Hermes does not go by it. ${instead}.`;
}

function isCloseBelow(tokens: number, served: number): boolean {
  return tokens <= served && tokens >= served * HARMLESS_SHARE;
}

function servedText({ endpoint }: RoleWindow, answer: ServedWindow): string {
  const model = oneLine(endpoint.model, 80) || 'its model';
  const gives = answer.isRemembered ? 'last gave' : 'gives';
  return `${answer.server} at ${hostOf(endpoint)} ${gives} ${model} ${formatCount(answer.tokens)} tokens per request`;
}

function modelName({ role, endpoint }: RoleWindow): string {
  return oneLine(endpoint.model, 80) || `the ${role}`;
}
