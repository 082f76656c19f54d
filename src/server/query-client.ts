import type { Address } from '../base/address.ts';
import { type ByteString, fromByteString } from '../base/bytes.ts';
import type { Client, Query } from '../chain/query.ts';
import { DNSSEC_OK, type Request, WANTS_NSID } from '../table/request.ts';
import type { Channel } from '../transport/channel.ts';
import { Flag } from '../wire/constants.ts';
import { decodeMessage } from '../wire/decode.ts';
import type { Message } from '../wire/message.ts';

const NO_OPTIONS: readonly never[] = [];

export function queryOf(request: Request): Query {
  const { bits } = request;
  return {
    name: request.name(),
    type: request.type,
    class: request.class,
    recursionDesired: (bits & Flag.RD) !== 0,
    checkingDisabled: (bits & Flag.CD) !== 0,
    authenticData: (bits & Flag.AD) !== 0,
    dnssecOk: (bits & DNSSEC_OK) !== 0,
    wantsNsid: (bits & WANTS_NSID) !== 0,
    upstreamOptions: NO_OPTIONS,
  };
}

/** A copy of what the transport's buffers said, since a trail may outlive them. */
export class QueryClient implements Client {
  readonly address: Address;
  readonly port: number;
  readonly localAddress: Address;
  readonly localPort: number;
  readonly protocol: 'udp' | 'tcp';
  readonly hasOptions: boolean;
  readonly packet: ByteString;
  #request: Message | undefined = undefined;

  constructor({ bytes, start, size, hasOptions }: Request, channel: Channel, localPort: number) {
    this.address = channel.clientAddress();
    this.port = channel.clientPort();
    this.localAddress = channel.localAddress();
    this.localPort = localPort;
    this.protocol = channel.protocol;
    this.hasOptions = hasOptions;
    this.packet = bytes.toString('latin1', start, start + size) as ByteString;
  }

  get request(): Message {
    this.#request ??= decodeMessage(fromByteString(this.packet));
    return this.#request;
  }

  get requestSize(): number {
    return this.packet.length;
  }
}
