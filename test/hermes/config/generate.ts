import fc from 'fast-check';
import { python } from '../../support/python.js';

// biome-ignore format: a word list
const SCALARS = [
  'off', 'On', 'n', 'y', '~', '', '0755', '089', '4:00', '131_072', '1e5', '1.0', '1.5e+3', '.5', '-.5', '0x1F', '0b11',
  '128K', '2024-02-29', '1234567890123456789', 'two words', 'http://host:80/v1', 'a#b', '"off"', "'it''s # no comment'",
  '"${KEY}"', '"naïve ✓ 🙂"', '!!str 12', '[]', '{}',
];
const BLOCK_ONLY = [
  '|\n@text # no comment\n@more',
  '>-\n@folded\n\n@twice',
  '|+\n@kept\n',
  'plain\n@wrapped',
  '"not\nindented"',
];

export const KEYS = ['alpha', 'beta', 'gamma', 'delta'];

/** A config.yaml as people write them: comments, anchors, merges, duplicates, both styles, any line ending. */
export function configTexts(keys = KEYS, scalars = SCALARS) {
  return fc.infiniteStream(fc.noBias(fc.nat(9999))).map((dice) => {
    const roll = (sides: number) => dice.next().value % sides;
    const pick = (items: string[]) => items[roll(items.length)];
    const some = (make: (index: number) => string, least = 1) =>
      Array.from({ length: least + roll(3) }, (_, i) => make(i));
    const anchors = [];
    const mappings = [];
    let serial = 0;
    const comment = () => (roll(4) ? '' : `${pick([' ', '   '])}# note ${serial++}.`);
    const ownLine = (indent: string) =>
      roll(5) ? '' : pick(['\n', `# note ${serial++}.\n`, `${indent}# note ${serial++}.\n`]);
    const anchored = (make: () => string, isMapping = false) => {
      if (roll(4)) return make();
      const name = `a${serial++}`;
      const text = ` &${name}${make()}`;
      anchors.push(name);
      if (isMapping) mappings.push(name);
      return text;
    };
    const merge = () => (roll(3) ? `<<: *${pick(mappings)}` : `<<: [*${pick(mappings)}, *${pick(mappings)}]`);
    const flow = (depth: number) => {
      const kind = roll(depth > 2 ? 2 : 5);
      const comma = () => (roll(4) ? ',' : `,${comment()}\n${pick(['', '          '])}`);
      if (kind === 0 && anchors.length > 0) return ` *${pick(anchors)}`;
      if (kind === 3) return anchored(() => ` [${some(() => flow(depth + 1)).join(comma())}]`);
      if (kind === 4)
        return anchored(() => ` {${some(() => ` ${pick(keys)}:${flow(depth + 1)}`).join(comma())}}`, true);
      return anchored(() => ` ${pick(scalars) || 'null'}`);
    };
    const entries = (indent: string, depth: number, least = 1) =>
      some(() => {
        const isMerge = mappings.length > 0 && roll(5) === 0;
        return `${ownLine(indent)}${indent}${isMerge ? `${merge()}\n` : `${pick(keys)}:${block(indent, depth)}`}`;
      }, least).join('');
    const items = (indent: string, depth: number) =>
      some(() => {
        const compact = () => ` ${pick(keys)}:${block(`${indent}  `, depth + 1)}${entries(`${indent}  `, 3, 0)}`;
        return `${ownLine(indent)}${indent}-${roll(3) ? `${flow(depth)}${comment()}\n` : compact()}`;
      }).join('');
    const block = (indent: string, depth: number) => {
      const kind = roll(depth > 2 ? 4 : 9);
      if (kind === 0) return ` ${pick(BLOCK_ONLY).replaceAll('@', `${indent}      `)}\n`;
      if (kind === 1) return anchored(() => ` ${pick(scalars)}${comment()}\n`);
      if (kind <= 3) return `${flow(depth)}${comment()}\n`;
      if (kind === 4) return anchored(() => `${comment()}\n${items(indent + pick(['', '  ']), depth + 1)}`);
      return anchored(() => `${comment()}\n${entries(indent + pick(['  ', '    ']), depth + 1)}`, true);
    };
    const body = pick(['', '', '---\n']) + entries('', 0, 3) + ownLine('');
    return pick(['', '', '\ufeff']) + (roll(4) ? body : body.trimEnd()).replaceAll('\n', pick(['\n', '\n', '\r\n']));
  });
}

const LOAD = `
import datetime, io, json, sys
from utils import fast_safe_load
def plain(value):
    if isinstance(value, dict): return {str(key): plain(inner) for key, inner in value.items()}
    if isinstance(value, list): return [plain(inner) for inner in value]
    if sys.argv[1] == 'exact': return value if isinstance(value, str) else f'<{value!r}>'
    return str(value) if isinstance(value, datetime.date) else value
def load(text):
    try: return plain(dict(fast_safe_load(io.StringIO(text, newline=None)) or {}))
    except Exception: return 'malformed'
json.dump([load(text) for text in json.load(sys.stdin)], sys.stdout)
`;

/** What Hermes's own loader makes of each text. `exact` gives all but strings as Python prints them: `<1.0>`. */
export async function loadedByHermes(texts: string[], form: 'json' | 'exact' = 'json') {
  return JSON.parse(await python(LOAD, { args: [form], input: JSON.stringify(texts) }));
}
