import type { Address } from '../base/address.ts';
import {
  type ByteString,
  joinBytes,
  sliceBytes,
  uint8Bytes,
  uint16At,
  uint16Bytes,
  uint32At,
  uint32Bytes,
} from '../base/bytes.ts';
import { RecordClass, RecordType } from './constants.ts';
import { DATA_LAYOUTS } from './data-layout.ts';
import { type ResourceRecord, WireError } from './message.ts';
import { labelsOf, type Name, nameFromLabels } from './name.ts';

export interface Srv {
  readonly priority: number;
  readonly weight: number;
  readonly port: number;
  readonly target: Name;
}

export interface Soa {
  readonly primary: Name;
  readonly mailbox: Name;
  readonly serial: number;
  readonly refresh: number;
  readonly retry: number;
  readonly expire: number;
  readonly minimum: number;
}

/** Octets after an SOA's two names; the serial comes first among them. */
export const SOA_NUMBERS_SIZE = 20;

const MAX_TEXT_SIZE = 255;

/** How many octets stand before the name in the types that point at one name. */
const TARGET_OFFSETS: ReadonlyMap<number, number> = new Map([
  [RecordType.NS, 0],
  [RecordType.CNAME, 0],
  [RecordType.PTR, 0],
  [RecordType.DNAME, 0],
  [RecordType.MX, 2],
  [RecordType.SRV, 6],
]);

export function makeRecord(name: Name, type: number, ttl: number, data: ByteString): ResourceRecord {
  return { name, type, class: RecordClass.IN, ttl, data };
}

export function withTtl(record: ResourceRecord, ttl: number): ResourceRecord {
  return { name: record.name, type: record.type, class: record.class, ttl, data: record.data };
}

/** A or AAAA, by the length of the address. */
export function addressRecord(name: Name, ttl: number, address: Address): ResourceRecord {
  return makeRecord(name, address.length === 4 ? RecordType.A : RecordType.AAAA, ttl, address);
}

export function isAddressType(type: number): boolean {
  return type === RecordType.A || type === RecordType.AAAA;
}

/** The whole data of an NS, CNAME, PTR or DNAME record. */
export function nameData(name: Name): ByteString {
  let data = '';
  for (const label of labelsOf(name)) data += String.fromCharCode(label.length) + label;
  return `${data}\0` as ByteString;
}

export function srvData({ priority, weight, port, target }: Srv): ByteString {
  return joinBytes(uint16Bytes(priority), uint16Bytes(weight), uint16Bytes(port), nameData(target));
}

export function soaData(soa: Soa): ByteString {
  const numbers = [soa.serial, soa.refresh, soa.retry, soa.expire, soa.minimum];
  return joinBytes(nameData(soa.primary), nameData(soa.mailbox), ...numbers.map(uint32Bytes));
}

/** The data of a TXT or HINFO record. A text over 255 octets is split. */
export function textData(texts: readonly ByteString[]): ByteString {
  const parts: ByteString[] = [];
  for (const text of texts) {
    for (let at = 0; at === 0 || at < text.length; at += MAX_TEXT_SIZE) {
      const part = sliceBytes(text, at, at + MAX_TEXT_SIZE);
      parts.push(uint8Bytes(part.length), part);
    }
  }
  return joinBytes(...parts);
}

/** Reads an uncompressed name out of record data, and tells where it ends. */
export function readDataName(data: ByteString, start: number): { name: Name; end: number } {
  const labels: ByteString[] = [];
  let at = start;
  for (let size = data.charCodeAt(at); size > 0; size = data.charCodeAt(at)) {
    labels.push(sliceBytes(data, at + 1, at + 1 + size));
    at += size + 1;
  }
  const name = at < data.length ? nameFromLabels(labels) : undefined;
  if (name === undefined) throw new WireError('record data holds no valid name');
  return { name, end: at + 1 };
}

/** The name that an NS, CNAME, PTR, DNAME, MX or SRV record points at. */
export function targetOf(record: ResourceRecord): Name | undefined {
  const offset = TARGET_OFFSETS.get(record.type);
  return offset === undefined ? undefined : readDataName(record.data, offset).name;
}

/** The counterpart of `targetOf`. Records of other types come back as they are. */
export function withTarget(record: ResourceRecord, target: Name): ResourceRecord {
  const offset = TARGET_OFFSETS.get(record.type);
  if (offset === undefined) return record;
  return { ...record, data: joinBytes(sliceBytes(record.data, 0, offset), nameData(target)) };
}

/** Where the first name lies in the data of a type that has one. */
export function firstNameOffset({ type, data }: ResourceRecord): number | undefined {
  let at = 0;
  for (const field of DATA_LAYOUTS.get(type)?.fields ?? []) {
    if (field === 'name') return at < data.length ? at : undefined;
    if (field !== 'rest') at += field === 'text' ? data.charCodeAt(at) + 1 : field;
  }
  return undefined;
}

export function readSoa(data: ByteString): Soa {
  const primary = readDataName(data, 0);
  const { name: mailbox, end } = readDataName(data, primary.end);
  return {
    primary: primary.name,
    mailbox,
    serial: uint32At(data, end),
    refresh: uint32At(data, end + 4),
    retry: uint32At(data, end + 8),
    expire: uint32At(data, end + 12),
    minimum: uint32At(data, end + 16),
  };
}

/** The type that an RRSIG record signs, and any other record's own. */
export function typeCovered({ type, data }: ResourceRecord): number {
  return type === RecordType.RRSIG ? uint16At(data, 0) : type;
}

/** A proof of non-existence, or its signature. An answer from a wildcard needs them too (RFC 4035 §3.1.3.3). */
export function isProof(record: ResourceRecord): boolean {
  const type = typeCovered(record);
  return type === RecordType.NSEC || type === RecordType.NSEC3;
}

/** When an RRSIG record stops being valid, in seconds since the Unix epoch, modulo 2^32. */
export function signatureExpiry(signature: ResourceRecord): number {
  return uint32At(signature.data, 8);
}
