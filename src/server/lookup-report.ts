import type { Address } from '../base/address.ts';
import type { Exchange, Observer } from '../chain/exchange.ts';
import type { Reporter } from '../chain/plugin.ts';
import type { Query } from '../chain/query.ts';
import type { Reply } from '../chain/reply.ts';
import type { Trail } from '../chain/trail.ts';
import { HEADER_SIZE } from '../wire/constants.ts';
import type { LowerName, Name } from '../wire/name.ts';
import { nameData } from '../wire/records.ts';

/** What follows the name of a question, and of a record up to its data. */
const QUESTION_FIELDS_SIZE = 4;
const RECORD_FIELDS_SIZE = 10;

const sizeOf = (name: Name): number => nameData(name).length;

/**
 * Logs and counts a lookup that the server makes for a client, such as of an alias's target. As in
 * CoreDNS, it appears as that client's query with another question, ahead of the query that caused it.
 */
export function reportLookup(
  reporters: readonly Reporter[],
  query: Query,
  reply: Reply,
  trail: Trail,
  clientsName: Name,
): void {
  const observers = reporters.flatMap((report) => report(query, reply, trail) ?? []);
  if (observers.length === 0) return;
  const replySize = [...reply.answer, ...reply.authority, ...reply.additional].reduce(
    (size, { name, data }) => size + sizeOf(name) + RECORD_FIELDS_SIZE + data.length,
    HEADER_SIZE + sizeOf(query.name) + QUESTION_FIELDS_SIZE,
  );
  trail.observe(asLookup(observers, new LookupExchange(sizeOf(query.name) - sizeOf(clientsName), replySize)));
}

/** The client's exchange, with the sizes of a lookup. One object serves every hit. */
class LookupExchange implements Exchange {
  sent!: Exchange;
  readonly truncated = false;
  readonly replySize: number;
  readonly #requestGrowth: number;

  constructor(requestGrowth: number, replySize: number) {
    this.#requestGrowth = requestGrowth;
    this.replySize = replySize;
  }

  get id(): number {
    return this.sent.id;
  }

  clientsName(): LowerName {
    return this.sent.clientsName();
  }

  get protocol(): 'udp' | 'tcp' {
    return this.sent.protocol;
  }

  get ipv6(): boolean {
    return this.sent.ipv6;
  }

  get clientPort(): number {
    return this.sent.clientPort;
  }

  get bufferSize(): number {
    return this.sent.bufferSize;
  }

  get finishedAt(): number {
    return this.sent.finishedAt;
  }

  get seconds(): number {
    return this.sent.seconds;
  }

  get requestSize(): number {
    return this.sent.requestSize + this.#requestGrowth;
  }

  clientAddress(): Address {
    return this.sent.clientAddress();
  }

  localAddress(): Address {
    return this.sent.localAddress();
  }
}

/** Apart from `reportLookup`, so that the closure which the table keeps holds neither query nor reply. */
function asLookup(observers: readonly Observer[], exchange: LookupExchange): Observer {
  return (sent) => {
    exchange.sent = sent;
    for (const observer of observers) observer(exchange);
  };
}
