import { Refusal } from './telegram-errors.js';

const TAGS = 'a b strong i em s strike del u ins tg-spoiler tg-emoji span pre code blockquote'.split(' ');
const ENTITIES = { lt: '<', gt: '>', amp: '&', quot: '"' };

/** The text as the chat shows it. Throws what Telegram answers to bad markup or a bad length. */
export function shownText(source: string, parseMode = ''): string {
  const mode = parseMode.toLowerCase();
  let text = source;
  if (mode === 'html') text = parseHtml(source);
  // Only Hermes writes MarkdownV2, so undoing its escapes is enough.
  if (mode === 'markdownv2') text = source.replace(/\\(.)/g, '$1');
  if (!text.isWellFormed()) throw new Refusal(400, 'Bad Request: text must be encoded in UTF-8');
  text = text.trim();
  if (!text) throw new Refusal(400, 'Bad Request: message text is empty');
  if (text.length > 4096) throw new Refusal(400, 'Bad Request: message is too long');
  return text;
}

function parseHtml(source: string): string {
  const open: string[] = [];
  const refuse = (why: string) => new Refusal(400, `Bad Request: can't parse entities: ${why}`);
  const markup = /<(\/?)([^\s>]*)[^>]*(>?)|&(lt|gt|amp|quot);|&#(\d+|x[\da-fA-F]+);/g;
  const text = source.replace(markup, (_, slash, tag, end, named, numbered, index) => {
    if (named) return ENTITIES[named];
    if (numbered) return String.fromCodePoint(Number(`0${numbered}`));
    const name = tag.toLowerCase();
    const at = `at byte offset ${Buffer.byteLength(source.slice(0, index))}`;
    if (!end) throw refuse(`Unclosed ${slash ? 'end' : 'start'} tag ${at}`);
    if (slash) {
      const expected = open.pop();
      if (!expected) throw refuse(`Unexpected end tag ${at}`);
      if (name !== expected) throw refuse(`Unmatched end tag ${at}, expected "</${expected}>", found "</${name}>"`);
    } else if (TAGS.includes(name)) open.push(name);
    else throw refuse(`Unsupported start tag "${name}" ${at}`);
    return '';
  });
  if (open.length > 0) throw refuse(`Can't find end tag corresponding to start tag "${open.at(-1)}"`);
  return text;
}
