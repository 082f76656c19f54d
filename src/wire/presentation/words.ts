import { type ByteString, utf8Bytes } from '../../base/bytes.ts';
import { type Name, parseName, ROOT } from '../name.ts';

/** The text is not a record. The message says why, but not where. */
export class PresentationError extends Error {}

/** CoreDNS loads a zone with such a record, so here it costs that record and not the zone. */
export class UnusableRecordError extends PresentationError {}

/** CoreDNS lets it pass in the last line of a file. */
export class EarlyEndError extends PresentationError {}

const MAX_QUOTED_LENGTH = 80;

/** `expected` completes "… is not …". */
export function invalid(
  word: string,
  expected: string,
  Kind: typeof PresentationError = PresentationError,
): PresentationError {
  const shown = word.length > MAX_QUOTED_LENGTH ? `${word.slice(0, MAX_QUOTED_LENGTH)}...` : word;
  return new Kind(`${JSON.stringify(shown)} is not ${expected}`);
}

/** The words of one entry, taken from left to right. They keep their quotes and backslashes. */
export class Words {
  /** Completes relative names. */
  readonly origin: Name;
  readonly #words: readonly string[];
  #at = 0;

  constructor(words: readonly string[], origin: Name) {
    this.#words = words;
    this.origin = origin;
  }

  peek(): string | undefined {
    return this.#words[this.#at];
  }

  take(expected: string): string {
    const word = this.#words[this.#at];
    if (word === undefined) throw new EarlyEndError(`the line ends where ${expected} should be`);
    this.#at++;
    return word;
  }

  /** Takes a word that `read` must make sense of. */
  takeAs<T>(expected: string, read: (word: string) => T | undefined): T {
    const word = this.take(expected);
    const value = read(word);
    if (value === undefined) throw invalid(word, expected);
    return value;
  }

  takeName(): Name {
    return this.takeAs('a domain name', (word) => resolveName(word, this.origin));
  }

  takeRest(): string[] {
    const rest = this.#words.slice(this.#at);
    this.#at = this.#words.length;
    return rest;
  }

  expectEnd(): void {
    const word = this.peek();
    if (word !== undefined) throw invalid(word, 'expected here: the line should have ended');
  }
}

function resolveName(word: string, origin: Name): Name | undefined {
  if (word === '@') return origin;
  if (word.startsWith('"')) return undefined;
  const isAbsolute = (word.includes('\\') ? word.replace(/\\./gs, '_') : word).endsWith('.');
  if (isAbsolute || origin === ROOT) return parseName(word);
  return parseName(`${word}.${origin}`);
}

export function parseUnsigned(word: string, max: number): number | undefined {
  return /^\d{1,10}$/.test(word) && Number(word) <= max ? Number(word) : undefined;
}

const UNIT_SECONDS: Readonly<Record<string, number>> = { '': 1, s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };

/** Seconds, or BIND's units as in `1h30m`. */
export function parseSeconds(word: string): number | undefined {
  if (!/^(?=\d)(?:\d{1,10}[smhdw]){0,5}\d{0,10}$/i.test(word)) return undefined;
  let total = 0;
  for (const [, amount, unit = ''] of word.toLowerCase().matchAll(/(\d+)(\D?)/g)) {
    total += Number(amount) * (UNIT_SECONDS[unit] as number);
  }
  return total <= 0xffff_ffff ? total : undefined;
}

/** The octets that a word stands for, quoted or not (RFC 1035 §5.1). */
export function unquote(word: string): ByteString {
  const bare = utf8Bytes(word.startsWith('"') ? word.slice(1, -1) : word);
  return bare.replace(/\\(\d{3}|\D|)/g, (_, escaped: string) => {
    if (escaped.length === 1) return escaped;
    if (escaped === '' || Number(escaped) > 0xff)
      throw invalid(word, 'escaped as \\X or \\000 to \\255', UnusableRecordError);
    return String.fromCharCode(Number(escaped));
  }) as ByteString;
}

/** The result is printable ASCII. */
export function quote(octets: string): string {
  const escaped = octets.replace(/["\\]|[^ -~]/g, (character) =>
    '"\\'.includes(character) ? `\\${character}` : `\\${String(character.charCodeAt(0)).padStart(3, '0')}`,
  );
  return `"${escaped}"`;
}
