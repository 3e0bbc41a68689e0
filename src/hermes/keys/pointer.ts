import { isRecord, shellWord } from '../../system/text.js';
import { editConfig } from '../config/edit.js';
import { configPath, readConfigFile, valueAt } from '../config/read.js';
import { readEnv } from '../dotenv.js';
import { editEnv } from '../dotenv-edit.js';
import type { Profile } from '../home.js';
import { commandFileIn, MANAGED_DIR, type Route } from './folder.js';

// The pointer is in the profile's own files and not in the gateway's unit. A Kanban worker inherits the environment of
// whichever gateway started it, and would otherwise run on that profile's keys.

/** Where the route now leads, whoever set it: a folder for `managed`, a command line for `command`. */
export function pointerOf(profile: Profile, route: Route): string | undefined {
  const pointer =
    route === 'managed'
      ? readEnv(profile).get(MANAGED_DIR)
      : valueAt(readConfigFile(configPath(profile)), 'secrets.command.command');
  return typeof pointer === 'string' && pointer ? pointer : undefined;
}

export function pointsAt(profile: Profile, route: Route, folder: string): boolean {
  return pointerOf(profile, route) === (route === 'managed' ? folder : commandFor(folder));
}

/** Has every Hermes process of this profile read its keys from the folder. */
export function point(profile: Profile, route: Route, folder: string): void {
  if (route === 'command') {
    // Without `override_existing` some versions lose the keys after their first cron job.
    const settings = {
      enabled: true,
      command: commandFor(folder),
      override_existing: true,
      helper_timeout_seconds: 30,
    };
    const changes = Object.entries(settings)
      .map(([key, value]) => ({ set: `secrets.command.${key}`, value }))
      .filter(({ set, value }) => valueAt(readConfigFile(configPath(profile)), set) !== value);
    editConfig(profile, changes);
  } else if (!pointsAt(profile, route, folder)) {
    editEnv(profile, { remove: [MANAGED_DIR], append: new Map([[MANAGED_DIR, folder]]) });
  }
}

export function unpoint(profile: Profile, route: Route, folder: string): void {
  if (!pointsAt(profile, route, folder)) return;
  if (route === 'managed') {
    editEnv(profile, { remove: [MANAGED_DIR] });
    return;
  }
  const sources = valueAt(readConfigFile(configPath(profile)), 'secrets');
  editConfig(profile, [
    { remove: isRecord(sources) && Object.keys(sources).length > 1 ? 'secrets.command' : 'secrets' },
  ]);
}

function commandFor(folder: string): string {
  return `/bin/cat ${shellWord(commandFileIn(folder))}`;
}
