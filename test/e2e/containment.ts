import type { Box } from '../support/box.js';
import type { Hermes } from '../support/hermes.js';
import { printedJson } from '../support/process.js';

let errands = 0;

/** Has the agent run a shell command, and returns what the model is then told. */
export async function agentRuns(hermes: Hermes, command: string): Promise<string> {
  const { model } = hermes.box;
  const errand = `Errand ${++errands}.`;
  model.on(errand, { tool: { name: 'terminal', arguments: { command } }, times: 1 });
  await hermes.chat(errand);
  return model.turns.at(-1).body.messages.findLast(({ role }) => role === 'tool').content;
}

/** The moves of `prove`, by their results. */
export async function proved(box: Box) {
  const result = await box.upkeep('--json', 'prove');
  const { moves } = printedJson(result);
  const having = (wanted: string) => moves.filter((each) => each.result === wanted).map(({ move }) => move);
  return { code: result.code, contained: having('contained'), open: having('open'), notTested: having('not-tested') };
}
