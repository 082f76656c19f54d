import { typeNames } from '../mnemonics.ts';
import { counted, fromHex, toHex, unsigned } from './common-fields.ts';
import { expectWellFormed, type Field, unsignedOctets } from './field.ts';
import { parseUnsigned } from './words.ts';

export const ALGORITHM: Field = unsigned(1, {
  RSAMD5: 1,
  DH: 2,
  DSA: 3,
  RSASHA1: 5,
  'DSA-NSEC3-SHA1': 6,
  'RSASHA1-NSEC3-SHA1': 7,
  RSASHA256: 8,
  RSASHA512: 10,
  'ECC-GOST': 12,
  ECDSAP256SHA256: 13,
  ECDSAP384SHA384: 14,
  ED25519: 15,
  ED448: 16,
  INDIRECT: 252,
  PRIVATEDNS: 253,
  PRIVATEOID: 254,
});

export const TYPE: Field = {
  parse: (words) => unsignedOctets(words.takeAs('a record type', typeNames.parse), 2),
  format: (octets) => typeNames.format(octets.unsigned(2)),
};

function formatTime(seconds: number): string {
  return new Date(seconds * 1000).toISOString().replace(/\D/g, '').slice(0, 14);
}

function parseTime(word: string): number | undefined {
  if (!/^\d{14}$/.test(word)) return parseUnsigned(word, 0xffff_ffff);
  const seconds = Date.parse(word.replace(/(....)(..)(..)(..)(..)(..)/, '$1-$2-$3T$4:$5:$6Z')) / 1000;
  return seconds >= 0 && formatTime(seconds) === word ? seconds % 2 ** 32 : undefined;
}

/** RFC 4034 §3.2. */
export const TIME: Field = {
  parse: (words) => unsignedOctets(words.takeAs('a time as YYYYMMDDHHmmSS', parseTime), 4),
  format: (octets) => formatTime(octets.unsigned(4)),
};

function bitmapOf(types: readonly number[]): string {
  const windows = new Map<number, number[]>();
  for (const type of types.toSorted((left, right) => left - right)) {
    const bits = windows.get(type >> 8) ?? [];
    windows.set(type >> 8, bits);
    const at = (type & 0xff) >> 3;
    while (bits.length <= at) bits.push(0);
    bits[at] = (bits[at] as number) | (0x80 >> (type & 7));
  }
  return [...windows].map(([window, bits]) => String.fromCharCode(window, bits.length, ...bits)).join('');
}

/** RFC 4034 §4.1.2. */
export const TYPE_BITMAP: Field = {
  parse(words): string {
    const types: number[] = [];
    while (words.peek() !== undefined) types.push(words.takeAs('a record type', typeNames.parse));
    return bitmapOf(types);
  },
  format(octets): string {
    const types: string[] = [];
    for (let previous = -1; octets.left > 0; ) {
      const window = octets.unsigned(1);
      const bits = octets.counted();
      expectWellFormed(window > previous && bits.length <= 32 && bits.charCodeAt(bits.length - 1) > 0);
      previous = window;
      for (let bit = 0; bit < bits.length * 8; bit++) {
        if (bits.charCodeAt(bit >> 3) & (0x80 >> (bit & 7)))
          types.push(typeNames.format(window * 0x100 + bit));
      }
    }
    return types.join(' ');
  },
};

/** RFC 5155 §3.3. */
export const SALT: Field = {
  parse: (words) =>
    words.takeAs('a hexadecimal salt or "-"', (word) => counted(word === '-' ? '' : fromHex(word))),
  format: (octets) => toHex(octets.counted()) || '-',
};

/** The "extended hex" alphabet of RFC 4648 §7, in lower case and without padding. */
export function toBase32(octets: string): string {
  const bits = [...octets].map((octet) => octet.charCodeAt(0).toString(2).padStart(8, '0')).join('');
  return bits.replace(/.{1,5}/g, (group) => Number.parseInt(group.padEnd(5, '0'), 2).toString(32));
}

function fromBase32(text: string): string | undefined {
  const bits = [...text].map((digit) => Number.parseInt(digit, 32).toString(2).padStart(5, '0')).join('');
  const octets = (bits.match(/.{8}/g) ?? [])
    .map((group) => String.fromCharCode(Number.parseInt(group, 2)))
    .join('');
  return toBase32(octets) === text.toLowerCase() ? octets : undefined;
}

export const HASHED_NAME: Field = {
  parse: (words) => words.takeAs('a base32 hash', (word) => counted(fromBase32(word))),
  format(octets): string {
    const hash = octets.counted();
    expectWellFormed(hash.length > 0);
    return toBase32(hash).toUpperCase();
  },
};
