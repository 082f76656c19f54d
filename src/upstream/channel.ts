import { codeOf, messageOf } from '../base/errors.ts';
import type { Random } from '../base/random.ts';
import { ExtendedError, HEADER_SIZE } from '../wire/constants.ts';
import { messageId } from '../wire/decode.ts';

/** Why an upstream gave no usable reply. `reason` reads on from the upstream's address. */
export interface Fault {
  readonly extendedCode: number;
  readonly reason: string;
}

const NETWORK_REASONS: Readonly<Record<string, string>> = {
  ECONNREFUSED: 'connection refused',
  ECONNRESET: 'connection reset',
  EHOSTUNREACH: 'no route to host',
  ENETUNREACH: 'network unreachable',
};

export function networkFault(error: unknown): Fault {
  const reason = NETWORK_REASONS[codeOf(error) ?? ''] ?? messageOf(error).trim();
  return { extendedCode: ExtendedError.NETWORK_ERROR, reason };
}

/** One query on its way. A channel never calls it back from inside `send`. */
export interface Request {
  /** Both are set by the `Line` that carries it. */
  id: number;
  line: Line | undefined;
  /** The message with the current ID. The bytes are good until the next request is encoded. */
  encode(): Uint8Array;
  /** Bytes that bear its ID. It stays on its line until it removes itself. False if they are not its reply. */
  receive(bytes: Uint8Array, start: number, end: number): boolean;
  fail(fault: Fault): void;
}

/** A way to one upstream, which opens and closes sockets as it needs them. */
export interface Channel {
  send(request: Request): void;
}

/** One socket and the requests that wait on it. Once retired it takes no more, and closes after the last. */
export abstract class Line {
  protected readonly requests = new Map<number, Request>();
  #retired = false;
  #closed = false;

  get load(): number {
    return this.requests.size;
  }

  get retired(): boolean {
    return this.#retired;
  }

  remove(request: Request): void {
    request.line = undefined;
    this.requests.delete(request.id);
    if (this.requests.size > 0) return;
    if (this.#retired) this.#close();
    else this.becameIdle();
  }

  retire(): void {
    this.#retired = true;
    if (this.requests.size === 0) this.#close();
  }

  /** A request sent at `sentAt` has timed out, so the path that this socket takes may be broken. */
  abstract timedOut(sentAt: number): void;
  protected abstract release(): void;
  protected becameIdle(): void {}

  /** Far fewer requests may wait than there are IDs, so a free one is soon found. */
  protected add(request: Request, random: Random): void {
    do request.id = random.below(0x10000);
    while (this.requests.has(request.id));
    request.line = this;
    this.requests.set(request.id, request);
  }

  /** False if no request takes the message as its reply. */
  protected deliver(bytes: Uint8Array, start: number, end: number): boolean {
    if (end - start < HEADER_SIZE) return false;
    return this.requests.get(messageId(bytes, start))?.receive(bytes, start, end) ?? false;
  }

  /** Closes the socket, and hands over each request that still waits when its turn comes. */
  protected evacuate(rescue: (request: Request) => void): void {
    this.#retired = true;
    this.#close();
    for (const request of this.requests.values()) {
      this.remove(request);
      rescue(request);
    }
  }

  #close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.release();
  }
}
