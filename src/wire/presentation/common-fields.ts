import { formatAddress, parseAddress } from '../../base/address.ts';
import { nameData, textData } from '../records.ts';
import { expectWellFormed, type Field, unsignedOctets } from './field.ts';
import { invalid, parseSeconds, parseUnsigned, quote, UnusableRecordError, unquote } from './words.ts';

/** `mnemonics` are read in place of numbers, and never written. */
export function unsigned(size: number, mnemonics: Readonly<Record<string, number>> = {}): Field {
  const max = 0x100 ** size - 1;
  const expected = `a number from 0 to ${max}`;
  const read = (word: string): number | undefined =>
    parseUnsigned(word, max) ?? mnemonics[word.toUpperCase()];
  return {
    parse: (words) => unsignedOctets(words.takeAs(expected, read), size),
    format: (octets) => String(octets.unsigned(size)),
  };
}

export const UINT8: Field = unsigned(1);
export const UINT16: Field = unsigned(2);
export const UINT32: Field = unsigned(4);

export const SECONDS: Field = {
  parse: (words) => unsignedOctets(words.takeAs('a time such as 3600 or 1h', parseSeconds), 4),
  format: UINT32.format,
};

export const NAME: Field = {
  parse: (words) => nameData(words.takeName()),
  format: (octets) => octets.name(),
};

function address(size: number, expected: string): Field {
  return {
    parse: (words) =>
      words.takeAs(expected, (word) => {
        const parsed = parseAddress(word);
        return parsed?.length === size ? parsed : undefined;
      }),
    format: (octets) => formatAddress(octets.take(size)),
  };
}

export const IPV4: Field = address(4, 'an IPv4 address');
export const IPV6: Field = address(16, 'an IPv6 address');

/** Undefined if the length does not fit its octet. */
export function counted(octets: string | undefined): string | undefined {
  return octets === undefined || octets.length > 0xff
    ? undefined
    : String.fromCharCode(octets.length) + octets;
}

export const TEXT: Field = {
  parse: (words) => words.takeAs('a text of at most 255 octets', (word) => counted(unquote(word))),
  format: (octets) => quote(octets.counted()),
};

/** One or more. A long one, such as a DKIM key, is split as CoreDNS splits it. */
export const TEXTS: Field = {
  parse: (words) => textData([words.take('a text'), ...words.takeRest()].map(unquote)),
  format(octets): string {
    const texts = [TEXT.format(octets)];
    while (octets.left > 0) texts.push(TEXT.format(octets));
    return texts.join(' ');
  },
};

/** The two texts of HINFO. As in CoreDNS, a lone one is split, and a third joins the second. */
export const HOST_INFORMATION: Field = {
  parse(words): string {
    const texts = [words.take('a text'), ...words.takeRest()].map(unquote);
    const [cpu = '', ...os] = texts.length === 1 ? texts.join().split(' ') : texts;
    const both = [counted(cpu), counted(os.join(' '))];
    if (both.includes(undefined)) throw invalid(texts.join(' '), 'two texts of at most 255 octets');
    return both.join('');
  },
  format: (octets) => `${TEXT.format(octets)} ${TEXT.format(octets)}`,
};

/** Runs to the end of the data, without a length. */
export const FINAL_TEXT: Field = {
  parse: (words) => unquote(words.take('a text')),
  format: (octets) => quote(octets.take()),
};

const TAG_FORM = /^[a-z0-9]+$/i;

export const TAG: Field = {
  parse: (words) =>
    words.takeAs('a tag', (word) => (word.startsWith('"') ? undefined : counted(unquote(word)))),
  format(octets): string {
    const tag = octets.counted();
    expectWellFormed(TAG_FORM.test(tag));
    return tag;
  },
};

export function fromHex(text: string): string | undefined {
  const bytes = Buffer.from(text, 'hex');
  return /^[0-9a-f]*$/i.test(text) && text.length % 2 === 0 ? bytes.toString('latin1') : undefined;
}

export function toHex(octets: string): string {
  return Buffer.from(octets, 'latin1').toString('hex').toUpperCase();
}

export function fromBase64(text: string): string | undefined {
  const isValid = text.length % 4 === 0 && /^[a-z0-9+/]*={0,2}$/i.test(text);
  return isValid ? Buffer.from(text, 'base64').toString('latin1') : undefined;
}

export function toBase64(octets: string): string {
  return Buffer.from(octets, 'latin1').toString('base64');
}

/** Runs to the end of the data, and may be broken by white space. */
function encoded(expected: string, decode: typeof fromHex, encode: typeof toHex): Field {
  return {
    parse(words): string {
      const text = words.take(expected) + words.takeRest().join('');
      const octets = decode(text);
      if (octets === undefined) throw invalid(text, expected, UnusableRecordError);
      return octets;
    },
    format(octets): string {
      expectWellFormed(octets.left > 0);
      return encode(octets.take());
    },
  };
}

export const HEX: Field = encoded('hexadecimal data', fromHex, toHex);
export const BASE64: Field = encoded('base64 data', fromBase64, toBase64);

/** RFC 7043. */
export function hardwareAddress(size: number): Field {
  const form = new RegExp(`^[^-]{2}(?:-[^-]{2}){${size - 1}}$`);
  return {
    parse: (words) =>
      words.takeAs(`${size} hexadecimal pairs joined by dashes`, (word) =>
        form.test(word) ? fromHex(word.replaceAll('-', '')) : undefined,
      ),
    format: (octets) => [...octets.take(size)].map(toHex).join('-').toLowerCase(),
  };
}
