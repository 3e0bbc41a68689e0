/** The keys and list positions that lead to a value. */
export type KeyPath = readonly (string | number)[];

/** As people write it: `custom_providers[0].api_key`. */
export function formatPath(parts: KeyPath): string {
  return parts.map((part, index) => (typeof part === 'number' ? `[${part}]` : index ? `.${part}` : part)).join('');
}
