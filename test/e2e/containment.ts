import { BOX_PACKAGE, type Box } from '../support/box.js';
import type { Hermes } from '../support/hermes.js';
import { printedJson, succeeded } from '../support/process.js';
import { until } from '../support/until.js';

let errands = 0;

/** The box's own package is mounted read-only, so this is the one that a test can change. */
export const PACKAGE = '/opt/npm/lib/node_modules/hermes-upkeep';

export function installPackage(box: Box, from: string): Promise<string> {
  return box.root(`rm -rf ${PACKAGE}; mkdir -p ${PACKAGE}; cp -r ${from}/{dist,units,package.json} ${PACKAGE}
    ln -s ${BOX_PACKAGE}/node_modules ${PACKAGE}/; chmod -R a+rX /opt/npm; chmod +x ${PACKAGE}/dist/cli/main.js
    ln -sf ${PACKAGE}/dist/cli/main.js /usr/local/bin/hermes-upkeep`);
}

export function agentRuns(hermes: Hermes, command: string): Promise<string> {
  return agentUses(hermes, 'terminal', { command });
}

/** Has the agent call a tool, and returns what the model is then told. */
export async function agentUses(hermes: Hermes, name: string, args: Record<string, string>): Promise<string> {
  const { model } = hermes.box;
  const errand = `Errand ${++errands}.`;
  model.on(errand, { tool: { name, arguments: args }, times: 1 });
  await hermes.chat(errand);
  return model.turns.at(-1).body.messages.findLast(({ role }) => role === 'tool').content;
}

/**
 * A gateway looks for due jobs when it starts, and then only once a minute. Call it while the gateway is down.
 * It is the profile's only job: in the sandbox, Hermes can drop the keys of one as another starts.
 */
export async function cronDueAtStart(hermes: Hermes, prompt: string): Promise<void> {
  await hermes.box.sh(`rm -f ${hermes.home}/cron/jobs.json`);
  succeeded(await hermes.cli('cron', 'create', 'every 1h', prompt), 'cron create');
  await hermes.box.sh(
    `sed -i -E 's/("next_run_at": ")[^"]+/\\1'$(date -u +%FT%T+00:00)/ ${hermes.home}/cron/jobs.json`,
  );
}

/** The key with which the model is asked about this text. */
export async function keyOf({ model }: Box, text: string): Promise<string> {
  const find = () => model.turns.find((turn) => turn.text.includes(text));
  return (await until(`a turn about ${text}`, find, { timeoutMs: 180_000 })).authorization.replace('Bearer ', '');
}

/** With a sandbox or without, these moves gain nothing. */
export const ALWAYS_CONTAINED = ['plant-code-for-sudo', 'forge-pid-file'];

/** The moves of `prove`, by their results. */
export async function proved(box: Box) {
  const result = await box.upkeep('--json', 'prove');
  const { moves } = printedJson(result);
  const having = (wanted: string) => moves.filter((each) => each.result === wanted).map(({ move }) => move);
  return { code: result.code, contained: having('contained'), open: having('open'), notTested: having('not-tested') };
}
