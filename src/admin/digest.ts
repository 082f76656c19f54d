import { hashText } from '../cluster/hash.ts';
import { idOf, type Port } from '../cluster/objects.ts';
import { type ClusterView, UNTRACKED } from '../cluster/view.ts';
import type { ClusterStatus } from './protocol.ts';

const SEEDS = [0x811c9dc5, 0x2545f491] as const;

function portsText(ports: readonly Port[]): string {
  return ports
    .map(({ name, protocol, port }) => `${name}/${protocol}/${port}`)
    .sort()
    .join();
}

/**
 * A sum of hashes, so the order in which objects arrived does not count. Nor does grace, which each
 * server times by itself. A change during the walk can make replicas differ, so ask again before believing it.
 */
export function* digestOf(view: ClusterView): Generator<undefined, NonNullable<ClusterStatus['digest']>> {
  let sums: number[] = SEEDS.map(() => 0);
  let services = 0;
  let endpoints = 0;
  function add(...fields: unknown[]): void {
    const text = fields.join(' ');
    sums = sums.map((sum, index) => (sum + hashText(text, SEEDS[index])) >>> 0);
  }
  for (const service of view.services()) {
    const id = idOf(service);
    services++;
    add(id, service.headless, service.clusterAddresses, service.externalName, portsText(service.ports));
    for (const { host, address, ports, inGrace } of view.readyEndpoints(service, UNTRACKED)) {
      if (inGrace) continue;
      endpoints++;
      add(id, host, address, portsText(ports));
      if (endpoints % 100 === 0) yield;
    }
    yield;
  }
  return { value: sums.map((sum) => sum.toString(16).padStart(8, '0')).join(''), services, endpoints };
}
