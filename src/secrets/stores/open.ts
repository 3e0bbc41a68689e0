import type { Store, StoreName } from './store.js';

/** Loaded on demand: the gateway waits for the hand-over, which seldom needs more than one. */
export async function openStore(name: StoreName): Promise<Store> {
  if (name === 'creds') return (await import('./creds.js')).credsStore;
  if (name === 'keyring') return (await import('./keyring.js')).keyringStore;
  return (await import('./desktop.js')).desktopStore;
}
