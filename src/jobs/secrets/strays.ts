import { existsSync } from 'node:fs';
import { readEnvOrNothing } from '../../hermes/dotenv.js';
import type { Profile } from '../../hermes/home.js';
import { isSecretVariable } from '../../secrets/detect.js';
import { readKeys } from '../../secrets/keys.js';
import type { Manifest } from '../../secrets/manifest.js';
import type { Needle } from '../../secrets/scan/search.js';
import { inChild } from '../../system/child.js';
import { oneLine } from '../../system/text.js';
import type { LookContext } from '../job.js';
import type { SecretsObservation } from './job.js';

type Search = typeof import('../../secrets/scan/search.js');
type Strays = ReturnType<Search['searchForKeys']>;

/** Shorter keys turn up in large files by chance. */
const MIN_LENGTH = 12;
const MAX_STRAYS = 100;

/** Keys that we know, in any other file of the profile. Only a deep look searches; the others repeat what it found. */
export async function lookForStrays(
  { pass, memory, signal, progress }: LookContext<unknown>,
  profile: Profile,
  manifest: Manifest | undefined,
  reportedAlready: string[],
): Promise<SecretsObservation[]> {
  const key = `strays:${profile.name}`;
  if (pass === 'deep') {
    progress(`Searching the files of profile ${profile.name}`);
    const needles = await knownKeys(profile, manifest);
    const search = inChild<Search>(new URL('../../secrets/scan/search.js', import.meta.url), {
      signal,
      background: true,
    });
    const strays = needles.length > 0 ? await search.searchForKeys(profile.dir, needles) : [];
    memory.set(key, strays.filter(({ path }) => !reportedAlready.includes(path)).slice(0, MAX_STRAYS));
  }
  return (memory.get<Strays>(key) ?? [])
    .filter(({ path }) => existsSync(path))
    .map(({ path, name }) => ({
      state: 'failing',
      reason: 'plaintext-key',
      title: 'keys in plaintext',
      subject: name,
      message: `${oneLine(path)} holds ${name} in plaintext.`,
      hint: 'Get a new key from its issuer and store it with `hermes-upkeep secrets set`, then run `hermes-upkeep secrets scan`.',
    }));
}

async function knownKeys(profile: Profile, manifest: Manifest | undefined): Promise<Needle[]> {
  const stored = await readKeys(manifest?.keys.filter((key) => key.profile === profile.name) ?? []);
  const plain = [...readEnvOrNothing(profile)].filter(([name, value]) => isSecretVariable(name, value));
  return [
    ...stored.map(({ name, value }) => ({ name, value: value?.reveal() ?? '' })),
    ...plain.map(([name, value]) => ({ name, value })),
  ].filter(({ value }) => value.length >= MIN_LENGTH);
}
