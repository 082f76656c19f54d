import { ExpressionError } from './values.ts';

/** The spelling of numbers and strings, which expressions and templates both take from Go. */
export const NUMBER: RegExp =
  /0[xX][\da-fA-F_]+|0[oO][0-7_]+|0[bB][01_]+|\d[\d_]*(?:\.\d+)?(?:[eE][+-]?\d+)?|\.\d+/;
export const STRING: RegExp = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`/;

const ESCAPES: Readonly<Record<string, string>> = {
  a: '\x07',
  b: '\b',
  f: '\f',
  n: '\n',
  r: '\r',
  t: '\t',
  v: '\v',
  '\\': '\\',
  '"': '"',
  "'": "'",
};

export function readNumber(text: string): bigint | number {
  const digits = text.replaceAll('_', '');
  if (/^\d*[.eE]/.test(digits)) return Number(digits);
  const value = /^0[xob]$/i.test(digits) ? undefined : BigInt(digits);
  if (value === undefined || value >= 2n ** 63n) throw new ExpressionError(`${text} is not a valid int`);
  return value;
}

export function readString(text: string): string {
  const content = text.slice(1, -1);
  if (text.startsWith('`')) return content;
  return content.replace(/\\(x[\da-fA-F]{2}|u[\da-fA-F]{4}|[0-3][0-7]{2}|.)/g, (_, code: string) => {
    if (/^[xu]./.test(code)) return String.fromCharCode(Number.parseInt(code.slice(1), 16));
    if (code.length === 3) return String.fromCharCode(Number.parseInt(code, 8));
    const character = ESCAPES[code];
    if (character === undefined) throw new ExpressionError(`\\${code} is no escape, so double its backslash`);
    return character;
  });
}
