import * as z from 'zod';
import {
  hostOf,
  type ModelEndpoint,
  mainEndpoint,
  mayBeOwnServer,
  summarizerEndpoint,
} from '../../hermes/context/endpoint.js';
import {
  cachedWindow,
  configuredWindows,
  inheritsWindow,
  isOneModel,
  type Role,
  type WindowSetting,
  type WindowSetup,
  winnerOf,
} from '../../hermes/context/window-settings.js';
import { sha256 } from '../../system/digest.js';
import { DAY, SECOND } from '../../system/duration.js';
import { hasReason, messageOf } from '../../system/errors.js';
import type { LookContext, Memory } from '../look-context.js';
import { asker, findModelKey } from './connection.js';
import { askServer, LLAMA_CPP, type ServedWindow, type ServerAnswer } from './servers.js';
import { useOfServer } from './use.js';

/** `unasked` is a server elsewhere that Hermes is not using. */
type Answer = ServerAnswer | { kind: 'unasked' };

/** One model's window: what its server says, and what Hermes believes. */
export interface RoleWindow {
  role: Role;
  endpoint: ModelEndpoint;
  answer: Answer;
  /** The answer, if it is a window. */
  served?: ServedWindow;
  places: WindowSetting[];
  /** The place that Hermes goes by. Without one it works the window out by itself. */
  winner?: WindowSetting;
  believed?: number;
}

export interface Survey {
  main: RoleWindow;
  summarizer: RoleWindow;
  /** The summarizer is the main model, on the same server. */
  isOneModel: boolean;
}

export type ProbeContext = Pick<LookContext, 'signal' | 'stateDir' | 'isScheduled'>;

/** Long enough for all the profiles of one pass to share an answer. */
const SHARED_MS = 10 * SECOND;

/** A little more than the time between two looks. */
const JUST_USED_MS = 75 * SECOND;

const answers = new Map<string, { answer: ServerAnswer; until: number }>();

const lastServed = z.object({
  question: z.string(),
  answer: z.object({
    kind: z.literal('window'),
    server: z.string(),
    tokens: z.number(),
    advertised: z.number().optional(),
  }),
});

/** With the context job's `memory`, a model that is not loaded or not asked counts with the window that it last had. */
export async function surveyWindows(context: ProbeContext, setup: WindowSetup, memory?: Memory): Promise<Survey> {
  const windowFor = (role: Role, endpoint: ModelEndpoint, answer: Answer): RoleWindow => {
    const window = windowOf(setup, role, endpoint, answer);
    const remembered = memory && recall(memory, window);
    return remembered ? windowOf(setup, role, endpoint, remembered) : window;
  };
  const first = mainEndpoint(setup.config, setup.variables);
  const second = summarizerEndpoint(setup.config, setup.variables);
  const ofFirst = await probeWindow(context, setup, first);
  const ofSecond = isOneModel(first, second) ? ofFirst : await probeWindow(context, setup, second);
  const main = windowFor('main model', first, ofFirst);
  const summarizer = windowFor('summarizer', second, ofSecond);
  const inherits = inheritsWindow(setup, first, second);
  return {
    main,
    summarizer: inherits ? { ...summarizer, winner: main.winner, believed: main.believed } : summarizer,
    isOneModel: isOneModel(first, second),
  };
}

/** Not once a key has been edited, since the server's window may have been changed with it. */
function recall(memory: Memory, { role, endpoint, answer, places }: RoleWindow): ServedWindow | undefined {
  const question = sha256(JSON.stringify([endpoint.baseUrl, endpoint.model, places.filter(({ path }) => path)]));
  if (answer.kind === 'window') memory.set(role, lastServed.parse({ question, answer }));
  const last = ['unloaded', 'unasked'].includes(answer.kind) ? memory.get(role, lastServed) : undefined;
  return last?.question === question ? { ...last.answer, isRemembered: true } : undefined;
}

function windowOf(setup: WindowSetup, role: Role, endpoint: ModelEndpoint, answer: Answer): RoleWindow {
  const places = configuredWindows(setup, role, endpoint);
  const served = answer.kind === 'window' ? answer : undefined;
  // Hermes checks its cache against a local server, but that check gets no number out of llama.cpp.
  const trustsCache = !endpoint.isLocal || !served || served.server === LLAMA_CPP;
  const configured = winnerOf(places);
  const cached = !configured && trustsCache ? cachedWindow(setup.profile, endpoint) : undefined;
  const winner = configured ?? cached;
  const believed = winner?.tokens ?? served?.advertised;
  return { role, endpoint, answer, served, places: cached ? [...places, cached] : places, winner, believed };
}

/** Asks the endpoint's own server, and no other address, how much one request may hold. */
async function probeWindow(context: ProbeContext, setup: WindowSetup, endpoint: ModelEndpoint): Promise<Answer> {
  const { baseUrl, model, isLocal } = endpoint;
  if (!baseUrl || !mayBeOwnServer(endpoint)) return { kind: 'unreported' };
  const key = await findModelKey(context.stateDir, setup, endpoint);
  const question = sha256(`${baseUrl}\n${model}\n${key}`);
  const known = answers.get(question);
  if (known && known.until > Date.now()) return known.answer;
  const use = (): ReturnType<typeof useOfServer> => useOfServer(setup.profile.root, hostOf(endpoint));
  // Among these is llama-cpp-python, which ends the reply that it is sending when any other request comes.
  if (known?.answer.kind === 'unreported' && use().isInTurn) return known.answer;
  // A rented GPU would wake up for the question, and bill for it.
  if (!isLocal && context.isScheduled && Date.now() - use().lastAt > JUST_USED_MS) return { kind: 'unasked' };

  const answer = await askServer(asker(baseUrl, key, context.signal), model, isLocal).catch(asUnknown);
  // Someone else's service that does not tell today is left in peace.
  const keepMs = answer.kind === 'unreported' && !isLocal ? DAY : SHARED_MS;
  answers.set(question, { answer, until: Date.now() + keepMs });
  return answer;
}

function asUnknown(error: unknown): ServerAnswer {
  if (hasReason(error, 'unreachable')) return { kind: 'unknown', why: messageOf(error) };
  throw error;
}
