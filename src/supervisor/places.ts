import { existsSync, realpathSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { DEFAULT_PROFILE, listProfiles, type Profile, profileOfHome } from '../hermes/home.js';
import { digestOf } from '../system/digest.js';
import { UsageError } from '../system/errors.js';
import { makePrivateDir, readText, writeAtomically } from '../system/files.js';
import { becomeAccount, findAccount, isRoot } from '../system/privilege.js';

export interface PlaceOptions {
  hermesHome?: string;
  profile?: string;
  config?: string;
}

/** Where things are. The daemon and a typed command both get it from `locate`, so they agree. */
export interface Places {
  /** Hermes's home: the default profile's folder. */
  root: string;
  /** Set when one profile alone is wanted. */
  onlyProfile?: string;
  configPath: string;
  /** A config that was asked for by name must exist. */
  isConfigNamed: boolean;
  stateDir: string;
}

/** As root, this also becomes the owner of Hermes's home: the agent can write there, so root must trust none of it. */
export function locate(options: PlaceOptions): Places {
  const { env } = process;
  const userHome = isRoot() && env.SUDO_USER ? findAccount(env.SUDO_USER).home : homedir();
  const asked = expand(options.hermesHome || env.HERMES_HOME || join(userHome, '.hermes'), userHome);
  const ownerUid = statSync(asked, { throwIfNoEntry: false })?.uid ?? Number(env.SUDO_UID ?? 0);
  if (isRoot() && ownerUid !== 0) becomeAccount(findAccount(ownerUid));

  const named = profileOfHome(asked);
  const root = existsSync(named.root) ? realpathSync(named.root) : named.root;
  const configHome = env.XDG_CONFIG_HOME || join(homedir(), '.config');
  const stateHome = env.XDG_STATE_HOME || join(homedir(), '.local/state');
  return {
    root,
    onlyProfile: options.profile?.toLowerCase() ?? (named.name === DEFAULT_PROFILE ? undefined : named.name),
    configPath: expand(options.config ?? join(configHome, 'hermes-upkeep/config.yaml'), userHome),
    isConfigNamed: options.config !== undefined,
    stateDir: stateDirFor(root, resolve(env.STATE_DIRECTORY?.split(':')[0] || join(stateHome, 'hermes-upkeep'))),
  };
}

export function selectedProfiles({ root, onlyProfile }: Places): Profile[] {
  if (!statSync(root, { throwIfNoEntry: false })?.isDirectory()) {
    throw new UsageError(`There is no Hermes home at ${root}.`, 'Name yours with --hermes-home DIR.');
  }
  const all = listProfiles(root);
  const selected = all.filter(({ name }) => onlyProfile === undefined || name === onlyProfile);
  if (selected.length > 0) return selected;
  throw new UsageError(`${root} has no profile "${onlyProfile}". It has: ${all.map(({ name }) => name).join(', ')}.`);
}

export function lockPath({ stateDir }: Pick<Places, 'stateDir'>, name: string): string {
  return join(stateDir, 'locks', `${name}.lock`);
}

/** The first home gets the folder itself and any other a folder inside it, so their budgets and backups never mix. */
function stateDirFor(root: string, base: string): string {
  const claim = join(makePrivateDir(base), 'hermes-home');
  const owner = readText(claim)?.slice(0, -1);
  if (owner === undefined && existsSync(root)) writeAtomically(claim, `${root}\n`);
  const isFirst = owner === undefined || owner === root;
  const dir = isFirst ? base : join(base, 'homes', digestOf(root));
  makePrivateDir(join(dir, 'locks'));
  return dir;
}

/** A tilde in a variable or after `=` reaches us unexpanded. */
function expand(path: string, home: string): string {
  return resolve(path.replace(/^~(?=\/|$)/, () => home));
}
