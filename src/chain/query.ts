import type { Address } from '../base/address.ts';
import type { EdnsOption, Message } from '../wire/message.ts';
import type { LowerName } from '../wire/name.ts';

/** All that a reply may depend on without saying so: the answer table's key. */
export interface Query {
  /** The client's letter case is put back when the reply is sent. */
  readonly name: LowerName;
  readonly type: number;
  readonly class: number;
  readonly recursionDesired: boolean;
  readonly checkingDisabled: boolean;
  readonly authenticData: boolean;
  readonly dnssecOk: boolean;
  readonly wantsNsid: boolean;
  /** EDNS options that a plugin wants sent upstream. The client's own never appear here. */
  readonly upstreamOptions: readonly EdnsOption[];
}

/** Who is asking, and how. Only `Trail.client` hands it out. */
export interface Client {
  /** An IPv4 client of a dual-stack socket has four octets here. */
  readonly address: Address;
  readonly port: number;
  readonly localAddress: Address;
  readonly localPort: number;
  /** DNS over TLS counts as `tcp`. */
  readonly protocol: 'udp' | 'tcp';
  /** Whether the query carries any EDNS option. */
  readonly hasOptions: boolean;
  /** The message as it arrived, with its ID, letter case and EDNS options. */
  readonly request: Message;
  readonly requestSize: number;
}

/** The same query about another name or type. */
export function askInstead(query: Query, name: LowerName, type: number = query.type): Query {
  return { ...query, name, type };
}
