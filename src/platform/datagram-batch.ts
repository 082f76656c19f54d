import type { Address } from '../base/address.ts';
import { toByteString } from '../base/bytes.ts';
import type { Libc } from './libc.ts';

/** Datagrams per system call. */
export const BATCH_SIZE = 64;

// One slot, in 32-bit words: an iovec, a socket address and a packet-info control message.
const IOV_BASE = 0;
const IOV_LENGTH = 2;
const PEER = 4;
const CONTROL = 12;
const SLOT_WORDS = 24;

// An mmsghdr, in 32-bit words.
const NAME = 0;
const NAME_LENGTH = 2;
const IOV = 4;
const IOV_COUNT = 6;
const CONTROL_POINTER = 8;
const CONTROL_LENGTH = 10;
const MESSAGE_LENGTH = 14;
const HEADER_WORDS = 16;

const FIRST_SLOT = BATCH_SIZE * HEADER_WORDS;

interface AddressLayout {
  /** The words of a socket address that matter, and its size in bytes. */
  readonly peerWords: number;
  readonly peerSize: number;
  /** Where the IP address lies in a socket address, and the local one in a slot. */
  readonly peerAddress: number;
  readonly localAddress: number;
  readonly addressWords: number;
  /** The control message's length, level and type. */
  readonly control: readonly [number, number, number, number];
  readonly controlSize: number;
}

const IPV4: AddressLayout = {
  peerWords: 2,
  peerSize: 16,
  peerAddress: 1,
  localAddress: CONTROL + 5,
  addressWords: 1,
  control: [28, 0, 0, 8],
  controlSize: 32,
};
const IPV6: AddressLayout = {
  peerWords: 7,
  peerSize: 28,
  peerAddress: 2,
  localAddress: CONTROL + 4,
  addressWords: 4,
  control: [36, 0, 41, 50],
  controlSize: 40,
};

/** A client's socket address and the local address that it asked, as the kernel wrote them. */
export type Envelope = readonly number[];

/**
 * The array of `mmsghdr` that `recvmmsg` or `sendmmsg` works on, laid out once. Each datagram then
 * costs a few word writes. With `packetInfo`, each carries the local address that it came to or leaves from.
 */
export class DatagramBatch {
  readonly data: Buffer;
  readonly #words = new Int32Array(new ArrayBuffer(4 * (FIRST_SLOT + BATCH_SIZE * SLOT_WORDS)));
  readonly #bytes = new Uint8Array(this.#words.buffer);
  readonly #family: AddressLayout;
  readonly #headersAddress: number;
  readonly #dataAddress: number;

  constructor(libc: Libc, ipv6: boolean, packetInfo: boolean, dataSize: number) {
    this.data = Buffer.from(new ArrayBuffer(dataSize));
    this.#family = ipv6 ? IPV6 : IPV4;
    this.#headersAddress = libc.addressOf(this.#words.buffer);
    this.#dataAddress = libc.addressOf(this.data.buffer);
    for (let index = 0; index < BATCH_SIZE; index++) {
      const header = index * HEADER_WORDS;
      const slot = slotAt(index);
      this.#setPointer(header + NAME, this.#headersAddress + 4 * (slot + PEER));
      this.#words[header + NAME_LENGTH] = this.#family.peerSize;
      this.#setPointer(header + IOV, this.#headersAddress + 4 * slot);
      this.#words[header + IOV_COUNT] = 1;
      if (!packetInfo) continue;
      this.#setPointer(header + CONTROL_POINTER, this.#headersAddress + 4 * (slot + CONTROL));
      this.#words[header + CONTROL_LENGTH] = this.#family.controlSize;
      this.#words.set(this.#family.control, slot + CONTROL);
    }
  }

  /** For connected sockets, whose datagrams need no address and so no look-up of a route. */
  withoutAddresses(): this {
    for (let header = 0; header < FIRST_SLOT; header += HEADER_WORDS) {
      this.#words.fill(0, header + NAME, header + IOV);
    }
    return this;
  }

  /** The pointer to pass to the kernel for the datagrams from `index` on. */
  headersFrom(index: number): number {
    return this.#headersAddress + 4 * HEADER_WORDS * index;
  }

  /** Says which part of `data` the datagram takes. */
  place(index: number, start: number, length: number): void {
    this.#setPointer(slotAt(index) + IOV_BASE, this.#dataAddress + start);
    this.#words[slotAt(index) + IOV_LENGTH] = length;
  }

  receivedLength(index: number): number {
    return this.#words[index * HEADER_WORDS + MESSAGE_LENGTH] as number;
  }

  peerPort(index: number): number {
    const at = 4 * (slotAt(index) + PEER) + 2;
    return ((this.#bytes[at] as number) << 8) | (this.#bytes[at + 1] as number);
  }

  peerAddress(index: number): Address {
    return this.#address(slotAt(index) + PEER + this.#family.peerAddress);
  }

  localAddress(index: number): Address {
    return this.#address(slotAt(index) + this.#family.localAddress);
  }

  /** Addresses a datagram as the reply to one in `source`. The interface is left to routing. */
  replyTo(index: number, source: DatagramBatch, sourceIndex: number): void {
    const { peerWords, localAddress, addressWords } = this.#family;
    const words = this.#words;
    const from = source.#words;
    const slot = slotAt(index);
    const other = slotAt(sourceIndex);
    for (let word = PEER; word < PEER + peerWords; word++) words[slot + word] = from[other + word] as number;
    for (let word = localAddress; word < localAddress + addressWords; word++) {
      words[slot + word] = from[other + word] as number;
    }
  }

  envelopeOf(index: number): Envelope {
    const envelope: number[] = new Array(this.#family.peerWords + this.#family.addressWords);
    for (let word = 0; word < envelope.length; word++) {
      envelope[word] = this.#words[this.#envelopeWordAt(index, word)] as number;
    }
    return envelope;
  }

  setEnvelope(index: number, envelope: Envelope): void {
    for (let word = 0; word < envelope.length; word++) {
      this.#words[this.#envelopeWordAt(index, word)] = envelope[word] as number;
    }
  }

  #envelopeWordAt(index: number, word: number): number {
    const { peerWords, localAddress } = this.#family;
    return slotAt(index) + (word < peerWords ? PEER : localAddress - peerWords) + word;
  }

  #address(word: number): Address {
    if (this.#family === IPV6) return toByteString(this.#bytes, 4 * word, 4 * word + 16);
    const octets = this.#words[word] as number;
    return String.fromCharCode(
      octets & 0xff,
      (octets >>> 8) & 0xff,
      (octets >>> 16) & 0xff,
      octets >>> 24,
    ) as Address;
  }

  #setPointer(word: number, address: number): void {
    this.#words[word] = address;
    this.#words[word + 1] = address / 2 ** 32;
  }
}

function slotAt(index: number): number {
  return FIRST_SLOT + index * SLOT_WORDS;
}
