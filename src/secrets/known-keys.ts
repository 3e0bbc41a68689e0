import { readHermesConfig, valueAt } from '../hermes/config/read.js';
import type { Profile } from '../hermes/home.js';
import { findSecretsIn } from './detect.js';
import { keysFingerprint } from './lookup.js';
import { rememberSecret } from './redact.js';

/** Makes `redact` remove the profile's own keys, whatever their shape. A file that cannot be read is passed over. */
export async function rememberKeysOf(profile: Profile, stateDir: string): Promise<void> {
  const fromConfig = async (): Promise<void> => {
    const config = readHermesConfig(profile);
    for (const { path } of findSecretsIn(config)) rememberSecret(String(valueAt(config, path)));
  };
  // Reading a key is what makes it known.
  await Promise.allSettled([keysFingerprint(profile, stateDir), fromConfig()]);
}
