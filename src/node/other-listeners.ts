import { readFile } from 'node:fs/promises';
import { type Address, parseAddress, unmapped } from '../base/address.ts';
import type { Logger } from '../base/log.ts';
import type { Peers } from './peers.ts';
import type { NodeSettings } from './settings.ts';

/** The states of /proc/net: a TCP socket that listens, and a UDP socket without a peer. */
const WAITING = { tcp: '0A', udp: '07' };

/** The kernel prints an address as 32-bit words, in the byte order of both supported architectures. */
const toAddress = (hex: string): Address =>
  unmapped(Buffer.from(hex, 'hex').swap32().toString('latin1') as Address);

/** Those of `addresses` whose `port` some socket holds. Binding to find out would swallow queries. */
async function withListener(addresses: readonly string[], port: number): Promise<string[]> {
  if (addresses.length === 0) return [];
  const hexPort = port.toString(16).toUpperCase().padStart(4, '0');
  const bound: Address[] = [];
  for (const [protocol, state] of Object.entries(WAITING)) {
    const socket = new RegExp(`^ *\\d+: ([0-9A-F]+):${hexPort} \\S+ ${state} `, 'gm');
    for (const file of [protocol, `${protocol}6`]) {
      const table = await readFile(`/proc/net/${file}`, 'latin1').catch(() => '');
      for (const [, hex = ''] of table.matchAll(socket)) bound.push(toAddress(hex));
    }
  }
  return addresses.filter((text) => {
    const address = parseAddress(text) ?? '';
    // IPv6's wildcard usually stands for both families.
    return bound.some(
      (other) => other === address || (/^\0+$/.test(other) && other.length >= address.length),
    );
  });
}

/** Leaves the node's own addresses to any other program that listens there. @throws if no address remains. */
export async function withoutTakenAddresses(
  settings: NodeSettings,
  peers: Peers,
  log: Logger,
): Promise<NodeSettings> {
  const { localAddresses, port } = settings;
  const shared = peers.others().flatMap(({ addresses }) => addresses);
  const taken = await withListener(
    settings.nodeAddresses.filter((address) => !shared.includes(address)),
    port,
  );
  const nodeAddresses = settings.nodeAddresses.filter((address) => !taken.includes(address));
  const problem = `another program listens on port ${port} of ${taken.join(', ')}`;
  if (localAddresses.length + nodeAddresses.length === 0)
    throw new Error(`${problem}; stop it, or give -localip`);
  if (taken.length > 0) log.warning(`node: ${problem}, so this server does not`);
  return { ...settings, nodeAddresses };
}
