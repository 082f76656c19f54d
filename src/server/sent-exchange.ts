import type { Address } from '../base/address.ts';
import type { Exchange } from '../chain/exchange.ts';
import type { Renderer } from '../table/render.ts';
import type { Request } from '../table/request.ts';
import type { Channel } from '../transport/channel.ts';
import type { LowerName } from '../wire/name.ts';

/** A view of the reply just sent. It reads from the objects that made it, so it copies nothing. */
export class SentExchange implements Exchange {
  channel!: Channel;
  receivedAt = 0;
  finishedAt = 0;
  /** Where the reply lies in the channel's output. */
  replyStart = 0;
  replyEnd = 0;
  readonly #request: Request;
  readonly #renderer: Renderer;

  constructor(request: Request, renderer: Renderer) {
    this.#request = request;
    this.#renderer = renderer;
  }

  get id(): number {
    return this.#request.id;
  }

  clientsName(): LowerName {
    return this.#request.name();
  }

  get protocol(): 'udp' | 'tcp' {
    return this.channel.protocol;
  }

  get ipv6(): boolean {
    return this.channel.ipv6;
  }

  get clientPort(): number {
    return this.channel.clientPort();
  }

  clientAddress(): Address {
    return this.channel.clientAddress();
  }

  localAddress(): Address {
    return this.channel.localAddress();
  }

  get requestSize(): number {
    return this.#request.size;
  }

  get bufferSize(): number {
    return this.#renderer.bufferSize;
  }

  get replySize(): number {
    return this.#renderer.replySize;
  }

  get truncated(): boolean {
    return this.#renderer.truncated;
  }

  messages(): readonly [Uint8Array, Uint8Array] {
    const { bytes, start, size } = this.#request;
    return [
      bytes.subarray(start, start + size),
      this.channel.output.subarray(this.replyStart, this.replyEnd),
    ];
  }

  get seconds(): number {
    return (this.finishedAt - this.receivedAt) / 1000;
  }
}
