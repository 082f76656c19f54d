import type { Fields } from '../../base/json-fields.ts';
import { MAX_OBJECT_BYTES } from './json-list.ts';
import { malformed, ProtobufReader, type Schema } from './protobuf.ts';

export const PROTOBUF_MAGIC = 'k8s\0';
/** Tags of delimited fields: the list inside its envelope, and the list's own two. */
const LIST = 0x12;
const METADATA = 0x0a;
const ITEM = 0x12;
const LIST_METADATA: Schema = { 2: ['resourceVersion', 'string'], 3: ['continue', 'string'] };
const NOTHING = Buffer.alloc(0);

/**
 * Cuts a list in protobuf into its items as the bytes arrive. For the slices of a large cluster, JSON is four
 * times the bytes and costs the API server seven times the CPU, for which start-up would have to wait.
 */
export class ProtobufList {
  readonly #schema: Schema;
  readonly #onItem: (item: Fields | undefined) => void;
  #unread: Buffer[] = [];
  #unreadBytes = 0;
  /** Nothing can be read until so many bytes are there. */
  #needed = 0;
  #toSkip: number = PROTOBUF_MAGIC.length;
  /** Undefined ahead of the list. */
  #leftInList: number | undefined;
  #metadata: Fields | undefined;

  /** `onItem` gets undefined in place of an item that is too large. */
  constructor(schema: Schema, onItem: (item: Fields | undefined) => void) {
    this.#schema = schema;
    this.#onItem = onItem;
  }

  push(piece: Buffer): void {
    this.#unread.push(piece);
    this.#unreadBytes += piece.length;
    if (this.#unreadBytes < this.#needed) return;
    const bytes = this.#unread.length === 1 ? piece : Buffer.concat(this.#unread);
    const rest = this.#readFields(bytes);
    this.#unread = rest.length > 0 ? [rest] : [];
    this.#unreadBytes = rest.length;
  }

  /** The list's metadata. @throws ReplyError unless what came was a whole list. */
  end(): Fields {
    if (this.#leftInList !== 0 || this.#toSkip > 0 || !this.#metadata) throw malformed();
    return this.#metadata;
  }

  /** Gives the bytes of the field that is not yet whole. */
  #readFields(bytes: Buffer): Buffer {
    const reader = new ProtobufReader(bytes);
    this.#needed = 0;
    for (;;) {
      const start = Math.min(reader.at + this.#toSkip, bytes.length);
      this.#toSkip -= start - reader.at;
      if (this.#leftInList === 0) return NOTHING;
      reader.at = start;
      const tag = reader.varint();
      const length = reader.varint();
      if (Number.isNaN(length)) return bytes.subarray(start);
      if (this.#leftInList === undefined) {
        if (tag === LIST) this.#leftInList = length;
        else this.#toSkip = length;
        continue;
      }
      const end = reader.at + length;
      if ((tag !== METADATA && tag !== ITEM) || end - start > this.#leftInList) throw malformed();
      if (length > MAX_OBJECT_BYTES) {
        this.#toSkip = length;
        this.#onItem(undefined);
      } else if (end > bytes.length) {
        this.#needed = end - start;
        return bytes.subarray(start);
      } else if (tag === METADATA) {
        this.#metadata = reader.message(LIST_METADATA, end);
      } else {
        this.#onItem(reader.message(this.#schema, end));
      }
      this.#leftInList -= end - start;
    }
  }
}
