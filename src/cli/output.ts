import { styleText } from 'node:util';
import type { State } from '../jobs/job.js';
import { redact } from '../secrets/redact.js';
import { inert, oneLine, unicodeEscape } from '../system/text.js';

export const EXIT = { ok: 0, failing: 1, usage: 2, unknown: 3 } as const;

const COLOURS = { ok: 'green', failing: 'red', unknown: 'yellow', dim: 'dim', bold: 'bold' } as const;
const CLEAR_LINE = '\r\x1b[K';
const WIDTH = 80;
let progressTimer: NodeJS.Timeout | undefined;

/** Text that is already safe to print, and may be coloured. */
class Styled {
  constructor(readonly text: string) {}
}

export function paint(style: State | 'dim' | 'bold', text: string): Styled {
  const hasColour = process.stdout.isTTY && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
  return new Styled(hasColour ? styleText(COLOURS[style], safe(text)) : safe(text));
}

/** One line of standard output. Plain strings are redacted, and cannot steer the terminal. */
export function print(...parts: (string | Styled)[]): void {
  endProgress();
  process.stdout.write(`${parts.map((part) => (part instanceof Styled ? part.text : safe(part))).join('')}\n`);
}

export function printWrapped(text: string, indent: string = ''): void {
  for (const line of wrap(text, indent.length)) print(indent, line);
}

/** Breaks at spaces to fit 80 columns. A longer word, such as a path, stays whole. */
export function wrap(text: string, indent: number = 0): string[] {
  return redact(text).match(new RegExp(`\\S.{0,${WIDTH - indent - 1}}(?=\\s|$)|\\S+`, 'g')) ?? [];
}

export function printError(text: string): void {
  endProgress();
  process.stderr.write(`${safe(text)}\n`);
}

export function printJson(value: unknown): void {
  endProgress();
  const json = JSON.stringify(value, (_, item) => (typeof item === 'string' ? redact(item) : item), 2);
  // JSON leaves these raw, and a terminal would obey them.
  const escaped = json.replace(/[\u007f-\u009f\u202a-\u202e\u2066-\u2069]/g, unicodeEscape);
  process.stdout.write(`${escaped}\n`);
}

/** Shows the step under way and its running time, on a terminal only. The next output replaces it. */
export function showProgress(step: string): void {
  if (!process.stderr.isTTY || process.env.TERM === 'dumb') return;
  clearInterval(progressTimer);
  const startedAt = Date.now();
  const draw = (): void => {
    const label = safe(oneLine(step, (process.stderr.columns || WIDTH) - 12));
    process.stderr.write(`${CLEAR_LINE}${label}… ${Math.floor((Date.now() - startedAt) / 1000)} s`);
  };
  progressTimer = setInterval(draw, 500).unref();
  draw();
}

export function endProgress(): void {
  if (!progressTimer) return;
  clearInterval(progressTimer);
  progressTimer = undefined;
  process.stderr.write(CLEAR_LINE);
}

function safe(text: string): string {
  return inert(redact(text));
}
