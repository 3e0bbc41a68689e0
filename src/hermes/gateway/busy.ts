import { existsSync } from 'node:fs';
import { inChild } from '../../system/child.js';
import { allPids, cgroupOf, commandLine, processInfo } from '../../system/proc.js';
import { type Profile, stateDbPath } from '../home.js';
import { gatewayProcess, readGatewayState } from './process.js';
import { servedProfiles } from './served.js';

export interface Work {
  turns: number;
  cards: number;
}

const WORKER_PROMPT = /^work kanban task \S+$/;

/** What a stop of this gateway would cut short. Pass the profile that `gatewayHost` gives. */
export async function whatKeepsBusy(host: Profile, signal?: AbortSignal): Promise<Work> {
  const gateway = gatewayProcess(host);
  if (!gateway) return { turns: 0, cards: 0 };
  const turns = readGatewayState(host)?.activeAgents ?? 0;
  const cards = countWorkers(gateway.pid);
  // The database costs a process, so it is asked only when all else says that the gateway is idle.
  if (turns > 0 || cards > 0) return { turns, cards };
  const stores = servedProfiles(host).map(stateDbPath).filter(existsSync);
  const admissions = inChild<typeof import('./admissions.js')>(new URL('./admissions.js', import.meta.url), { signal });
  return { turns: await admissions.countStartedTurns(stores), cards };
}

/** Processes and not cards, since a card stays `running` for a while after its worker has gone. */
function countWorkers(gateway: number): number {
  const cgroup = cgroupOf(gateway);
  const sharesUnit = (pid: number): boolean => cgroup?.endsWith('.service') === true && cgroupOf(pid) === cgroup;
  return allPids()
    .filter((pid) => commandLine(pid).some((word) => WORKER_PROMPT.test(word)))
    .filter((pid) => processInfo(pid)?.parent === gateway || sharesUnit(pid)).length;
}
