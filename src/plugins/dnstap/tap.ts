import { type Address, formatHostPort, parseAddress } from '../../base/address.ts';
import type { Clock } from '../../base/clock.ts';
import type { Exchange, Observer, UpstreamTap } from '../../chain/exchange.ts';
import type { Query } from '../../chain/query.ts';
import type { Trail } from '../../chain/trail.ts';
import { encodeEnvelope, MessageType, type TapMessage } from './encoding.ts';
import { expand, hasPlaceholders } from './extra.ts';
import type { Output } from './frame-stream.ts';
import type { TapOptions } from './options.ts';

/** One `dnstap` line, running. */
export class Dnstap {
  readonly #options: TapOptions;
  readonly #stream: Output;
  readonly #clock: Clock;
  /** Undefined if `extra` differs from query to query. */
  readonly #envelope: Buffer | undefined;
  /** One for all queries, so that entries of the answer table can share it. */
  readonly #observer: Observer = (exchange) => this.#clientMessages(exchange, this.#envelope as Buffer);

  constructor(options: TapOptions, stream: Output, clock: Clock) {
    const { identity, version, extra } = options;
    this.#options = options;
    this.#stream = stream;
    this.#clock = clock;
    this.#envelope = hasPlaceholders(extra) ? undefined : encodeEnvelope(identity, version, extra);
  }

  observerFor(query: Query, trail: Trail): Observer {
    if (this.#envelope) return this.#observer;
    trail.doNotStore();
    return (exchange) => this.#clientMessages(exchange, this.#envelopeFor(query, trail));
  }

  upstreamTapFor(query: Query, trail: Trail): UpstreamTap {
    return ({ host, port }) => {
      // No reply is made from this, so it must not make one unstorable.
      const client = trail.detached().client();
      const upstream = { address: parseAddress(host.replace(/%.*/, '')) as Address, port };
      let askedAt = 0;
      return (protocol, octets, isReply) => {
        const now = this.#clock.wallTime();
        if (!isReply) askedAt = now;
        this.#stream.add(this.#envelope ?? this.#envelopeFor(query, trail, formatHostPort({ host, port })), {
          type: isReply ? MessageType.FORWARDER_RESPONSE : MessageType.FORWARDER_QUERY,
          protocol,
          client,
          upstream,
          askedAt,
          answeredAt: isReply ? now : undefined,
          octets: this.#options.isFull ? octets : undefined,
        });
      };
    };
  }

  #envelopeFor(query: Query, trail: Trail, upstream?: string): Buffer {
    const { identity, version, extra } = this.#options;
    return encodeEnvelope(identity, version, expand(extra, query, trail.client(), trail, upstream));
  }

  #clientMessages(exchange: Exchange, envelope: Buffer): void {
    const [query, reply] = exchange.messages?.() ?? [];
    if (!query || !reply) return;
    const { isFull } = this.#options;
    const now = this.#clock.wallTime();
    const asked: TapMessage = {
      type: MessageType.CLIENT_QUERY,
      protocol: exchange.protocol,
      client: { address: exchange.clientAddress(), port: exchange.clientPort },
      upstream: undefined,
      askedAt: now - exchange.seconds * 1000,
      answeredAt: undefined,
      octets: isFull ? query : undefined,
    };
    this.#stream.add(envelope, asked);
    if (reply.length === 0) return;
    const octets = isFull ? reply : undefined;
    this.#stream.add(envelope, { ...asked, type: MessageType.CLIENT_RESPONSE, answeredAt: now, octets });
  }
}
