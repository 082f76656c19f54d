import { type Address, parseAddress } from '../../src/base/address.ts';
import type { Message } from '../../src/wire/message.ts';
import { reverseName as reverseNameOf } from '../../src/wire/reverse-name.ts';
import { dataOf, rcodeOf } from '../support/dns-client.ts';
import type { Cluster } from './cluster.ts';
import type { DnsServer } from './dns-server.ts';
import { endpoint, service, slice } from './objects.ts';
import { waitFor } from './waiting.ts';

/** A reply in a word or two: its answers' data in order, or `NODATA`, or an rcode such as `NXDOMAIN`. */
export function outcomeOf(reply: Message): string {
  const rcode = rcodeOf(reply);
  return rcode === 'NOERROR' ? dataOf(reply.answer).join(', ') || 'NODATA' : rcode;
}

export async function lookUp(server: DnsServer, ...question: Parameters<DnsServer['ask']>): Promise<string> {
  return outcomeOf(await server.ask(...question));
}

export const reverseName = (address: string): string => reverseNameOf(parseAddress(address) as Address);

/**
 * Resolves once the servers have seen every Service and EndpointSlice written so far. Watches keep
 * their order, so it is enough to write one more of each and see them arrive.
 */
export async function caughtUp(cluster: Cluster, ...servers: readonly DnsServer[]): Promise<void> {
  const namespace = await cluster.newNamespace('marker');
  const last = endpoint(cluster.newPodAddress(), { hostname: 'last' });
  await cluster.api.createAll(service(namespace, 'marker'), slice(namespace, 'marker', [last]));
  // Asking for another type each time gets past a cache that remembers denials.
  let type = 1000;
  const name = `last.marker.${namespace}.svc.cluster.local`;
  for (const server of servers) {
    await waitFor(
      'the watches to catch up',
      async () => (await lookUp(server, name, `TYPE${type++}`)) === 'NODATA',
    );
  }
}
