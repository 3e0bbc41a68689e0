import type { FailedWrites } from '../../hermes/store/failed-writes.js';
import { classifyError } from '../../hermes/store/result-codes.js';
import { CJK_INDEX, type Verdict } from '../../hermes/store/search/verdict.js';
import { KnownError, messageOf } from '../../system/errors.js';
import { oneLine } from '../../system/text.js';
import type { Observation } from '../job.js';
import { mayStopForSweep } from './gateway.js';
import type { IndexReason, IndexSettings } from './job.js';
import { currentVerdict, type IndexContext, type Knowledge, type Obstacle } from './knowledge.js';
import { repairRemedy } from './repair.js';
import { tellDamage, tellFailedWrites, tellStoreDamage, tellUnrecognised } from './wording.js';

export type IndexObservation = Observation<IndexSettings, IndexReason>;

export const NO_INDEX: IndexObservation = {
  state: 'ok',
  reason: 'no-index',
  message: 'Hermes has no search index yet.',
};

/** One for both indexes, and for the worse damage that a closer look at them may turn up. */
const INCIDENT = 'damage';

export function describe(context: IndexContext, knowledge: Knowledge, failures: FailedWrites): IndexObservation[] {
  const verdict = currentVerdict(knowledge);
  const found = verdict ? describeVerdict(context, verdict, failures) : [];
  const obstacle = knowledge.probe?.obstacle ?? knowledge.deepObstacle;
  if (!obstacle) return found;
  // What was found before still stands, but a store that cannot be read now is not acted on.
  const standing = found.filter(({ state }) => state === 'failing');
  const shown = knowledge.probe?.obstacle ? standing.map((finding) => ({ ...finding, remedy: undefined })) : standing;
  return [...shown, { state: 'unknown', ...obstacle }];
}

export function obstacleOf(error: unknown): Obstacle {
  if (error instanceof KnownError && error.reason === 'no-room') {
    return { reason: 'no-room', message: error.message, hint: error.hint };
  }
  return {
    reason: classifyError(error) === 'busy' ? 'store-busy' : 'store-unreadable',
    message: `state.db could not be checked: ${oneLine(messageOf(error)).replace(/\.$/, '')}.`,
  };
}

function describeVerdict(context: IndexContext, verdict: Verdict, failures: FailedWrites): IndexObservation[] {
  const { indexes, damage, unrecognised, storeDamage, cjkDamage, unswept } = verdict;
  if (storeDamage) {
    const { message, hint } = tellStoreDamage(storeDamage, context.profile);
    const whole = [message, ...tellFailedWrites(failures)].join(' ');
    return [
      {
        state: 'failing',
        reason: 'store-damaged',
        title: 'message store damaged',
        incident: INCIDENT,
        escalates: true,
        message: whole,
        hint,
      },
    ];
  }
  const mendable = {
    state: 'failing',
    title: 'search index damaged',
    incident: INCIDENT,
    hint: 'Run `hermes-upkeep repair`.',
    remedy: repairRemedy(context.settings),
  } as const;

  const found = indexes.map((subject): IndexObservation => {
    const fault = damage.find(({ index }) => index === subject);
    if (!fault) return { state: 'ok', reason: 'index-healthy', subject, message: `${subject} is healthy.` };
    const effect = fault.failsWrites ? ['Hermes cannot store messages.'] : [];
    const message = [tellDamage(fault), ...effect, ...tellFailedWrites(failures)].join(' ');
    return { ...mendable, reason: fault.kind === 'stale' ? 'index-stale' : 'index-damaged', subject, message };
  });
  for (const subject of unrecognised) {
    const hint = 'Update hermes-upkeep, if Hermes is newer.';
    found.push({ state: 'unknown', reason: 'index-unrecognised', subject, message: tellUnrecognised(subject), hint });
  }
  if (cjkDamage) {
    const message = [
      `${CJK_INDEX} ${oneLine(cjkDamage)}. Only Hermes can rebuild it.`,
      ...tellFailedWrites(failures),
    ].join(' ');
    const hint =
      "Set `sessions.cjk_fts: false` in Hermes's config.yaml and restart the gateway, which then stops using it.";
    found.push({ state: 'failing', reason: 'cjk-index-damaged', subject: CJK_INDEX, message, hint });
  }
  if (unswept && damage.length === 0) {
    const message = 'The pages of a replaced index are still in state.db, unused, until the gateway can be stopped.';
    const status = mayStopForSweep(context, failures) ? mendable : ({ state: 'ok' } as const);
    found.push({ ...status, reason: 'index-unswept', message });
  }
  return found.length > 0 ? found : [NO_INDEX];
}
