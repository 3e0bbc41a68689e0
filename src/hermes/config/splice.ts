import type { CST, ParsedNode, YAMLMap, YAMLSeq } from 'yaml';
import { isRecord } from '../../system/text.js';
import type { ParsedConfig } from './parse.js';
import { blockLines, inline, inlineEntry } from './render.js';
import { yaml } from './syntax.js';

export type Collection = YAMLMap.Parsed | YAMLSeq.Parsed;

/** An entry of a mapping or an item of a list, and where it stands in the text. */
export interface Slot {
  parent: Collection;
  key: ParsedNode | null;
  node: ParsedNode | null;
  start: number;
  /** Just past the colon or the dash. */
  valueStart: number;
  end: number;
}

/** Makes one change to the text of a parsed file. Every comment survives, even from inside a value that goes. */
export class Splicer {
  readonly #newline: string;

  constructor(
    readonly text: string,
    readonly parsed: ParsedConfig,
  ) {
    this.#newline = /\r\n?|\n/.exec(text)?.[0] ?? '\n';
  }

  slots(parent: Collection): Slot[] {
    const { isPair } = yaml();
    const tokens: CST.CollectionItem[] = parent.srcToken && 'items' in parent.srcToken ? parent.srcToken.items : [];
    return parent.items.map((item, index) => {
      const { key, value: node } = isPair(item) ? item : { key: null, value: item };
      const { start = [], sep = [] } = (isPair(item) ? item.srcToken : tokens[index]) ?? {};
      const first = start.find(({ type }) => !['space', 'newline', 'comment', 'comma'].includes(type));
      const opener = (key ? sep : start).find(({ type }) => type === (key ? 'map-value-ind' : 'seq-item-ind'));
      const from = this.parsed.place(first?.offset ?? (key ?? node ?? parent).range[0]);
      const valueStart = opener ? this.parsed.place(opener.offset) + 1 : from;
      return { parent, key, node, start: from, valueStart, end: Math.max(valueStart, this.#endOf(node)) };
    });
  }

  replace({ parent, start, valueStart, end }: Slot, value: unknown): string {
    const indent = ' '.repeat(this.#column(start) + 2);
    const lines = parent.flow ? [] : blockLines(value).map((line) => indent + line);
    const gap = /^[ \t]+(?=[^\s#])/.exec(this.text.slice(valueStart, end))?.[0] ?? (valueStart > start ? ' ' : '');
    return this.#cut(valueStart, end, lines.length > 0 ? '' : gap + inline(value), lines);
  }

  replaceNode(node: ParsedNode, source: string): string {
    return this.#cut(this.parsed.place(node.range[0]), this.#endOf(node), source);
  }

  /** Adds the entries of a mapping, or the items of a list, after the last that the collection has. */
  extend(collection: Collection, addition: Record<string, unknown> | unknown[]): string {
    const last = this.slots(collection).at(-1);
    if (collection.flow || !last) {
      const items = isRecord(addition) ? Object.entries(addition).map(inlineEntry) : addition.map(inline);
      const at = last?.end ?? this.parsed.place(collection.range[0]) + 1;
      return this.#insert(at, (last ? ', ' : '') + items.join(', '));
    }
    const indent = ' '.repeat(this.#column(last.start));
    const lines = blockLines(addition);
    // A line break after a block of text that ends the file without one would become part of that text.
    if (isRecord(addition) && last.end === this.text.length && this.#endsInBlockText(collection)) {
      return this.#insert(last.start, lines.map((line) => line + this.#newline + indent).join(''));
    }
    const lineEnd = this.#lineEnd(last.end);
    const innerComments = new RegExp(`^(?:(?:\\r\\n?|\\n)${indent} +#.*)*`).exec(this.text.slice(lineEnd))?.[0] ?? '';
    return this.#insert(lineEnd + innerComments.length, lines.map((line) => this.#newline + indent + line).join(''));
  }

  /** For a file that holds nothing but comments. */
  begin(config: unknown): string {
    const { root } = this.parsed;
    const text = root && this.#endOf(root) > 0 ? this.replaceNode(root, '') : this.text;
    const lines = blockLines(config).map((line) => line + this.#newline);
    return text + (/(?:^\ufeff?|[\r\n])$/.test(text) ? '' : this.#newline) + lines.join('');
  }

  remove(slot: Slot): string {
    if (slot.parent.flow) {
      const slots = this.slots(slot.parent);
      const next = slots.find(({ start }) => start > slot.start);
      const closer = this.#endOf(slot.parent) - 1;
      return this.#cut(next ? slot.start : (slots.at(-2)?.end ?? slot.start), next?.start ?? closer, '');
    }
    const lineStart = this.#lineStart(slot.start);
    if (this.text.slice(lineStart, slot.start).trim()) return this.#cut(slot.start, slot.end, '');
    const end = this.#lineEnd(slot.end);
    const comments = this.#commentsIn(slot.start, end).map((at) => this.#commentLine(at) + this.#newline);
    return this.text.slice(0, lineStart) + comments.join('') + this.text.slice(end).replace(/^(?:\r\n?|\n)/, '');
  }

  /** `head` takes the span's place, and `lines` go below it. */
  #cut(start: number, end: number, head: string, lines: string[] = []): string {
    const endsLine = /^[ \t]*(?:#.*)?$/.test(this.text.slice(end, this.#lineEnd(end)));
    const stop = endsLine && (lines.length > 0 || this.#lineStart(end) > start) ? this.#lineEnd(end) : end;
    const comments = this.#commentsIn(start, stop);
    const beside = comments.find((at) => at < this.#lineEnd(start));
    const gap = / *$/.exec(this.text.slice(start, beside ?? start))?.[0] || ' ';
    const rows = [
      beside === undefined ? head : head + gap + this.text.slice(beside, this.#lineEnd(beside)),
      ...comments.filter((at) => at !== beside).map((at) => this.#commentLine(at)),
      ...lines,
      ...(comments.length > 0 && !endsLine ? [' '.repeat(this.#column(end))] : []),
    ];
    return this.text.slice(0, start) + rows.join(this.#newline) + this.text.slice(stop);
  }

  #insert(at: number, addition: string): string {
    return this.text.slice(0, at) + addition + this.text.slice(at);
  }

  /** Past the node's last character, and 0 for a value that is left out. The library counts what trails it, too. */
  #endOf(node: ParsedNode | null): number {
    if (!node) return 0;
    if (yaml().isCollection(node) && node.srcToken?.type !== 'flow-collection')
      return this.slots(node).at(-1)?.end ?? 0;
    const [start = 0, end = 0] = node.range.map(this.parsed.place);
    const source = this.text.slice(start, end);
    const keepsBlankLines = /^[|>]\d?\+/.test(source);
    const trimmed = source.replace(keepsBlankLines ? /(?:\r\n?|\n)$/ : /[\r\n][ \r\n]*$/, '');
    return trimmed || node.anchor || node.tag ? start + trimmed.length : 0;
  }

  #endsInBlockText(node: ParsedNode | null): boolean {
    if (!yaml().isCollection(node)) return node?.srcToken?.type === 'block-scalar';
    return this.#endsInBlockText(this.slots(node).at(-1)?.node ?? null);
  }

  #commentsIn(start: number, end: number): number[] {
    if (!this.text.slice(start, end).includes('#')) return [];
    return this.parsed.comments().filter((at) => at >= start && at < end);
  }

  #commentLine(at: number): string {
    const indent = /^ */.exec(this.text.slice(this.#lineStart(at), at))?.[0];
    return indent + this.text.slice(at, this.#lineEnd(at));
  }

  #column(at: number): number {
    return at - this.#lineStart(at);
  }

  #lineStart(at: number): number {
    const before = this.text.slice(0, at);
    return Math.max(before.lastIndexOf('\n'), before.lastIndexOf('\r'), before.startsWith('\ufeff') ? 0 : -1) + 1;
  }

  #lineEnd(at: number): number {
    return at + this.text.slice(at).search(/[\r\n]|$/);
  }
}
