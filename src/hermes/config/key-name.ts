/** A path into the config as people write it: `custom_providers[0].api_key`. */
export function keyName(path: readonly (string | number)[]): string {
  return path.map((part, at) => (typeof part === 'number' ? `[${part}]` : at > 0 ? `.${part}` : part)).join('');
}
