import { existsSync } from 'node:fs';
import { Refusal } from '../system/errors.js';
import { readText } from '../system/files.js';
import { currentAccount } from '../system/privilege.js';
import { showUnit, type Unit } from '../system/systemctl.js';
import { oneLine } from '../system/text.js';
import { unitPath, unitsWithDropIns } from '../system/unit-files.js';
import { execLine } from '../system/unit-quoting.js';
import type { HandOver } from './manifest.js';

export const DROP_IN = '50-upkeep-secrets.conf';
const UNIT_NAME = /^\w[\w@.:\\-]*\.service$/;

/** The gateways whose drop-in reads this state folder. */
export function findDropIns(stateDir: string): HandOver['gateways'] {
  const argument = execLine(['', stateDir]).replace(/^""/, '');
  return unitsWithDropIns()
    .filter((unit) => existsSync(unitPath(unit, DROP_IN)))
    .flatMap((unit) => {
      const profile = readText(unitPath(unit, DROP_IN))?.split(`${argument} `)[1]?.split('\n')[0];
      return profile ? [{ profile, unit }] : [];
    });
}

/**
 * The manifest names the units, and the agent can write the manifest. So before root touches a unit, systemd must say that
 * all of it runs as this user: the drop-in runs our code, which this user may be able to change.
 */
export async function requireOwnUnit(unit: Unit): Promise<void> {
  if (UNIT_NAME.test(unit.name) && (unit.scope === 'user' || (unit.scope === 'system' && (await runsAsUs(unit)))))
    return;
  throw new Refusal(
    'no-gateway-unit',
    `${oneLine(unit.name)} is not a unit that runs wholly as ${currentAccount().name}, so it is left alone.`,
    "Install the gateway's unit for Hermes's user with `hermes gateway install`.",
  );
}

async function runsAsUs(unit: Unit): Promise<boolean> {
  const { name, uid } = currentAccount();
  const shown = await showUnit(unit, ['User', 'PermissionsStartOnly']);
  return (
    shown !== undefined && [name, String(uid)].includes(shown.User || 'root') && shown.PermissionsStartOnly !== 'yes'
  );
}
