import { type Address, formatAddress } from '../../base/address.ts';
import type { Client, Query } from '../../chain/query.ts';
import type { Trail } from '../../chain/trail.ts';
import { MAX_MESSAGE_SIZE, MIN_UDP_SIZE } from '../../wire/constants.ts';
import { classNames, typeNames } from '../../wire/mnemonics.ts';

const bracketed = (address: Address): string =>
  address.length === 4 ? formatAddress(address) : `[${formatAddress(address)}]`;

/** Those of `log`. As in CoreDNS, the ones about the reply have no value here. */
const PLACEHOLDERS: Readonly<Record<string, (query: Query, client: Client) => unknown>> = {
  type: (query) => typeNames.format(query.type),
  class: (query) => classNames.format(query.class),
  name: (query) => query.name,
  '>do': (query) => query.dnssecOk,
  '>opcode': () => 0,
  '>id': (_, { request }) => request.id,
  '>bufsize': (_, { protocol, request }) =>
    protocol === 'tcp' ? MAX_MESSAGE_SIZE : Math.max(request.edns?.udpSize ?? 0, MIN_UDP_SIZE),
  proto: (_, { protocol }) => protocol,
  size: (_, { requestSize }) => requestSize,
  remote: (_, { address }) => bracketed(address),
  local: (_, { localAddress }) => bracketed(localAddress),
  port: (_, { port }) => port,
  ...Object.fromEntries(['rcode', 'rsize', 'duration', '>rflags'].map((name) => [name, () => '-'])),
};

const PLACEHOLDER = new RegExp(`\\{(/[^{}]*|${Object.keys(PLACEHOLDERS).join('|')})\\}`, 'g');

export const hasPlaceholders = (format: string): boolean => format.search(PLACEHOLDER) >= 0;

/** A message to or from an `upstream` names that one, though the label is set only once a reply has been chosen. */
export function expand(
  format: string,
  query: Query,
  client: Client,
  trail: Trail,
  upstream?: string,
): string {
  return format.replace(PLACEHOLDER, (_, name: string) => {
    if (name === '/forward/upstream' && upstream) return upstream;
    return name.startsWith('/')
      ? trail.label(name.slice(1)) || '-'
      : String(PLACEHOLDERS[name]?.(query, client));
  });
}
