import type { Socket } from 'node:net';
import type { Clock } from '../base/clock.ts';
import { directSender, setSendBuffer, unsentBytes } from '../platform/direct-stream.ts';
import type { Libc } from '../platform/libc.ts';
import { MAX_MESSAGE_SIZE } from '../wire/constants.ts';

/** How much is gathered for one write. */
export const WRITE_SIZE = 32 * 1024;
/** Replies are gathered and written within one call, so every connection uses the same buffer. */
export const output: Buffer = Buffer.allocUnsafeSlow(WRITE_SIZE + 2 + MAX_MESSAGE_SIZE);

/** With more than this in the kernel, a client gets no further reply until it has read some. */
const MAX_UNSENT = 128 * 1024;
/** The kernel doubles it for its own records. The largest write then fits behind `MAX_UNSENT`. */
const SEND_BUFFER_SIZE = 208 * 1024;
/** The kernel does not announce that it holds less, so it is asked. Real time, since it is the client that is waited for. */
const FIRST_POLL = 1;
const LONGEST_POLL = 250;

/** Serves every full write that the kernel takes at once. Fresh buffers would pile up between collections. */
let spare: Buffer | undefined;

function fullWriteBuffer(length: number): Buffer {
  if (!spare || spare.length < length) spare = Buffer.allocUnsafeSlow(length);
  return spare.subarray(0, length);
}

/**
 * Writes one connection's replies, and tells when to stop making more. It says so while the kernel can
 * still take a whole write, so that a client which is slow to read holds none of our memory.
 */
export class StreamWriter {
  isBlocked = false;
  /** While it is blocked: when the client last took something. */
  progressAt = 0;
  readonly #socket: Socket;
  readonly #libc: Libc | undefined;
  readonly #clock: Clock;
  readonly #afterBlock: () => void;
  #stream: Socket;
  #sendDirectly: ((length: number) => number) | undefined;
  #written = 0;
  #writtenAtCheck = 0;
  #takenAtCheck = 0;
  #poll: NodeJS.Timeout | undefined;
  #pollDelay = FIRST_POLL;

  constructor(socket: Socket, libc: Libc | undefined, clock: Clock, afterBlock: () => void) {
    this.#socket = this.#stream = socket;
    this.#libc = libc;
    this.#clock = clock;
    this.#afterBlock = afterBlock;
  }

  /** `stream` is the socket itself, or the TLS stream over it. */
  begin(stream: Socket): void {
    this.#stream = stream;
    if (this.#libc && stream === this.#socket) this.#sendDirectly = directSender(this.#libc, stream, output);
  }

  /** Sends the start of `output`. */
  write(length: number): void {
    const stream = this.#stream;
    if (!stream.writable) return;
    this.#written += length;
    const isCheckDue = this.#written - this.#writtenAtCheck >= WRITE_SIZE;
    if (isCheckDue && this.#writtenAtCheck === 0 && this.#libc) {
      setSendBuffer(this.#libc, this.#socket, SEND_BUFFER_SIZE);
    }
    const sent = stream.writableLength === 0 ? (this.#sendDirectly?.(length) ?? 0) : 0;
    if (sent < length) {
      const left = length - sent;
      const bytes = left < WRITE_SIZE ? Buffer.allocUnsafe(left) : fullWriteBuffer(left);
      output.copy(bytes, 0, sent, length);
      stream.write(bytes, this.#checkBlock);
      if (stream.writableLength >= WRITE_SIZE) spare = undefined;
    }
    if (!isCheckDue || this.isBlocked || !this.#isBehind()) return;
    this.isBlocked = true;
    this.progressAt = this.#clock.now();
    this.#poll = setTimeout(this.#checkBlock, this.#pollDelay).unref();
  }

  #isBehind(): boolean {
    const inKernel = this.#libc ? unsentBytes(this.#libc, this.#socket) : 0;
    const { writableLength } = this.#stream;
    const taken = this.#written - writableLength - inKernel;
    const hasMoved = taken !== this.#takenAtCheck;
    if (hasMoved) this.progressAt = this.#clock.now();
    this.#pollDelay = hasMoved ? FIRST_POLL : Math.min(2 * this.#pollDelay, LONGEST_POLL);
    this.#takenAtCheck = taken;
    this.#writtenAtCheck = this.#written;
    return inKernel > MAX_UNSENT || writableLength >= WRITE_SIZE;
  }

  readonly #checkBlock = (): void => {
    if (!this.isBlocked || this.#stream.destroyed) return;
    clearTimeout(this.#poll);
    if (this.#isBehind()) {
      this.#poll = setTimeout(this.#checkBlock, this.#pollDelay).unref();
      return;
    }
    this.isBlocked = false;
    this.#afterBlock();
  };
}
