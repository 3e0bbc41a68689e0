import { lstatSync, realpathSync, statSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import type { ParsedNode } from 'yaml';
import { KnownError, Refusal, unlessKnown, unlessMissing } from '../../system/errors.js';
import { isRecord, oneLine } from '../../system/text.js';
import { refuseUnlessGranted, writeAtomically } from '../files/access.js';
import type { Profile } from '../home.js';
import { ANY_DIALECT, type Dialect, dialectOf } from './dialect.js';
import { isMergeKey, parseConfig } from './parse.js';
import { type ConfigPath, configPath, partsOf, readConfigText, valueAt } from './read.js';
import { inlineCopy } from './render.js';
import { type Collection, type Slot, Splicer } from './splice.js';
import { formatPath, type KeyPath, yaml } from './syntax.js';

export interface Edit {
  before: string;
  after: string;
  /** Where the old text was kept. */
  copy?: string;
}

export interface WriteOptions {
  /** Gets the old text before it is replaced, and says where it kept it. */
  keepCopy?: (profile: Profile, text: string) => string;
}

export function editConfig(profile: Profile, changes: readonly ConfigChange[], options: WriteOptions = {}): Edit {
  return writeConfig(profile, planEdit(profile, changes), options);
}

/** Writes nothing, and gives the refusals that `editConfig` would. */
export function planEdit(profile: Profile, changes: readonly ConfigChange[]): Edit {
  const before = readConfigText(configPath(profile)) ?? '';
  const edit = { before, after: editText(before, changes, configPath(profile), dialectOf(profile)) };
  refuseUnwritable(profile, edit);
  return edit;
}

export function refuseUnwritable(profile: Profile, { before, after }: Edit): void {
  if (after !== before) refuseUnlessGranted(writableFile(configPath(profile)).path);
}

/** Puts `after` in the place of `before`, unless the file has changed since that was read. */
export function writeConfig(profile: Profile, { before, after }: Edit, { keepCopy }: WriteOptions = {}): Edit {
  if (after === before) return { before, after };
  const { path, mode } = writableFile(configPath(profile));
  const copy = before ? keepCopy?.(profile, before) : undefined;
  if ((readConfigText(path) ?? '') !== before) {
    throw new Refusal('config-changed', `${path} changed while it was being edited.`, 'Run the command again.');
  }
  writeAtomically(path, after, mode);
  if (readConfigText(configPath(profile)) !== after) {
    throw new KnownError('config-changed', `Something else rewrote ${path} right after our edit.`, 'Check the file.');
  }
  return { before, after, copy };
}

/** People link config.yaml into their dotfiles. The agent can plant a link too, so it must lead to a YAML file of ours. */
function writableFile(link: string): { path: string; mode?: number } {
  if (!lstatSync(link, { throwIfNoEntry: false })) return { path: link };
  const path = unlessMissing(() => realpathSync(link));
  if (!path || !/\.ya?ml$/i.test(path)) {
    throw new Refusal('config-uneditable', `${link} is a link that does not lead to a YAML file.`, 'Replace the link.');
  }
  const { uid, mode } = statSync(path);
  if (uid !== process.geteuid?.()) {
    throw new Refusal('config-uneditable', `${path} belongs to another user.`, 'Have its owner edit it.');
  }
  return { path, mode: mode & 0o777 };
}

export type ConfigChange =
  { set: ConfigPath; value: unknown } | { append: ConfigPath; value: unknown } | { remove: ConfigPath };

/** A step writes out one alias or removes one duplicate, and few files need more than one. */
const MAX_STEPS = 200;

/** Comments and untouched lines stay byte for byte, and no other key changes its meaning. `path` is for messages. */
export function editText(
  text: string,
  changes: readonly ConfigChange[],
  path: string = 'config.yaml',
  dialect: Dialect = ANY_DIALECT,
): string {
  const splicerOf = (source: string): Splicer => new Splicer(source, parseConfig(source, path, dialect));
  let splicer = splicerOf(text);
  for (const change of changes) {
    const parts = partsOf('set' in change ? change.set : 'append' in change ? change.append : change.remove);
    const place = `${oneLine(formatPath(parts))} in ${path}`;
    const refuse = (why: string): Refusal =>
      new Refusal('config-uneditable', `Cannot change ${place}: ${why}.`, 'Edit it by hand.');
    const wanted = changed(splicer.parsed.config, parts, change, refuse);
    for (let steps = 0; !isDeepStrictEqual(splicer.parsed.config, wanted); steps++) {
      const next = steps < MAX_STEPS && unlessKnown(() => splicerOf(step(splicer, parts, change, wanted)));
      if (!next || next.text === splicer.text) throw refuse('it is written in a form that cannot be edited safely');
      splicer = next;
    }
  }
  return splicer.text;
}

/** What the file must mean afterwards. */
function changed(value: unknown, parts: KeyPath, change: ConfigChange, refuse: (why: string) => Refusal): unknown {
  const [key, ...rest] = parts;
  if ('remove' in change && valueAt(value, parts) === undefined) return value;
  if (key === undefined) {
    if (!('append' in change)) return 'set' in change ? change.value : undefined;
    if (value !== null && value !== undefined && !Array.isArray(value)) throw refuse('it is not a list');
    return [...(value ?? []), change.value];
  }
  const inner = changed(valueAt(value, [key]), rest, change, refuse);
  if (Array.isArray(value)) {
    if (!Object.keys(value).includes(String(key))) throw refuse(`the list has no item ${key}`);
    return inner === undefined ? value.toSpliced(Number(key), 1) : value.with(Number(key), inner);
  }
  if (value !== null && value !== undefined && !isRecord(value)) throw refuse('a key above it holds a single value');
  return Object.fromEntries(Object.entries({ ...value, [key]: inner }).filter(([, kept]) => kept !== undefined));
}

/** Makes the change, or a rewrite that means the same and clears the way for it. */
function step(splicer: Splicer, parts: KeyPath, change: ConfigChange, wanted: unknown): string {
  const { isAlias, isCollection, isMap } = yaml();
  const { root } = splicer.parsed;
  if (!isMap(root)) return splicer.begin(wanted);
  let parent: Collection = root;
  for (const [depth, key] of parts.entries()) {
    const isLast = depth === parts.length - 1;
    const value = valueAt(wanted, parts.slice(0, depth + 1));
    const slot = findSlot(splicer, parent, String(key), !isLast || !('set' in change));
    if (!slot) return splicer.extend(parent, { [key]: value });
    const { node } = slot;
    const replace = (): string => unshare(splicer, slot, true) ?? splicer.replace(slot, value);
    if (isAlias(node) && (isMergeKey(slot.key) || !isLast || 'append' in change)) {
      return splicer.replaceNode(node, inlineCopy(node, splicer.parsed));
    }
    if (isLast && 'remove' in change) return unshare(splicer, slot, true) ?? splicer.remove(slot);
    if ((isLast && 'set' in change) || !isCollection(node) || node.items.length === 0) return replace();
    // Without its last entry a block would mean null.
    if (Object.keys(value ?? {}).length === 0) return replace();
    const unshared = unshare(splicer, slot, false);
    if (unshared) return unshared;
    if (isLast && 'append' in change) return splicer.extend(node, [change.value]);
    parent = node;
  }
  return splicer.text;
}

/** The slot that gives a key its value. With `merged`, that may be the `<<` through whose alias it comes. */
function findSlot(splicer: Splicer, parent: Collection, key: string, merged: boolean): Slot | undefined {
  const { isCollection, isSeq } = yaml();
  const { values } = splicer.parsed;
  const slots = splicer.slots(parent);
  if (isSeq(parent)) return slots[Number(key)];
  const own = slots.findLast((slot) => slot.key && !isMergeKey(slot.key) && String(values.get(slot.key)) === key);
  if (own || !merged) return own;
  const source = slots
    .filter((slot) => isMergeKey(slot.key))
    .reverse()
    .flatMap((slot) => (isSeq(slot.node) ? splicer.slots(slot.node).map((item) => ({ ...item, key: slot.key })) : slot))
    .find(({ node }) => node && valueAt(values.get(node), [key]) !== undefined);
  if (!source || !isCollection(source.node)) return source;
  const alias = [...splicer.parsed.aliases].find(([, target]) => target === source.node)?.[0];
  return alias ? { ...source, node: alias } : findSlot(splicer, source.node, key, true);
}

/** Writes out one alias of the slot's value, or of anything inside it, so that it keeps its meaning. */
function unshare(splicer: Splicer, slot: Slot, inside: boolean): string | undefined {
  const isWithin = ({ range }: ParsedNode): boolean => {
    const at = splicer.parsed.place(range[0]);
    return at >= slot.start && at <= slot.end;
  };
  const shared = [...splicer.parsed.aliases].find(([, target]) => target === slot.node || (inside && isWithin(target)));
  return shared && splicer.replaceNode(shared[0], inlineCopy(shared[0], splicer.parsed));
}
