import type { Fields } from '../../base/json-fields.ts';
import { parseReply, ReplyError } from '../../net/http-errors.ts';

/** etcd holds at most 1.5 MiB of an object, which JSON may spell out at a few times the size. */
export const MAX_OBJECT_BYTES: number = 8 << 20;
const MAX_ENVELOPE_BYTES = 64 << 10;

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const OPEN_BRACKET = 0x5b;
const CLOSE_BRACKET = 0x5d;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;
/** Inside the list's braces and the brackets of its items. */
const ITEM_DEPTH = 2;

/**
 * Cuts a Kubernetes list into its items as the bytes arrive. Parsing a page whole would hold megabytes
 * of JSON and stop the event loop for tens of milliseconds. It only follows strings and nesting;
 * `JSON.parse` checks each item, and the envelope that is left without them.
 */
export class JsonList {
  readonly #onItem: (json: string | undefined) => void;
  #envelope = '';
  #item: Buffer[] = [];
  #itemBytes = 0;
  #depth = 0;
  #inItems = false;
  #inString = false;
  /** 1 if the last piece ended in a backslash. */
  #skip = 0;

  /** `onItem` gets undefined in place of an item that is too large. */
  constructor(onItem: (json: string | undefined) => void) {
    this.#onItem = onItem;
  }

  push(piece: Buffer): void {
    const { length } = piece;
    let depth = this.#depth;
    let start = 0;
    let at = this.#inString ? this.#skipString(piece, this.#skip) : 0;
    while (at < length) {
      const byte = piece[at++];
      if (byte === QUOTE) {
        at = this.#skipString(piece, at);
      } else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) {
        depth++;
        if (depth === ITEM_DEPTH && byte === OPEN_BRACKET) {
          this.#addToEnvelope(piece, start, at);
          this.#inItems = true;
        } else if (depth === ITEM_DEPTH + 1 && this.#inItems) {
          start = at - 1;
        }
      } else if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) {
        depth--;
        if (depth > ITEM_DEPTH || !this.#inItems) continue;
        if (depth === ITEM_DEPTH) this.#endItem(piece.subarray(start, at));
        else this.#inItems = false;
        start = at - 1;
      }
    }
    this.#depth = depth;
    if (!this.#inItems) this.#addToEnvelope(piece, start, length);
    else if (depth > ITEM_DEPTH) this.#addToItem(piece.subarray(start));
  }

  /** The list's metadata. @throws ReplyError unless what came was a whole list. */
  end(): Fields {
    const { metadata, items } = parseReply(this.#envelope, 'the list');
    if (items !== null && !Array.isArray(items)) throw new ReplyError('the reply is not a list');
    return Object(metadata);
  }

  /** Gives the position after the closing quote, or one past the piece if the string goes on. */
  #skipString(piece: Buffer, from: number): number {
    const { length } = piece;
    let at = from;
    while (at < length) {
      const byte = piece[at++];
      if (byte === QUOTE) {
        this.#inString = false;
        return at;
      }
      if (byte === BACKSLASH) at++;
    }
    this.#inString = true;
    this.#skip = at - length;
    return at;
  }

  #addToEnvelope(piece: Buffer, start: number, end: number): void {
    this.#envelope += piece.toString('latin1', start, end);
    if (this.#envelope.length > MAX_ENVELOPE_BYTES) throw new ReplyError('the reply is not a list');
  }

  #addToItem(part: Buffer): void {
    this.#itemBytes += part.length;
    if (this.#itemBytes <= MAX_OBJECT_BYTES) this.#item.push(part);
  }

  #endItem(last: Buffer): void {
    this.#addToItem(last);
    const parts = this.#item;
    const fits = this.#itemBytes <= MAX_OBJECT_BYTES;
    this.#item = [];
    this.#itemBytes = 0;
    this.#onItem(fits ? (parts.length === 1 ? last : Buffer.concat(parts)).toString() : undefined);
  }
}
