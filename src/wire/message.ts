import type { ByteString } from '../base/bytes.ts';
import type { Name } from './name.ts';

export interface Question {
  readonly name: Name;
  readonly type: number;
  readonly class: number;
}

export interface ResourceRecord {
  readonly name: Name;
  readonly type: number;
  readonly class: number;
  readonly ttl: number;
  /** In wire form, with any names uncompressed. `records.ts` builds and reads the common types. */
  readonly data: ByteString;
}

export interface EdnsOption {
  readonly code: number;
  readonly data: ByteString;
}

export interface Edns {
  readonly version: number;
  readonly udpSize: number;
  readonly dnssecOk: boolean;
  readonly options: readonly EdnsOption[];
}

export interface Sections {
  readonly answer: readonly ResourceRecord[];
  readonly authority: readonly ResourceRecord[];
  /** Never holds the OPT record. */
  readonly additional: readonly ResourceRecord[];
}

export interface Message extends Sections {
  readonly id: number;
  /** A sum of `Flag` bits. */
  readonly flags: number;
  readonly opcode: number;
  /** All twelve bits; more than four need `edns`. */
  readonly rcode: number;
  readonly questions: readonly Question[];
  readonly edns: Edns | undefined;
}

/** The bytes are not a DNS message, or the message cannot be put into bytes. */
export class WireError extends Error {}
