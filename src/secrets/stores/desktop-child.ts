import { createRequire } from 'node:module';

/** Declared here, so that the build does not depend on an optional package. */
interface Keytar {
  getPassword(service: string, account: string): Promise<string | null>;
  setPassword(service: string, account: string, password: string): Promise<void>;
  deletePassword(service: string, account: string): Promise<boolean>;
}

const SERVICE = 'hermes-upkeep';
const keytar: Keytar = createRequire(import.meta.url)('@github/keytar');

export function get(account: string): Promise<string | null> {
  return keytar.getPassword(SERVICE, account);
}

export function set(account: string, value: string): Promise<void> {
  return keytar.setPassword(SERVICE, account, value);
}

export function remove(account: string): Promise<boolean> {
  return keytar.deletePassword(SERVICE, account);
}
