import type { Command } from 'commander';
import { listProfiles } from '../../hermes/home.js';
import { loadLastGoodConfig } from '../../supervisor/config/load.js';
import { gatewayUnits } from '../../supervisor/install/grant.js';
import { findLeftovers, planUninstall } from '../../supervisor/install/uninstall.js';
import { currentAccount } from '../../system/privilege.js';
import { paint, print, printJson } from '../output.js';
import { withExamples } from '../program.js';
import { runSteps } from '../run-steps.js';
import { openSession } from '../session.js';

export function define(command: Command): void {
  withExamples(command, ['uninstall', 'uninstall --dry-run'])
    .option('--dry-run', 'print the plan, and change nothing')
    .option('-y, --yes', 'do not ask')
    .action(async () => {
      const session = await openSession(command, { keepRoot: true, load: loadLastGoodConfig });
      const { places, config } = session;
      const { json, dryRun } = session.options;
      const account = currentAccount();
      // Hermes's home may be gone already.
      const profiles = listProfiles(places.root);
      const steps = await runSteps(session, await planUninstall(account));
      const warnings = await findLeftovers(await gatewayUnits(profiles, config.gateway), account);
      if (json) return printJson({ uninstalled: !dryRun, steps, warnings });
      if (steps.length === 0) print('hermes-upkeep is not installed.');
      else print(`Backups and history stay in ${places.stateDir}.`);
      for (const warning of warnings) print(paint('unknown', '! '), warning);
    });
}
