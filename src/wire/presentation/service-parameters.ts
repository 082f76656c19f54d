import type { ByteString } from '../../base/bytes.ts';
import { ROOT } from '../name.ts';
import { counted, fromBase64, IPV4, IPV6, toBase64, UINT16 } from './common-fields.ts';
import { expectWellFormed, type Field, Octets, unsignedOctets } from './field.ts';
import { invalid, parseUnsigned, quote, UnusableRecordError, unquote, Words } from './words.ts';

/** A parameter's value, after the quotes and escapes of the zone file are undone. */
interface ParameterValue {
  parse(text: string): string | undefined;
  format(octets: Octets): string;
}

const OPAQUE: ParameterValue = { parse: (text) => text, format: (octets) => octets.take() };
const EMPTY: ParameterValue = { parse: (text) => (text === '' ? '' : undefined), format: () => '' };

function itemsOf(octets: Octets, format: ParameterValue['format']): string[] {
  const items = [format(octets)];
  while (octets.left > 0) items.push(format(octets));
  return items;
}

function single(field: Field): ParameterValue {
  return { parse: (text) => field.parse(new Words([text], ROOT)), format: field.format };
}

function listOf(field: Field): ParameterValue {
  return {
    parse: (text) => text.split(',').map(single(field).parse).join(''),
    format: (octets) => itemsOf(octets, field.format).join(','),
  };
}

const KEY_LIST: ParameterValue = {
  parse(text): string | undefined {
    const keys = text.split(',').map((name) => parseKey(name) ?? 0);
    if (keys.includes(0) || new Set(keys).size < keys.length) return undefined;
    return keys
      .map((key) => unsignedOctets(key, 2))
      .sort()
      .join('');
  },
  format: (octets) => itemsOf(octets, () => formatKey(octets.unsigned(2))).join(','),
};

/** Commas inside an item take a second level of escapes (RFC 9460 §A.1). */
const PROTOCOL_LIST: ParameterValue = {
  parse(text): string | undefined {
    const items = text.match(/(?:\\.|[^\\,])+/gs) ?? [];
    const protocols = items.map((item) => counted(item.replace(/\\(.)/gs, '$1')));
    const isValid = text !== '' && items.join(',') === text && !protocols.includes(undefined);
    return isValid ? protocols.join('') : undefined;
  },
  format: (octets) => itemsOf(octets, () => octets.counted().replace(/[\\,]/g, '\\$&')).join(','),
};

/** By key number. */
const PARAMETERS: readonly (readonly [name: string, value: ParameterValue])[] = [
  ['mandatory', KEY_LIST],
  ['alpn', PROTOCOL_LIST],
  ['no-default-alpn', EMPTY],
  ['port', single(UINT16)],
  ['ipv4hint', listOf(IPV4)],
  ['ech', { parse: fromBase64, format: (octets) => toBase64(octets.take()) }],
  ['ipv6hint', listOf(IPV6)],
  ['dohpath', OPAQUE],
  ['ohttp', EMPTY],
];

function parseKey(text: string): number | undefined {
  const key = PARAMETERS.findIndex(([name]) => name === text);
  if (key >= 0) return key;
  return text.startsWith('key') ? parseUnsigned(text.slice(3), 0xffff) : undefined;
}

function formatKey(key: number): string {
  return PARAMETERS[key]?.[0] ?? `key${key}`;
}

/** The `key=value` words of SVCB and HTTPS (RFC 9460 §2.1). */
export const SERVICE_PARAMETERS: Field = {
  parse(words): string {
    const values = new Map<number, string>();
    for (const word of words.takeRest()) {
      const name = word.split('=', 1)[0] as string;
      const key = parseKey(name);
      if (key === undefined) throw invalid(name, 'a service parameter');
      if (values.has(key)) throw invalid(name, 'a service parameter, given once', UnusableRecordError);
      const syntax = name.startsWith('key') ? OPAQUE : (PARAMETERS[key]?.[1] as ParameterValue);
      const value = syntax.parse(unquote(word.slice(name.length + 1)));
      if (value === undefined) throw invalid(word, `a valid "${name}" parameter`);
      values.set(key, value);
    }
    return [...values]
      .sort(([left], [right]) => left - right)
      .map(([key, value]) => unsignedOctets(key, 2) + unsignedOctets(value.length, 2) + value)
      .join('');
  },
  format(octets): string {
    const words: string[] = [];
    for (let previous = -1; octets.left > 0; ) {
      const key = octets.unsigned(2);
      const value: ByteString = octets.take(octets.unsigned(2));
      const syntax = PARAMETERS[key]?.[1] ?? OPAQUE;
      const text = syntax.format(new Octets(value));
      expectWellFormed(key > previous && syntax.parse(text) === value);
      previous = key;
      words.push(text === '' ? formatKey(key) : `${formatKey(key)}=${quote(text)}`);
    }
    return words.join(' ');
  },
};
