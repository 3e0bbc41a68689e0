import { formatCount, isRecord, oneLine } from '../../system/text.js';
import { valueAt } from '../config/read.js';
import { type ModelEndpoint, textReader } from './endpoint.js';
import { countAt, MINIMUM_WINDOW, toCount, type WindowSetup } from './window-settings.js';

/** Where Hermes compacts a session. */
interface Trigger {
  tokens: number;
  /** How it comes about, a sentence for each rule that applied. */
  steps: string[];
}

const DEFAULT_RATIO = 0.5;
const SMALL_WINDOW = 512_000;
const SMALL_WINDOW_RATIO = 0.75;
const LAST_RESORT_RATIO = 0.85;

/** Why Hermes's usual rules do not decide when this profile compacts, if they do not. */
export function whyNoTrigger({ config, variables }: WindowSetup, { provider }: ModelEndpoint): string | undefined {
  const enabled = valueAt(config, 'compression.enabled');
  if (enabled !== undefined && !/^(true|1|yes)$/i.test(String(enabled))) {
    return 'Compaction is switched off by compression.enabled.';
  }
  const engine = textReader(config, variables)(['context', 'engine']) || 'compressor';
  if (engine !== 'compressor') return `The context engine ${oneLine(engine, 60)} decides when to compact.`;
  return provider === 'openai-codex' ? 'Hermes has compaction thresholds of its own for Codex models.' : undefined;
}

/** Follows Hermes from the windows that it believes in to the size at which it compacts. */
export function compactionTrigger(
  setup: WindowSetup,
  main: ModelEndpoint,
  window: number,
  summarizer?: number,
): Trigger {
  const { rules } = setup;
  const { source, ratio: asked } = askedRatio(setup, main);
  const isRaised = rules.raisesSmallWindows && window < SMALL_WINDOW && asked < SMALL_WINDOW_RATIO;
  const ratio = isRaised ? SMALL_WINDOW_RATIO : asked;
  const raise = isRaised ? `, which Hermes raises to ${ratio} for a window under ${formatCount(SMALL_WINDOW)}` : '';
  const reserved = reservedForOutput(setup, main);
  const budget = reserved < window ? window - reserved : window;
  const less = budget < window ? ` less ${formatCount(reserved)} for max_tokens` : '';

  let tokens = Math.trunc(budget * ratio);
  const steps = [
    `${source} is ${asked}${raise}.`,
    `${ratio} of ${formatCount(window)}${less} is ${formatCount(tokens)}.`,
  ];
  const moveTo = (next: number, why: string): void => {
    if (next !== tokens) steps.push(`${why} ${next > tokens ? 'raises' : 'lowers'} that to ${formatCount(next)}.`);
    tokens = next;
  };

  const lastResort = Math.trunc(budget * LAST_RESORT_RATIO);
  moveTo(Math.max(tokens, Math.min(MINIMUM_WINDOW, rules.capsMinimum ? lastResort : Infinity)), "Hermes's minimum");
  if (tokens >= budget) moveTo(Math.max(1, lastResort), 'As no request gets that large, the 85% rule');
  const limit = rules.readsThresholdTokens ? countAt(setup, ['compression', 'threshold_tokens']) : undefined;
  moveTo(Math.min(tokens, limit ?? tokens), 'compression.threshold_tokens');
  moveTo(Math.min(tokens, summarizer ?? tokens), "The summarizer's window");
  return { tokens, steps };
}

function askedRatio(
  { config, rules }: WindowSetup,
  { model, provider }: ModelEndpoint,
): { source: string; ratio: number } {
  const perModel = valueAt(config, 'compression.model_thresholds');
  // A key may be limited to one provider, as `provider:text`.
  const textOf = (key: string): string => (key.startsWith(`${provider}:`) ? key.slice(provider.length + 1) : key);
  const [best] = Object.entries(rules.readsModelThresholds && isRecord(perModel) ? perModel : {})
    .map(([key, ratio]) => ({ key, ratio, text: textOf(key) }))
    .filter(({ text, ratio }) => text && model.includes(text) && typeof ratio === 'number')
    .sort((a, b) => b.text.length - a.text.length || b.key.length - a.key.length);
  if (best) return { source: `compression.model_thresholds.${oneLine(best.key, 60)}`, ratio: Number(best.ratio) };
  if (/(^|\/)trinity-large-thinking$/i.test(model)) return { source: "Hermes's threshold for this model", ratio: 0.75 };
  const ratio = Number(valueAt(config, 'compression.threshold') ?? DEFAULT_RATIO);
  return { source: 'compression.threshold', ratio: Number.isFinite(ratio) ? ratio : DEFAULT_RATIO };
}

function reservedForOutput(setup: WindowSetup, { providerEntry }: ModelEndpoint): number {
  if (!setup.rules.readsMaxTokens) return 0;
  const ownKeys = providerEntry ? ['max_output_tokens', 'max_tokens'].map((key) => [...providerEntry, key]) : [];
  const fromEnvironment = toCount(setup.variables('HERMES_MAX_TOKENS'), setup.variables);
  const configured = [['model', 'max_tokens'], ...ownKeys].map((path) => countAt(setup, path));
  return [fromEnvironment, ...configured].find(Boolean) ?? 0;
}
