export type Some<Value> = [Value, ...Value[]];

/** `Map.groupBy`, which Node 20 lacks. */
export function groupBy<Value>(values: Iterable<Value>, keyOf: (value: Value) => string): Map<string, Some<Value>> {
  const groups = new Map<string, Some<Value>>();
  for (const value of values) {
    const key = keyOf(value);
    if (!groups.get(key)?.push(value)) groups.set(key, [value]);
  }
  return groups;
}
