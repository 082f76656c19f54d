import { ReplyError } from '../../net/http-errors.ts';

/** The fields to read, by number. A list is written as its item in brackets. Other fields are skipped. */
export interface Schema {
  readonly [number: number]: readonly [
    name: string,
    type: FieldType | readonly [FieldType],
    readAll?: ListReader,
  ];
}

/** Reads a whole list from the rest of its message, or leaves it to be read item by item. */
type ListReader = (bytes: Buffer, start: number, end: number) => object | undefined;

/** `map` is from string to string. */
type FieldType = 'string' | 'number' | 'boolean' | 'map' | Schema;

const MAP_ENTRY: Schema = { 1: ['key', 'string'], 2: ['value', 'string'] };
const VARINT = 0;
const FIXED_64 = 1;
const DELIMITED = 2;
const FIXED_32 = 5;
const MAX_VARINT_BYTES = 10;

/** Reads just enough of the protobuf wire format to give an object the shape that it has in JSON. */
export class ProtobufReader {
  at = 0;
  readonly #bytes: Buffer;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  /** Not a number if the bytes end first. */
  varint(): number {
    // Nearly every tag and length takes one octet.
    if (this.at < this.#bytes.length && (this.#bytes[this.at] as number) < 0x80)
      return this.#bytes[this.at++] as number;
    return this.#longVarint();
  }

  #longVarint(): number {
    let value = 0;
    for (let count = 0, scale = 1; count < MAX_VARINT_BYTES; count++, scale *= 128) {
      const byte = this.#bytes[this.at++];
      if (byte === undefined) return Number.NaN;
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value;
    }
    throw malformed();
  }

  /** @throws ReplyError */
  message(schema: Schema, end: number = this.#bytes.length): Record<string, unknown> {
    const object: Record<string, unknown> = {};
    while (this.at < end) {
      const start = this.at;
      const tag = this.varint();
      const wireType = tag & 7;
      const value = wireType === VARINT || wireType === DELIMITED ? this.varint() : 0;
      const next = this.at + sizeOf(wireType, value);
      if (!(next <= end && tag + value >= 0)) throw malformed();
      const field = schema[tag >>> 3];
      if (field) {
        const { 0: name, 1: type, 2: readAll } = field;
        if (Array.isArray(type)) {
          const list = object[name] ?? readAll?.(this.#bytes, start, end) ?? [];
          if (Array.isArray(list)) list.push(this.#value(type[0], value, next));
          object[name] = list;
        } else if (type === 'map') {
          const { key, value: text = '' } = this.message(MAP_ENTRY, next);
          object[name] ??= Object.create(null);
          (object[name] as Record<string, unknown>)[String(key)] = text;
        } else {
          object[name] = this.#value(type as FieldType, value, next);
        }
      }
      this.at = next;
    }
    return object;
  }

  #value(type: FieldType, varint: number, end: number): unknown {
    if (typeof type === 'object') return this.message(type, end);
    if (type === 'string') return this.#bytes.toString(undefined, this.at, end);
    return type === 'number' ? varint : varint !== 0;
  }
}

function sizeOf(wireType: number, varint: number): number {
  if (wireType === DELIMITED) return varint;
  if (wireType === VARINT) return 0;
  if (wireType === FIXED_64) return 8;
  if (wireType === FIXED_32) return 4;
  throw malformed();
}

export function malformed(): ReplyError {
  return new ReplyError('the list is not well-formed protobuf');
}
