import { createHash } from 'node:crypto';
import { encodeFrame } from '../base/json-frames.ts';
import { formatOffer, MAX_OFFER_CHARACTERS, type Offer, parseOffer } from './offer.ts';
import type { FeedMessage } from './protocol.ts';

/** The offer travels inside a node's feed, first and at each change, so it costs no connection of its own. */

/** Pieces keep what waits in each of thousands of sockets small. */
const CHARACTERS_PER_PIECE = 48 << 10;

/** Frames that go ahead of everything else in one feed. */
export type Notices = () => Buffer | undefined;

interface Encoded {
  readonly digest: string;
  readonly frames: readonly Buffer[];
}

/** The relay's end. Each offer is encoded once. */
export class OfferSender {
  #current: Encoded | undefined;

  get hasOffer(): boolean {
    return this.#current !== undefined;
  }

  /** Tells whether it differs from the last one. */
  publish(offer: Offer): boolean {
    const text = formatOffer(offer);
    const digest = createHash('sha256').update(text).digest('hex');
    if (digest === this.#current?.digest) return false;
    const frames: Buffer[] = [];
    for (let start = 0; start < text.length; start += CHARACTERS_PER_PIECE) {
      const end = start + CHARACTERS_PER_PIECE;
      frames.push(encodeFrame([['offer', 'corefile', digest, text.slice(start, end), end >= text.length]]));
    }
    this.#current = { digest, frames };
    return true;
  }

  /** For a node that has the offer with the digest `held`. */
  noticesFor(held: string): Notices {
    let sent = this.#current?.digest === held ? this.#current : undefined;
    let due = sent ? [encodeFrame([['offer', 'corefile', held, '', true]])] : [];
    return () => {
      if (due.length === 0 && sent !== this.#current) {
        sent = this.#current;
        due = sent?.frames.toReversed() ?? [];
      }
      return due.pop();
    };
  }
}

/** A node's end. It outlives connections. */
export class OfferReceiver {
  /** Of the latest offer. */
  digest = 'none';
  /** Inquiries come in the same feed. */
  onInquiry: (message: Extract<FeedMessage, { 0: 'inquiry' }>) => void = () => {};
  readonly #onOffer: (offer: Offer, digest: string) => void;
  #isFirst = true;
  #text = '';

  constructor(onOffer: (offer: Offer, digest: string) => void) {
    this.#onOffer = onOffer;
  }

  reconnect(): void {
    this.#isFirst = true;
    this.#text = '';
  }

  /** Sees every message of the feed. @throws if the offer is too large or no JSON. */
  take(message: FeedMessage): void {
    const isFirst = this.#isFirst;
    this.#isFirst = false;
    if (message[0] === 'inquiry') this.onInquiry(message);
    if (message[0] !== 'offer') {
      if (isFirst)
        this.#deliver('silent', () => ({ absent: 'the relay is of a version that hands over no Corefile' }));
      return;
    }
    const [, , digest, piece, isLast] = message;
    const text = this.#text + piece;
    if (text.length > MAX_OFFER_CHARACTERS)
      throw new Error(`its Corefile has more than ${MAX_OFFER_CHARACTERS} characters`);
    this.#text = isLast ? '' : text;
    if (isLast) this.#deliver(digest, () => parseOffer(text));
  }

  #deliver(digest: string, read: () => Offer): void {
    if (digest === this.digest) return;
    const offer = read();
    this.digest = digest;
    this.#onOffer(offer, digest);
  }
}
