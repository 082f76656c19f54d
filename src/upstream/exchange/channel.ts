import type { Random } from '../../base/random.ts';
import { HEADER_SIZE } from '../../wire/constants.ts';
import { messageId } from '../../wire/decode.ts';
import type { Fault } from './fault.ts';

/** One message to an upstream. A channel never calls it back from inside `send`. */
export interface UpstreamRequest {
  /** These four belong to the channel. `sentAt` is NaN until the request is on a socket. */
  id: number;
  holder: RequestHolder | undefined;
  sentAt: number;
  /** How many connections were lost under it. */
  moves: number;
  /** The overdue request that this one repeats. */
  readonly original: UpstreamRequest | undefined;
  /** False if `max_rate` applies, and it is past the moment at which that let it through. */
  readonly mayLeave: boolean;
  /** For one that may not leave: calls `write` once `max_rate` allows another packet. */
  whenAllowed(write: () => void): void;
  /** The message with the current ID. The bytes are good until the next request is encoded. */
  encode(): Uint8Array;
  /** Bytes that bear its ID. It stays with its holder until it removes itself. False if they are not its reply. */
  receive(bytes: Uint8Array, start: number, end: number): boolean;
  fail(fault: Fault): void;
}

/** Where a request is: on a socket, or in the queue for one. */
export interface RequestHolder {
  remove(request: UpstreamRequest): void;
  /** Whether an overdue request may be lost or held up on the way, and not just slow to answer. */
  mayHaveLost(request: UpstreamRequest): boolean;
  /** The request has had no reply in time, so the path that it took may be broken. */
  timedOut(request: UpstreamRequest): Fault;
}

/** A way to one upstream, which opens and closes sockets as it needs them. */
export interface UpstreamChannel {
  send(request: UpstreamRequest): void;
  retire(): void;
}

/** One socket and the requests that wait on it. Once retired it takes no more, and closes after the last. */
export abstract class UpstreamSocket implements RequestHolder {
  protected readonly requests = new Map<number, UpstreamRequest>();
  #retired = false;
  #closed = false;

  get retired(): boolean {
    return this.#retired;
  }

  remove(request: UpstreamRequest): void {
    request.holder = undefined;
    this.requests.delete(request.id);
    if (this.#retired && this.requests.size === 0) this.#close();
  }

  retire(): void {
    this.#retired = true;
    if (this.requests.size === 0) this.#close();
  }

  abstract mayHaveLost(request: UpstreamRequest): boolean;
  abstract timedOut(request: UpstreamRequest): Fault;
  protected abstract release(): void;

  /** Far fewer requests may wait than there are IDs, so a free one is soon found. */
  protected add(request: UpstreamRequest, random: Random, now: number): void {
    do request.id = random.below(0x10000);
    while (this.requests.has(request.id));
    request.holder = this;
    request.sentAt = now;
    this.requests.set(request.id, request);
  }

  protected idOf(bytes: Uint8Array, start: number, end: number): number {
    return end - start < HEADER_SIZE ? -1 : messageId(bytes, start);
  }

  /** Closes the socket, and hands over each request that still waits when its turn comes. */
  protected evacuate(rescue: (request: UpstreamRequest) => void): void {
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
