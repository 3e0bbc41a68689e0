// PyYAML types a plain word by rules that are close to YAML 1.1's: `y`, `n` and `1e5` stay text, `off` and `4:00` do not.
const NULL = /^(?:~|null|Null|NULL|)$/;
const TRUE = /^(?:yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(?:no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const INTEGER = /^[-+]?(?:0b[01_]+|0x[\da-fA-F_]+|0[0-7_]*|[1-9][\d_]*(?::[0-5]?\d)*)$/;
const FLOAT = /^(?:[-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)(?:[eE][-+]\d+)?$|^[-+]?\d[\d_]*(?::[0-5]?\d)+\.[\d_]*$/;
const INFINITY = /^[-+]?\.(?:inf|Inf|INF)$/;
const NOT_A_NUMBER = /^\.(?:nan|NaN|NAN)$/;
const DATE = /^(\d{4})-(\d\d)-(\d\d)$/;

/** What PyYAML makes of an unquoted word, or undefined where it raises an error. A date stays text. */
export function plainValue(text: string): null | boolean | number | string | undefined {
  if (NULL.test(text)) return null;
  if (TRUE.test(text) || FALSE.test(text)) return TRUE.test(text);
  if (INFINITY.test(text)) return text.startsWith('-') ? Number.NEGATIVE_INFINITY : Number.POSITIVE_INFINITY;
  if (NOT_A_NUMBER.test(text)) return Number.NaN;
  if (INTEGER.test(text) || FLOAT.test(text)) return numberValue(text);
  return text === '=' || text === '<<' || isImpossibleDate(text) ? undefined : text;
}

/** Python's idea of truth, which Hermes applies to most switches: the text `false` is true. */
export function isTruthy(value: unknown): boolean {
  return typeof value === 'object' && value !== null ? Object.keys(value).length > 0 : Boolean(value);
}

function numberValue(text: string): number | undefined {
  const digits = text.replace(/^[-+]|_/g, '').replace(/^0(?=[0-7]+$)/, '0o');
  const size = digits.split(':').reduce((sum, part) => sum * 60 + Number(part), 0);
  if (Number.isNaN(size)) return undefined;
  return text.startsWith('-') ? 0 - size : size;
}

function isImpossibleDate(text: string): boolean {
  return DATE.test(text) && (text.startsWith('0000') || new Date(text).toJSON()?.slice(0, 10) !== text);
}
