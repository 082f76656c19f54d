import { formatAddress, type HostPort } from '../base/address.ts';
import type { ObjectName } from '../cluster/objects.ts';
import { type ClusterView, UNTRACKED } from '../cluster/view.ts';

/** The ready pods behind port 53 of a Service, each with the port that it really listens on. */
export function centralServers(view: ClusterView, name: ObjectName): HostPort[] {
  if (!view.isSynced(UNTRACKED)) return [];
  const dnsPort = view
    .service(name, UNTRACKED)
    ?.ports.find(({ port, protocol }) => port === 53 && protocol === 'udp');
  return view.readyEndpoints(name, UNTRACKED).flatMap(({ address, ports, inGrace }) => {
    const target = ports.find((port) => port.name === dnsPort?.name);
    return target && !inGrace ? { host: formatAddress(address), port: target.port } : [];
  });
}
