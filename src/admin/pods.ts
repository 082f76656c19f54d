import { type Address, formatAddress } from '../base/address.ts';
import { messageOf } from '../base/errors.ts';
import type { ObjectName, Pod } from '../cluster/objects.ts';
import { CLUSTER_VIEW, LIST_NODE_PODS, NODE_PODS, UNTRACKED } from '../cluster/view.ts';
import { WORKLOADS } from '../cluster/workloads.ts';
import type { Server } from '../server/server.ts';

/** Found only where pods are watched. */
function podAt(server: Server, address: Address): Pod | undefined {
  return [
    ...server.provided(NODE_PODS).map((pods) => pods.at(address)),
    ...server.provided(CLUSTER_VIEW).map((view) => view.podAt(address, UNTRACKED)),
  ].find(Boolean);
}

/** Who asks in an `explain`. */
export interface AskingClient {
  readonly address: Address;
  readonly pod: Pod | undefined;
  readonly name: ObjectName | undefined;
  /** Why a node could not learn its own pods. */
  readonly problem: string | undefined;
}

/** A node that does not watch its pods asks the relay for them. */
export async function identify(server: Server, address: Address): Promise<AskingClient> {
  let pod = podAt(server, address);
  let problem: string | undefined;
  const [list] = pod ? [] : server.provided(LIST_NODE_PODS);
  try {
    const found = (await list?.())?.filter(({ addresses }) => addresses.includes(address));
    if (found?.length === 1) [pod] = found;
  } catch (error) {
    problem = messageOf(error);
  }
  return { address, pod, name: pod ?? podNameAt(server, address), problem };
}

/** Also finds a pod that is the endpoint of some Service. */
function podNameAt(server: Server, address: Address): ObjectName | undefined {
  const views = server.provided(CLUSTER_VIEW);
  const caller = server.provided(WORKLOADS)[0]?.callerAt(address);
  if (caller?.nature === 'pod') return { namespace: caller.namespace, name: caller.pod };
  return podAt(server, address) ?? views.map((view) => view.podNameAt(address)).find(Boolean);
}

export function describeClient(
  server: Server,
  address: Address,
  pod: ObjectName | undefined = podNameAt(server, address),
): { address: string; pod?: string } {
  return { address: formatAddress(address), ...(pod && { pod: `${pod.namespace}/${pod.name}` }) };
}
