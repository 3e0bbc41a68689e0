export const REDACTED = '[redacted]';

/** Shorter values would match ordinary words. */
const MIN_KNOWN_LENGTH = 6;
const known = new Set<string>();

const SHAPES: [RegExp, string][] = [
  [/(?<!\d)\d{6,12}:[\w-]{30,}/g, REDACTED],
  [/\b(?:sk-|gh[pousr]_|github_pat_|xox[a-z]-|hf_|AKIA|AIza)[\w-]{16,}/g, REDACTED],
  [/(\bBearer )[\w.~+/=-]{8,}/gi, `$1${REDACTED}`],
  [/(:\/\/[^\s/:@]{0,256}:)[^\s/@]{1,256}@/g, `$1${REDACTED}@`],
];

/** From now on `redact` removes this exact value. */
export function rememberSecret(value: string): void {
  if (value.length >= MIN_KNOWN_LENGTH) known.add(value);
}

/** Every text that leaves the process or is stored passes through here. */
export function redact(text: string): string {
  let clean = text;
  for (const value of known) clean = clean.replaceAll(value, REDACTED);
  for (const [shape, replacement] of SHAPES) clean = clean.replace(shape, replacement);
  return clean;
}
