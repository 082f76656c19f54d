import { type ByteString, utf8Bytes } from '../base/bytes.ts';
import { MAX_LABEL_SIZE, MAX_NAME_SIZE } from './constants.ts';

/**
 * An absolute domain name in presentation form, ending in a dot. Each name has one spelling: octets
 * that are not printable ASCII are `\DDD`, and those special in zone files take a backslash. So a
 * name is always safe to print, and two names of one letter case are equal when `===` says so.
 */
export type Name = string & { readonly brand: 'Name' };

/** A name without capitals, fit to be a key. */
export type LowerName = Name & { readonly lowerCase: true };

export const ROOT = '.' as LowerName;

const DOT = 0x2e;
const BACKSLASH = 0x5c;

/** How each octet is spelt inside a label. */
const OCTET_SPELLING: readonly string[] = Array.from({ length: 256 }, (_, octet) => {
  const character = String.fromCharCode(octet);
  if ('. \'@;()"\\'.includes(character)) return `\\${character}`;
  return octet < 0x20 || octet > 0x7e ? `\\${String(octet).padStart(3, '0')}` : character;
});

const NEEDS_ESCAPE = Uint8Array.from(OCTET_SPELLING, (spelling) => Number(spelling.length > 1));
/** The name being spelt, where an octet takes up to four characters. */
const spelt = Buffer.alloc(4 * MAX_NAME_SIZE);

const PLAIN_NAME = /^(?:[\w*-]{1,63}\.)+$/;

/** Reads a name with or without its final dot. Gives undefined if it could not go on the wire. */
export function parseName(text: string): Name | undefined {
  if (text === '.') return ROOT;
  const dotted = text.endsWith('.') ? text : `${text}.`;
  if (dotted.length < MAX_NAME_SIZE && PLAIN_NAME.test(dotted)) return dotted as Name;
  const labels = splitLabels(utf8Bytes(text));
  return labels && nameFromLabels(labels);
}

export function parseLowerName(text: string): LowerName | undefined {
  const name = parseName(text);
  return name && lowerCase(name);
}

/** For text that the program itself made. @throws if it is not a valid name. */
export function toName(text: string): LowerName {
  const name = parseLowerName(text);
  if (name === undefined) throw new Error(`${JSON.stringify(text)} is not a valid domain name`);
  return name;
}

export function lowerCase(name: Name): LowerName {
  return name.toLowerCase() as LowerName;
}

/** Undefined if a label is empty or anything is too long. */
export function nameFromLabels(labels: readonly ByteString[]): Name | undefined {
  let name = '';
  let size = 1;
  for (const label of labels) {
    size += label.length + 1;
    if (label.length === 0 || label.length > MAX_LABEL_SIZE || size > MAX_NAME_SIZE) return undefined;
    for (let at = 0; at < label.length; at++) name += OCTET_SPELLING[label.charCodeAt(at)];
    name += '.';
  }
  return (name || ROOT) as Name;
}

/** `octets` starts with a whole, uncompressed name that has been checked. */
export function nameFromWire(octets: Uint8Array): Name {
  let length = 0;
  for (let at = 0; octets[at] !== 0; ) {
    for (let left = octets[at++] as number; left > 0; left--) {
      const octet = octets[at++] as number;
      if (NEEDS_ESCAPE[octet]) length += spelt.write(OCTET_SPELLING[octet] as string, length, 'latin1');
      else spelt[length++] = octet;
    }
    spelt[length++] = DOT;
  }
  return length === 0 ? ROOT : (spelt.toString('latin1', 0, length) as Name);
}

/** The octets of each label, leftmost first. The root has none. */
export function labelsOf(name: Name): ByteString[] {
  if (name === ROOT) return [];
  return name.includes('\\') ? (splitLabels(name) ?? []) : (name.slice(0, -1).split('.') as ByteString[]);
}

/** Whether `name` is `zone` or lies below it. */
export function isWithin(name: LowerName, zone: LowerName): boolean {
  if (zone === ROOT || name === zone) return true;
  const boundary = name.length - zone.length - 1;
  return (
    boundary > 0 && name.charCodeAt(boundary) === DOT && name.endsWith(zone) && !isEscaped(name, boundary)
  );
}

/** The longest of `zones` that holds `name`. */
export function closestZone(name: LowerName, zones: readonly LowerName[]): LowerName | undefined {
  let closest: LowerName | undefined;
  for (const zone of zones) {
    if ((closest === undefined || zone.length > closest.length) && isWithin(name, zone)) closest = zone;
  }
  return closest;
}

/** The name without its first label. The root is its own parent. */
export function parentOf<N extends Name>(name: N): N {
  let dot = name.indexOf('.');
  while (isEscaped(name, dot)) dot = name.indexOf('.', dot + 1);
  return (name.slice(dot + 1) || ROOT) as N;
}

function isEscaped(text: string, at: number): boolean {
  let backslashes = 0;
  while (at > backslashes && text.charCodeAt(at - backslashes - 1) === BACKSLASH) backslashes++;
  return backslashes % 2 === 1;
}

function splitLabels(text: string): ByteString[] | undefined {
  const labels: ByteString[] = [];
  let label = '';
  for (let at = 0; at < text.length; at++) {
    if (text[at] === '.') {
      labels.push(label as ByteString);
      label = '';
    } else if (text[at] !== '\\') {
      label += text[at];
    } else {
      const escaped = /^(?:\d{3}|\D)/.exec(text.slice(at + 1, at + 4))?.[0];
      if (escaped === undefined || (escaped.length === 3 && Number(escaped) > 0xff)) return undefined;
      label += escaped.length === 3 ? String.fromCharCode(Number(escaped)) : escaped;
      at += escaped.length;
    }
  }
  if (label !== '' || labels.length === 0) labels.push(label as ByteString);
  return labels;
}
