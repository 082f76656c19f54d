import type { Address, HostPort } from '../base/address.ts';
import type { Cell } from '../base/metrics.ts';
import type { LowerName } from '../wire/name.ts';

/** One query and its reply, as sent. The object is reused, so an observer must not keep it. */
export interface Exchange {
  readonly id: number;
  /** What the client itself asked for, so that one observer can serve any number of names. */
  clientsName(): LowerName;
  readonly protocol: 'udp' | 'tcp';
  readonly ipv6: boolean;
  readonly clientPort: number;
  clientAddress(): Address;
  localAddress(): Address;
  readonly requestSize: number;
  /** The largest reply that the client takes: its EDNS size but at least 512, or 65,535 over TCP. */
  readonly bufferSize: number;
  /** Before compression and truncation and without the OPT record, which is how CoreDNS reports it. */
  readonly replySize: number;
  readonly truncated: boolean;
  /** The clock's time when the reply was ready. */
  readonly finishedAt: number;
  readonly seconds: number;
  /** The octets of a client's own query and of its reply, which has none if it was dropped or is a zone transfer. */
  messages?(): readonly [query: Uint8Array, reply: Uint8Array];
}

/** Is shown each message to and from one upstream. It must not keep the octets. */
export type Overhear = (protocol: 'udp' | 'tcp', message: Uint8Array, isReply: boolean) => void;

/** Called for each upstream that is asked on behalf of a query. */
export type UpstreamTap = (upstream: HostPort) => Overhear;

/**
 * Told of each reply sent, whether the chain or the answer table made it. The table keeps it alive,
 * so it should hold counters and short strings, not the query or the reply.
 */
export type Observer = (exchange: Exchange) => void;

/** The observers that a relay runs for a node's query, since the node cannot: it leaves such a block to the relay. */
export const TAPS: WeakSet<Observer> = new WeakSet();

/** The milliseconds from which a reply is slow, unless the Corefile says otherwise. */
export const SLOW_REPLY = 100;

const observers = new WeakMap<Cell, Observer>();

/** The one observer that adds one to `cell`. Entries of the answer table can then share it. */
export function incrementing(cell: Cell): Observer {
  let observer = observers.get(cell);
  if (!observer) {
    observer = () => {
      cell.value++;
    };
    observers.set(cell, observer);
  }
  return observer;
}
