import type { Profile } from '../home.js';
import { detectTraits } from '../source.js';

const COMPRESSOR = 'agent/context_compressor.py';

const TRAITS = {
  /** A ratio under 0.75 is raised for a window under 512,000. */
  raisesSmallWindows: { file: COMPRESSOR, text: '_SMALL_CTX_WINDOW_LIMIT' },
  /** The least trigger, 64,000, gives way to 85% of the budget. */
  capsMinimum: { file: COMPRESSOR, text: 'trigger_cap' },
  readsModelThresholds: { file: COMPRESSOR, text: 'model_thresholds' },
  readsThresholdTokens: { file: COMPRESSOR, text: 'threshold_tokens_cap' },
  readsMaxTokens: { file: 'agent/agent_init.py', text: '.get("max_tokens")' },
  readsModelOverrides: { file: 'agent/models_dev.py', text: 'model_overrides' },
  /** `context_length` on a provider entry itself counts for its models. */
  readsProviderWindow: { file: 'hermes_cli/config_providers.py', text: '_int(entry.get("context_length"))' },
  /** A summarizer that is the main model takes the main model's window. */
  summarizerInherits: { file: 'agent/conversation_compression.py', text: '_aux_inherits_main_route' },
};

/** The ways in which releases of Hermes differ over windows and compaction. */
export type WindowRules = Record<keyof typeof TRAITS, boolean> & { isAssumed?: true };

/** Where the source is out of reach, Hermes is taken to be a recent one. */
const ASSUMED: WindowRules = {
  raisesSmallWindows: true,
  capsMinimum: true,
  readsModelThresholds: true,
  readsThresholdTokens: true,
  readsMaxTokens: true,
  readsModelOverrides: true,
  readsProviderWindow: true,
  summarizerInherits: true,
  isAssumed: true,
};

export async function findWindowRules(profile: Profile): Promise<WindowRules> {
  return (await detectTraits(profile, TRAITS)) ?? ASSUMED;
}
