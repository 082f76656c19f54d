import type { Address } from '../base/address.ts';
import type { Capability } from '../chain/plugin.ts';
import type { Namespace } from './objects.ts';
import type { DependencyTracker } from './view.ts';

/** Who has an address. But for a pod, the names are empty. */
export interface Caller {
  /** `host` is a node's own network, or this server's. `unknown` may be a pod that has yet to be reported. */
  readonly nature: 'pod' | 'host' | 'unknown';
  readonly address: Address;
  readonly namespace: string;
  readonly pod: string;
  readonly workloadKind: string;
  readonly workload: string;
}

export interface Workloads {
  /** Until the pods have been read, only this machine's own addresses are known. */
  readonly isSynced: boolean;
  readonly whenSynced: Promise<void>;
  callerAt(address: Address, reader?: DependencyTracker): Caller;
  namespace(name: string, reader: DependencyTracker): Namespace | undefined;
  /** Those that run any pod that is known here. */
  nodes(): Set<string>;
}

/** Provided to every block by `workloads`, which starts after the blocks' own directives. */
export const WORKLOADS: Capability<Workloads> = { name: 'workloads' };

/** Provided by a node, which learns its own pods alone: its name. */
export const OWN_NODE: Capability<string> = { name: 'own node' };

/** As kubectl takes it, such as `deployment/web`. */
export function describeWorkload({ nature, workloadKind, workload }: Caller): string {
  return nature === 'pod' ? `${workloadKind.toLowerCase()}/${workload}` : `(${nature})`;
}

/** Prometheus would put the server's own namespace in the place of an empty one. */
export const namespaceLabelOf = ({ namespace }: Caller): string => namespace || '(none)';
