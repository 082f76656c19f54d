import type { Address } from '../../base/address.ts';

/** The numbers in this file are those of dnstap.proto. */
export const MessageType = {
  CLIENT_QUERY: 5,
  CLIENT_RESPONSE: 6,
  FORWARDER_QUERY: 7,
  FORWARDER_RESPONSE: 8,
} as const;

export interface Peer {
  readonly address: Address;
  readonly port: number;
}

export interface TapMessage {
  readonly type: (typeof MessageType)[keyof typeof MessageType];
  readonly protocol: 'udp' | 'tcp';
  readonly client: Peer;
  readonly upstream: Peer | undefined;
  /** In milliseconds since the Unix epoch. Only a response has the second. */
  readonly askedAt: number;
  readonly answeredAt: number | undefined;
  readonly octets: Uint8Array | undefined;
}

const VARINT = 0;
const DELIMITED = 2;
const FIXED_32 = 5;
/** Room for every field of a message but the DNS message, and for the length of the frame. */
const FIXED_FIELDS_SIZE = 112;

/** Writes protobuf fields, whose numbers are all below 16. */
class FieldWriter {
  bytes: Buffer = Buffer.alloc(0);
  at = 0;

  varint(value: number): void {
    let rest = value;
    for (; rest > 0x7f; rest >>>= 7) this.bytes[this.at++] = (rest & 0x7f) | 0x80;
    this.bytes[this.at++] = rest;
  }

  number(field: number, value: number): void {
    this.varint((field << 3) | VARINT);
    this.varint(value);
  }

  header(field: number, length: number): void {
    this.varint((field << 3) | DELIMITED);
    this.varint(length);
  }

  raw(octets: Uint8Array): void {
    this.bytes.set(octets, this.at);
    this.at += octets.length;
  }

  peer(addressField: number, portField: number, { address, port }: Peer): void {
    this.header(addressField, address.length);
    for (let index = 0; index < address.length; index++) this.bytes[this.at++] = address.charCodeAt(index);
    this.number(portField, port);
  }

  /** The field after that of the seconds has the nanoseconds. */
  time(field: number, milliseconds: number): void {
    const seconds = Math.floor(milliseconds / 1000);
    this.number(field, seconds);
    this.varint(((field + 1) << 3) | FIXED_32);
    this.at = this.bytes.writeUInt32LE(Math.floor((milliseconds - seconds * 1000) * 1e6), this.at);
  }
}

const writer = new FieldWriter();

/** The fields that stand beside a message. An empty text is left out. */
export function encodeEnvelope(identity: string, version: string, extra: string): Buffer {
  const texts = [identity, version, extra].map((text) => Buffer.from(text));
  writer.bytes = Buffer.alloc(texts.reduce((size, { length }) => size + length, FIXED_FIELDS_SIZE));
  writer.at = 0;
  for (const [index, text] of texts.entries()) {
    if (text.length === 0) continue;
    writer.header(index + 1, text.length);
    writer.raw(text);
  }
  writer.number(15, 1);
  return writer.bytes.subarray(0, writer.at);
}

export const frameSizeAtMost = (envelope: Uint8Array, { octets }: TapMessage): number =>
  FIXED_FIELDS_SIZE + envelope.length + (octets?.length ?? 0);

/** Writes one data frame of Frame Streams at `start`, and gives its end. */
export function writeFrame(bytes: Buffer, start: number, envelope: Uint8Array, message: TapMessage): number {
  const { type, protocol, client, upstream, askedAt, answeredAt, octets } = message;
  writer.bytes = bytes;
  writer.at = start + 4;
  writer.raw(envelope);
  // The message's length is not known yet, so it gets the longest that it can have and is moved up afterwards.
  const head = writer.at;
  const body = head + 4;
  writer.at = body;
  writer.number(1, type);
  writer.number(2, (upstream ?? client).address.length === 4 ? 1 : 2);
  writer.number(3, protocol === 'udp' ? 1 : 2);
  writer.peer(4, 6, client);
  if (upstream) writer.peer(5, 7, upstream);
  writer.time(8, askedAt);
  if (answeredAt !== undefined) writer.time(12, answeredAt);
  if (octets) {
    writer.header(answeredAt === undefined ? 10 : 14, octets.length);
    writer.raw(octets);
  }
  const length = writer.at - body;
  writer.at = head;
  writer.header(14, length);
  bytes.copyWithin(writer.at, body, body + length);
  const end = writer.at + length;
  bytes.writeUInt32BE(end - start - 4, start);
  return end;
}
