/** One statement of a dotenv file. Joined, the `source` of all statements is the file. */
export interface EnvStatement {
  source: string;
  /** Where it starts, counted from 1. */
  line: number;
  name?: string;
  /** As python-dotenv reads it, before `${NAME}` is expanded. Undefined for a name without `=`. */
  value?: string;
  /** What follows the value, from its `#` to the end of the line. */
  comment?: string;
  /** Why Hermes may take it for something else: it has three dotenv readers, and they differ. */
  doubt?: string;
}

// The grammar is python-dotenv's. npm's dotenv readers cut `a#b` short and treat escapes differently.
const HEAD =
  /[^\S\r\n]*(?:export[^\S\r\n]+|(?!export[^\S\r\n]))(?:'([^']+)'|([^=#\s'][^=#\s]*))[^\S\r\n]*(=[^\S\r\n]*)?/y;
const SINGLE_QUOTED = /'((?:\\'|[^'])*)'/y;
const DOUBLE_QUOTED = /"((?:\\"|[^"])*)"/y;
const BARE = /[^\r\n]*/y;
const END = /[^\S\r\n]*(?:#[^\r\n]*)?(?:\r\n|\n|\r|$)/y;
const REST_OF_LINE = /[^\r\n]*(?:\r\n|\n|\r|$)/y;
const ESCAPES: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };

export const ENV_NAME = /^[A-Za-z_]\w{0,127}$/;
/** Hermes splits `A_KEY=xB_KEY=y` in two. Base64 padding comes last, so it does not match. */
const GLUED = /[A-Z]_[A-Z0-9_]{1,64}=[^=]|_(?:KEY|TOKEN|SECRET|PASSWORD|URL|USERS|CHANNEL)=/;

export function parseDotenv(text: string): EnvStatement[] {
  const statements: EnvStatement[] = [];
  for (let at = 0, line = 1; at < text.length; ) {
    const { end, ...statement } = readStatement(text, at);
    const source = text.slice(at, end);
    statements.push({ source, line, ...statement });
    line += source.match(/\r\n|\n|\r/g)?.length ?? 0;
    at = end;
  }
  return statements;
}

/** Why Hermes could not be given this value unchanged. */
export function valueProblem(value: string): string | undefined {
  if (/[\r\n]/.test(value)) return 'it spans several lines';
  if (/[^ -~]/.test(value)) return 'it holds a character that is not printable ASCII';
  if (value.includes('${')) return 'it holds "${", which Hermes expands in some places and not in others';
  if (value !== value.trim()) return 'it starts or ends with a space';
  if (GLUED.test(value) && !/[\s?&]|:\/\//.test(value.slice(0, value.search(GLUED)))) {
    return 'it looks like two lines that ran together';
  }
  if (needsQuotes(value) && value.endsWith('\\')) return 'it needs quotes but ends in a backslash';
  return undefined;
}

/** A line that Hermes reads back as this value, provided that `valueProblem` finds nothing. */
export function formatAssignment(name: string, value: string): string {
  return `${name}=${needsQuotes(value) ? `"${value.replace(/["\\]/g, '\\$&')}"` : value}\n`;
}

function needsQuotes(value: string): boolean {
  return /^["']|\s/.test(value);
}

function readStatement(text: string, start: number): Omit<EnvStatement, 'source' | 'line'> & { end: number } {
  let at = start;
  const take = (pattern: RegExp): RegExpExecArray | null => {
    pattern.lastIndex = at;
    const match = pattern.exec(text);
    if (match) at = pattern.lastIndex;
    return match;
  };
  if (take(END)) return { end: at };
  const [, quotedName, bareName, equals] = take(HEAD) ?? [];
  const name = quotedName ?? bareName;
  const quote = equals && /["']/.test(text.charAt(at)) ? text.charAt(at) : undefined;
  const raw = quote ? take(quote === '"' ? DOUBLE_QUOTED : SINGLE_QUOTED)?.[1] : equals && take(BARE)?.[0];
  const tail = name === undefined || (quote && raw === undefined) ? undefined : take(END)?.[0];
  if (tail === undefined) {
    take(REST_OF_LINE);
    return { end: at, name, doubt: 'python-dotenv cannot read it' };
  }
  if (raw === undefined) return { end: at, name };
  const value = decode(raw, quote);
  const comment = /\s(#.*)/s.exec(quote ? ` ${tail}` : raw + tail)?.[1];
  return { end: at, name, value, comment, doubt: doubtAbout(raw, value, bareName, quote) };
}

function decode(raw: string, quote: string | undefined): string {
  if (quote === "'") return raw.replace(/\\([\\'])/g, '$1');
  if (quote === '"') return raw.replace(/\\([\\'"abfnrtv])/g, (_, letter: string) => ESCAPES[letter] ?? letter);
  return raw.replace(/\s#.*/s, '').trimEnd();
}

function doubtAbout(raw: string, value: string, name?: string, quote?: string): string | undefined {
  if (!name || !ENV_NAME.test(name)) return 'its name is not that of a variable';
  if (!quote && raw.startsWith('#')) return 'its value starts with "#" and may be meant as a comment';
  const plainReading = quote === '"' ? raw.replace(/\\(["\\])/g, '$1') : raw;
  if (quote && plainReading !== value && !/[\r\n]/.test(value)) return "Hermes's readers differ on its backslashes";
  return valueProblem(value);
}

/** How Hermes reads a switch in its environment. */
export function isOn(value: unknown): boolean {
  return /^(?:1|true|yes|on)$/i.test(String(value).trim());
}
