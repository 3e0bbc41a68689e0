export type Settings = Record<string, unknown>;

/** Lays `changes` over `base`, mapping by mapping. An undefined value removes the key. */
export function merge(base: Settings, changes: Settings): Settings {
  const merged = { ...base };
  for (const [key, value] of Object.entries(changes)) {
    const old = merged[key];
    if (value === undefined) delete merged[key];
    else merged[key] = isMapping(old) && isMapping(value) ? merge(old, value) : value;
  }
  return merged;
}

function isMapping(value: unknown): value is Settings {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
