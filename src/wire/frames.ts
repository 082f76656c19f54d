/** On a stream, each message follows its length in two octets (RFC 1035 §4.2.2). */
const PREFIX_SIZE = 2;

export function framed(message: Uint8Array): Buffer {
  const frame = Buffer.allocUnsafe(PREFIX_SIZE + message.length);
  frame.writeUInt16BE(message.length);
  frame.set(message, PREFIX_SIZE);
  return frame;
}

/** Cuts a stream into messages, however it is chunked. It holds a copy of at most one unfinished message. */
export class FrameReader {
  #parts: Buffer[] = [];
  #held = 0;
  #needed = PREFIX_SIZE;

  read(chunk: Buffer, take: (message: Buffer) => void): void {
    this.#held += chunk.length;
    if (this.#held < this.#needed) {
      this.#parts.push(Buffer.from(chunk));
      return;
    }
    let rest = this.#parts.length === 0 ? chunk : Buffer.concat([...this.#parts, chunk]);
    for (;;) {
      this.#needed = PREFIX_SIZE + (rest.length < PREFIX_SIZE ? 0 : rest.readUInt16BE(0));
      if (rest.length < this.#needed) break;
      take(rest.subarray(PREFIX_SIZE, this.#needed));
      rest = rest.subarray(this.#needed);
    }
    this.#parts = rest.length === 0 ? [] : [Buffer.from(rest)];
    this.#held = rest.length;
  }
}
