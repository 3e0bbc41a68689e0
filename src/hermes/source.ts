import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { HOUR } from '../system/duration.js';
import { listDir, MIB, readBytes, stampOf } from '../system/files.js';
import { stampCache } from '../system/stamp-cache.js';
import type { Profile } from './home.js';
import { findHermesPython } from './installation.js';

/** A behaviour of Hermes, told by a piece of text in one of its source files. */
interface Trait {
  file: string;
  text: string;
}

const LANDMARK = 'agent/context_compressor.py';
const MAX_SOURCE_BYTES = 4 * MIB;

const places = new Map<string, { dir?: string; foundAt: number }>();
const cachedAnswer = stampCache<boolean>();

/**
 * Which of these traits the installed Hermes has, or undefined if its source is out of reach, as in a container.
 * The source is searched as text and never run. While it is unchanged, each trait costs a `stat`.
 */
export async function detectTraits<Name extends string>(
  profile: Profile,
  traits: Record<Name, Trait>,
): Promise<Record<Name, boolean> | undefined> {
  const dir = await findSource(profile);
  if (!dir) return undefined;
  const found = Object.entries<Trait>(traits).map(([name, { file, text }]) => [name, contains(join(dir, file), text)]);
  return Object.fromEntries(found);
}

/** The search may have to ask systemd, so its result is kept for as long as it holds. */
async function findSource(profile: Profile): Promise<string | undefined> {
  const known = places.get(profile.root);
  if (known && (known.dir ? holdsSource(known.dir) : Date.now() - known.foundAt < HOUR)) return known.dir;
  const python = await findHermesPython(profile);
  const dir = [...(python ? placesNear(python) : []), join(profile.root, 'hermes-agent')].find(holdsSource);
  places.set(profile.root, { dir, foundAt: Date.now() });
  return dir;
}

/** A wheel puts the source inside the venv; the installer puts the venv inside the source. */
function placesNear(python: string): string[] {
  const venv = dirname(dirname(python));
  const versions = listDir(join(venv, 'lib')).filter((name) => name.startsWith('python'));
  return [...versions.map((version) => join(venv, 'lib', version, 'site-packages')), dirname(venv)];
}

function holdsSource(dir: string): boolean {
  return existsSync(join(dir, LANDMARK));
}

function contains(path: string, text: string): boolean {
  return cachedAnswer(
    `${path}\n${text}`,
    stampOf(path),
    () => readBytes(path, MAX_SOURCE_BYTES)?.includes(text) ?? false,
  );
}
