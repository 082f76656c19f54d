import { setImmediate as nextTurn } from 'node:timers/promises';
import { deflateRawSync, inflateRawSync } from 'node:zlib';

/** A frame is a 32-bit length and a deflated JSON array of messages. Feeds and saved state are made of them. */
const HEADER_BYTES = 4;
/** A millisecond or two of work at either end. */
const CHARACTERS_PER_FRAME = 48 << 10;
/** Before and after inflating. It fits the largest object that the API client accepts. */
const MAX_FRAME_BYTES = 16 << 20;

function frameOf(json: string): Buffer {
  const body = deflateRawSync(json, { level: 3 });
  const frame = Buffer.allocUnsafeSlow(HEADER_BYTES + body.length);
  frame.writeUInt32BE(body.length);
  body.copy(frame, HEADER_BYTES);
  return frame;
}

/** For a few small messages. */
export function encodeFrame(messages: readonly unknown[]): Buffer {
  return frameOf(JSON.stringify(messages));
}

/** For any number, with a turn of the event loop between frames. */
export async function encodeFrames(messages: Iterable<unknown>): Promise<Buffer[]> {
  const frames: Buffer[] = [];
  let json = '';
  for (const message of messages) {
    json += `${json && ','}${JSON.stringify(message)}`;
    if (json.length < CHARACTERS_PER_FRAME) continue;
    frames.push(frameOf(`[${json}]`));
    json = '';
    await nextTurn();
  }
  if (json) frames.push(frameOf(`[${json}]`));
  return frames;
}

export function decodeFrame<T>(body: Buffer): T[] {
  const messages: unknown = JSON.parse(inflateRawSync(body, { maxOutputLength: MAX_FRAME_BYTES }).toString());
  if (!Array.isArray(messages)) throw new Error('a frame holds no list of messages');
  return messages;
}

export class FrameSplitter {
  #rest: Buffer = Buffer.alloc(0);

  /** The bodies of the frames that `piece` completes. */
  *bodiesIn(piece: Buffer): Generator<Buffer> {
    this.#rest = this.#rest.length > 0 ? Buffer.concat([this.#rest, piece]) : piece;
    while (this.#rest.length >= HEADER_BYTES) {
      const length = this.#rest.readUInt32BE();
      if (length > MAX_FRAME_BYTES)
        throw new Error(`a frame has ${length} bytes, and the limit is ${MAX_FRAME_BYTES}`);
      if (this.#rest.length < HEADER_BYTES + length) return;
      const body = this.#rest.subarray(HEADER_BYTES, HEADER_BYTES + length);
      this.#rest = this.#rest.subarray(HEADER_BYTES + length);
      yield body;
    }
  }
}
