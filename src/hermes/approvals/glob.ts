type Step = '*' | ((character: string) => boolean);

/** A set is `[`, perhaps `!`, at least one character of which the first may be `]`, and `]`. */
const TOKEN = /\[(?:!.|[^!])[^\]]*\]|./gsu;
const RANGE_OR_CHARACTER = /(.)-(.)|./gsu;

/** Python's `fnmatchcase`: `*` crosses spaces and slashes, and a backslash escapes nothing. */
export function matchesGlob(text: string, glob: string): boolean {
  const characters = [...text];
  const steps = (glob.match(TOKEN) ?? []).map(toStep);
  // Only the last star is ever gone back to, so no pattern takes more than quadratic time.
  let retry: { step: number; at: number } | undefined;
  let next = 0;
  for (let at = 0; at < characters.length; ) {
    const step = steps[next++];
    if (step === '*') retry = { step: next, at };
    else if (step?.(characters[at] ?? '')) at++;
    else if (retry) [next, at] = [retry.step, ++retry.at];
    else return false;
  }
  return steps.slice(next).every((step) => step === '*');
}

/** A glob that matches this text and no other. */
export function escapeGlob(text: string): string {
  return text.replace(/[*?[]/g, '[$&]');
}

function toStep(token: string): Step {
  if (token === '*') return '*';
  if (token === '?') return () => true;
  if (!/^\[.+\]$/su.test(token)) return (character) => character === token;
  const set = withoutLeadingEmptyRanges(token.slice(1, -1));
  const isNegated = set.startsWith('!');
  const members = [...set.slice(isNegated ? 1 : 0).matchAll(RANGE_OR_CHARACTER)];
  const ranges = members.map(([only, from = only, to = only]) => [pointOf(from), pointOf(to)] as const);
  return (character) =>
    isNegated !== ranges.some(([from, to]) => from <= pointOf(character) && pointOf(character) <= to);
}

/** Python drops a range that runs backwards before it looks for the `!`. */
function withoutLeadingEmptyRanges(set: string): string {
  const [range, from = '', to = ''] = /^([^!])-(.)/su.exec(set) ?? [];
  return range && pointOf(from) > pointOf(to) ? withoutLeadingEmptyRanges(set.slice(range.length)) : set;
}

function pointOf(character: string): number {
  return character.codePointAt(0) ?? 0;
}
