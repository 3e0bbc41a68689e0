import { compactionTrigger, whyNoTrigger } from '../../hermes/context/compaction.js';
import type { Setup } from '../../hermes/context/setup.js';
import { formatCount, oneLine } from '../../system/text.js';
import type { Survey } from './survey.js';

interface CompactionText {
  /** Where compaction fires, and why. */
  inFull: string;
  /** One sentence, if the point is not where the servers' own windows would put it. */
  inBrief?: string;
}

export function describeCompaction(setup: Setup, { main, summarizer }: Survey): CompactionText {
  const exception = whyNoTrigger(setup, main.endpoint);
  if (exception) return { inFull: exception };
  if (!main.believed)
    return { inFull: 'Hermes looks the window up by itself, so where it compacts is not known here.' };

  const { tokens, steps } = compactionTrigger(setup, main.endpoint, main.believed, summarizer.believed);
  const caveat = setup.rules.isAssumed
    ? ["Hermes's source was not found, so the rules of recent releases are assumed."]
    : [];
  const inFull = [`Compaction fires at ${formatCount(tokens)} tokens.`, ...steps, ...caveat].join(' ');

  const [served = main.believed, servedSummarizer] = [main, summarizer].map(({ answer, believed }) =>
    answer.kind === 'window' ? answer.tokens : believed,
  );
  if (tokens >= served) {
    return { inFull, inBrief: `Requests overflow before compaction fires, at ${formatCount(tokens)} tokens.` };
  }
  const due = compactionTrigger(setup, main.endpoint, served, servedSummarizer).tokens;
  const inBrief = `Compaction fires at ${formatCount(tokens)} tokens instead of ${formatCount(due)}.`;
  return due === tokens ? { inFull } : { inFull, inBrief };
}

/** A summarizer's window need not be wrong to be the reason why sessions compact so often. */
export function describeSmallSummarizer(setup: Setup, { main, summarizer }: Survey): string | undefined {
  if (!main.believed || !summarizer.believed || whyNoTrigger(setup, main.endpoint)) return undefined;
  const unlowered = compactionTrigger(setup, main.endpoint, main.believed).tokens;
  if (summarizer.believed >= unlowered) return undefined;
  const source = summarizer.winner ? oneLine(summarizer.winner.key, 200) : "the summarizer's window";
  const [early, due] = [summarizer.believed, unlowered].map(formatCount);
  return `Possible cause: ${source} makes Hermes compact at ${early} tokens instead of ${due}.`;
}
