/** Keeps one value for each key, and makes it anew when the key's stamp has changed. A `make` that throws keeps nothing. */
export function stampCache<Value>(): (key: string, stamp: string, make: () => Value) => Value {
  const entries = new Map<string, { stamp: string; value: Value }>();
  return (key, stamp, make) => {
    const known = entries.get(key);
    if (known?.stamp === stamp) return known.value;
    const value = make();
    entries.set(key, { stamp, value });
    return value;
  };
}
