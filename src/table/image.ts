/**
 * An image is an encoded reply with notes on what differs each time it is sent. Misses and hits are
 * both sent from one, so they cannot drift apart. It starts on a multiple of eight bytes:
 *
 *   header | version pairs (int32) | TTL offsets (uint16) | address runs (uint16) | message | EDNS options
 */
export class ImageMemory {
  readonly bytes: Buffer;
  readonly view: DataView;
  readonly halves: Uint16Array;
  readonly words: Int32Array;
  readonly doubles: Float64Array;

  constructor(size: number) {
    const buffer = new ArrayBuffer(size);
    this.bytes = Buffer.from(buffer);
    this.view = new DataView(buffer);
    this.halves = new Uint16Array(buffer);
    this.words = new Int32Array(buffer);
    this.doubles = new Float64Array(buffer);
  }
}

/** In doubles from the image's start. */
export const EXPIRES_AT = 0;

/** In words from the image's start. */
export const Word = {
  /** Of the whole image, rounded up to eight. */
  SIZE: 2,
  /** The listener and configuration that made the reply. */
  SCOPE: 4,
  UNCOMPRESSED_SIZE: 5,
  /** In bytes from the image's start. */
  MESSAGE: 6,
  /** Zero for a reply to every client. Otherwise the scopes of its classifiers and its class; see `client-classes.ts`. */
  LINK: 12,
  CLASS: 13,
} as const;

/** In halves from the image's start. Offsets are into the message. */
export const Half = {
  /** The table's own: the index slot that points here, and a short cut to the entry's companions. */
  SLOT: 6,
  COMMON_COMPANIONS: 7,
  KEY_BITS: 14,
  MESSAGE_SIZE: 15,
  /** Where the additional section starts. What lies after can be left out without truncation. */
  ESSENTIAL_SIZE: 16,
  OPTIONS_SIZE: 17,
  MAX_UDP_SIZE: 18,
  EXTENDED_RCODE: 19,
  /** Zero if no serial is followed. */
  SERIAL_OFFSET: 20,
  VERSION_COUNT: 21,
  TTL_COUNT: 22,
  RUN_COUNT: 23,
} as const;

export const IMAGE_HEADER_SIZE = 56;
/** A run of addresses to shuffle: the first one's offset, the distance between two, their number and size. */
export const RUN_HALVES = 4;

export function messageSizeOf({ halves }: ImageMemory, image: number): number {
  return halves[(image >>> 1) + Half.MESSAGE_SIZE] as number;
}

/** With its extended bits. */
export function rcodeOf({ bytes, halves, words }: ImageMemory, image: number): number {
  const message = image + (words[(image >>> 2) + Word.MESSAGE] as number);
  return (
    ((halves[(image >>> 1) + Half.EXTENDED_RCODE] as number) << 4) | ((bytes[message + 3] as number) & 0xf)
  );
}

export function answerCountOf({ bytes, words }: ImageMemory, image: number): number {
  return bytes.readUInt16BE(image + (words[(image >>> 2) + Word.MESSAGE] as number) + 6);
}
