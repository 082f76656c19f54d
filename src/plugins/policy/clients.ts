import { type Address, inPrefix } from '../../base/address.ts';
import type { Namespace } from '../../cluster/objects.ts';
import type { DependencyTracker } from '../../cluster/view.ts';
import type { Workloads } from '../../cluster/workloads.ts';
import type { PolicyOptions } from './options.ts';

export interface Home {
  readonly name: string;
  readonly object: Namespace | undefined;
}

/** A pod's namespace, or why there is none to go by. */
export type Standing = Home | 'exempt' | 'unknown';

export type StandingAt = (address: Address, reader: DependencyTracker) => Standing;

/** Only the packet's source counts, so nothing in a query can claim another's standing. */
export function standings(options: PolicyOptions, workloads: Workloads): StandingAt {
  const { shared, allow, deny, rates, exempt } = options;
  const needsLabels = [...shared, ...allow, ...deny, ...rates].some(
    ({ subject }) => subject.form === 'selector',
  );
  return (address, reader) => {
    const { nature, namespace: name } = workloads.callerAt(address, reader);
    if (nature === 'host') return 'exempt';
    // Before the pods are read, any of them could lie in an exempt network.
    if (nature === 'unknown')
      return workloads.isSynced && exempt.some(({ prefix }) => inPrefix(address, prefix))
        ? 'exempt'
        : 'unknown';
    const object = workloads.namespace(name, reader);
    // A pod may be reported before its namespace, whose labels could forbid more.
    return object || !needsLabels ? { name, object } : 'unknown';
  };
}
