/** A field of outside data, if it is text and not blank. */
export function textIn(value: unknown): string | undefined {
  return typeof value === 'string' && value.trim() ? value : undefined;
}

/** An ISO time in outside data, as epoch milliseconds. */
export function timeIn(value: unknown): number | undefined {
  return Date.parse(textIn(value) ?? '') || undefined;
}

export function numberIn(value: unknown): number | undefined {
  return typeof value === 'number' ? value : undefined;
}
