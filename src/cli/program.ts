import { createRequire } from 'node:module';
import { Command } from 'commander';
import { COMMANDS } from './command-list.js';

export function createProgram(): Command {
  const { version } = createRequire(import.meta.url)('../../package.json');
  const program = new Command('hermes-upkeep')
    .description('Keeps an always-on Hermes Agent healthy.')
    .version(version)
    .option('--hermes-home <dir>', "Hermes's home (default: $HERMES_HOME, else ~/.hermes)")
    .option('--profile <name>', 'one profile (default: all)')
    .option('--config <file>', 'our config (default: ~/.config/hermes-upkeep/config.yaml, if there)')
    .option('--json', 'print JSON')
    .configureHelp({ showGlobalOptions: true })
    .showHelpAfterError('Add --help for the usage.')
    .helpCommand(false)
    .exitOverride()
    .hook('preSubcommand', (_, command) => defineCommand(command));
  for (const [name, summary] of Object.entries(COMMANDS)) {
    program
      .command(name, { hidden: summary === '' })
      .summary(summary)
      .description(summary);
  }
  return withExamples(program, ['check', 'install', 'status', 'repair --dry-run']).addHelpText(
    'after',
    '\nExit codes: 0 well or done; 1 failing, failed or refused; 2 wrong usage or config;\n3 nothing failing, but something could not be determined.',
  );
}

export async function defineCommand(command: Command): Promise<void> {
  const module: { define(command: Command): void } = await import(`./commands/${command.name()}.js`);
  module.define(command);
}

/** Each example is what follows `hermes-upkeep`. */
export function withExamples(command: Command, examples: string[]): Command {
  return command.addHelpText(
    'after',
    `\nExamples:\n${examples.map((example) => `  hermes-upkeep ${example}`).join('\n')}`,
  );
}
