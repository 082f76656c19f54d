import { type Address, formatAddress } from '../base/address.ts';
import type { ObjectName, Pod } from '../cluster/objects.ts';
import { CLUSTER_VIEW, NODE_PODS, UNTRACKED } from '../cluster/view.ts';
import type { Server } from '../server/server.ts';

/** Found only where pods are watched. */
export function podAt(server: Server, address: Address): Pod | undefined {
  return [
    ...server.provided(NODE_PODS).map((pods) => pods.at(address)),
    ...server.provided(CLUSTER_VIEW).map((view) => view.podAt(address, UNTRACKED)),
  ].find(Boolean);
}

/** Also finds a pod that is the endpoint of some Service. */
export function podNameAt(server: Server, address: Address): ObjectName | undefined {
  const views = server.provided(CLUSTER_VIEW);
  return podAt(server, address) ?? views.map((view) => view.podNameAt(address)).find(Boolean);
}

export function describeClient(server: Server, address: Address): { address: string; pod?: string } {
  const pod = podNameAt(server, address);
  return { address: formatAddress(address), ...(pod && { pod: `${pod.namespace}/${pod.name}` }) };
}
