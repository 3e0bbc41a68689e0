import { copyFileSync, existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as z from 'zod';
import { KEY_ROUTES } from '../hermes/keys/folder.js';
import { unitShape } from '../hermes/shapes.js';
import { KnownError, unlessKnown } from '../system/errors.js';
import { makePrivateDir, readText, writeAtomically } from '../system/files.js';
import { parseJson } from '../system/json.js';
import { type KeyId, STORE_NAMES, unlockedKeys } from './stores/store.js';

export const keyShape = z.object({
  profile: z.string().regex(/^[\w-]+$/),
  name: z.string().regex(/^\w+$/),
  store: z.enum(STORE_NAMES),
});

const handOverShape = z.object({
  /** In memory, with a folder for each profile. */
  dir: z.string(),
  /** `policyDir` is the administrator's managed folder, whose place ours takes. */
  profiles: z.record(z.string(), z.object({ route: z.enum(KEY_ROUTES), policyDir: z.string() })),
  /** The gateways that have our drop-in. */
  gateways: z.array(z.object({ profile: z.string(), unit: unitShape })),
});

/** Which keys a Hermes home has, and where: what tells a key that vanished from one that never was. It holds no values. */
export const manifestShape = z.object({
  root: z.string(),
  keys: z.array(keyShape),
  handOver: handOverShape.optional(),
});

export type StoredKey = z.output<typeof keyShape>;
export type HandOver = z.output<typeof handOverShape>;
export type Manifest = z.output<typeof manifestShape>;

export const REBUILD = 'Run `hermes-upkeep secrets migrate` to rebuild it.';

export function manifestPath(stateDir: string): string {
  return join(stateDir, 'secrets.json');
}

/** In memory too. It exists only while Hermes's code is asked which keys it would have. */
export function rehearsalFolder({ dir }: HandOver): string {
  return join(dirname(dir), 'rehearsal');
}

/** Throws for a damaged file, which must not pass for one without keys. */
export function readManifest(stateDir: string): Manifest | undefined {
  if (!isDamaged(stateDir)) return intactManifest(stateDir);
  const message = `${manifestPath(stateDir)} is damaged. The keys are still in their stores.`;
  throw new KnownError('file-malformed', message, REBUILD);
}

/** Undefined if the file is gone or damaged. */
export function intactManifest(stateDir: string): Manifest | undefined {
  const text = textOf(stateDir);
  return text ? manifestShape.safeParse(parseJson(text)).data : undefined;
}

export function isDamaged(stateDir: string): boolean {
  return existsSync(manifestPath(stateDir)) && !intactManifest(stateDir);
}

/** The listed keys. For a damaged file, its entries that are still whole, and the keys that systemd has decrypted. */
export function listedKeys(stateDir: string): StoredKey[] {
  if (!isDamaged(stateDir)) return intactManifest(stateDir)?.keys ?? [];
  const entries = textOf(stateDir)?.match(/\{[^{}]*\}/g) ?? [];
  const whole = entries.flatMap((entry) => keyShape.safeParse(parseJson(entry)).data ?? []);
  return withKeys({ root: '', keys: unlockedKeys() }, whole).keys;
}

/** A damaged file is kept beside the new one: it may name keys that could not be made out. */
export function writeManifest(stateDir: string, manifest: Manifest): void {
  const path = manifestPath(makePrivateDir(stateDir));
  if (isDamaged(stateDir)) copyFileSync(path, `${path}.damaged`);
  writeAtomically(path, `${JSON.stringify(manifest, undefined, 2)}\n`);
}

/** With these keys added, or in the place of those that have their names. */
export function withKeys(manifest: Manifest, keys: StoredKey[]): Manifest {
  const others = manifest.keys.filter((old) => !keys.some((key) => isSameKey(old, key)));
  return { ...manifest, keys: [...others, ...keys.map(({ profile, name, store }) => ({ profile, name, store }))] };
}

export function isSameKey(a: KeyId, b: KeyId): boolean {
  return a.profile === b.profile && a.name === b.name;
}

function textOf(stateDir: string): string | undefined {
  return unlessKnown(() => readText(manifestPath(stateDir)));
}
