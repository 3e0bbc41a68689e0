import { existsSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, join } from 'node:path';
import { HOUR } from '../../system/duration.js';
import { ageMs, allPids, commandLine, environment, processInfo } from '../../system/proc.js';
import type { Profile } from '../home.js';

/** An update that has taken longer than this is stuck, or has left its marker behind. */
const LONGEST_UPDATE_MS = HOUR;
const UPDATE_MARKERS = ['.update_pending.json', '.update_pending.claimed.json'];
const HERMES_PROGRAM = /^(hermes|hermes_cli\.main)$/;

/** `hermes pause`. In the default profile it binds them all. */
export function isHermesPaused({ dir, root }: Profile): boolean {
  return [dir, root].some((folder) => existsSync(join(folder, 'ESTOP')));
}

/** `hermes -p NAME gateway stop`, where one gateway serves every profile. */
export function isProfileParked({ dir }: Profile): boolean {
  return existsSync(join(dir, 'gateway.parked'));
}

/** `hermes update` in a terminal, or `/update` in a chat. It scans every process, so ask only when it matters. */
export function isUpdating(host: Profile): boolean {
  const markedAt = UPDATE_MARKERS.map((name) => statSync(join(host.dir, name), { throwIfNoEntry: false })?.mtimeMs);
  return markedAt.some((at = 0) => Date.now() - at < LONGEST_UPDATE_MS) || allPids().some(isUpdater);
}

function isUpdater(pid: number): boolean {
  const words = commandLine(pid);
  const program = words.findIndex((word) => HERMES_PROGRAM.test(basename(word)));
  const [first, , third] = words.slice(program + 1);
  const verb = first === '-p' || first === '--profile' ? third : first;
  const running = program >= 0 && verb === 'update' && processInfo(pid);
  if (!running || ageMs(running) > LONGEST_UPDATE_MS) return false;
  // Another account updates a Hermes of its own. One that is closed to us may be sudo, and then it is ours.
  return (environment(pid)?.get('HOME') ?? homedir()) === homedir();
}
