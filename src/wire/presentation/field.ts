import { type ByteString, sliceBytes } from '../../base/bytes.ts';
import { WireError } from '../message.ts';
import type { Name } from '../name.ts';
import { readDataName } from '../records.ts';
import type { Words } from './words.ts';

/** One part of a record's data, in both directions. */
export interface Field {
  /** Gives octets. @throws PresentationError */
  parse(words: Words): string;
  /** Gives text that `parse` turns into the same octets. @throws WireError if there is none. */
  format(octets: Octets): string;
}

export function expectWellFormed(condition: boolean): asserts condition {
  if (!condition) throw new WireError('record data does not have the form of its type');
}

/** The data of one record, taken from left to right. */
export class Octets {
  readonly #data: ByteString;
  #at = 0;

  constructor(data: ByteString) {
    this.#data = data;
  }

  get left(): number {
    return this.#data.length - this.#at;
  }

  take(count: number = this.left): ByteString {
    expectWellFormed(count <= this.left);
    this.#at += count;
    return sliceBytes(this.#data, this.#at - count, this.#at);
  }

  unsigned(size: number): number {
    let value = 0;
    for (const octet of this.take(size)) value = value * 0x100 + octet.charCodeAt(0);
    return value;
  }

  /** A length octet and that many more. */
  counted(): ByteString {
    return this.take(this.unsigned(1));
  }

  name(): Name {
    const { name, end } = readDataName(this.#data, this.#at);
    this.#at = end;
    return name;
  }
}

export function unsignedOctets(value: number, size: number): string {
  let octets = '';
  for (let shift = 8 * (size - 1); shift >= 0; shift -= 8)
    octets += String.fromCharCode((value >>> shift) & 0xff);
  return octets;
}
