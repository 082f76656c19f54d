import { partsOf } from '../../cluster/names/name-parts.ts';
import { type ClusterView, UNTRACKED } from '../../cluster/view.ts';
import { isWithin, type LowerName, labelsOf } from '../../wire/name.ts';
import type { SearchingCaller } from './accounts.ts';

/** What this server has seen of a search, none of which succeeded. */
export interface SeenSteps {
  readonly caller: SearchingCaller;
  /** What the program asked its resolver for. */
  readonly stem: LowerName;
  readonly firstName: LowerName;
  /** The stem itself was denied, which is mostly the last step. */
  isStemDenied: boolean;
}

/** A Service spreads the steps of one search over its endpoints, so each replica sees only some. */
export function hasReplicas(view: ClusterView): boolean {
  return view.localAddresses
    .flatMap((address) => view.endpointsAt(address, UNTRACKED))
    .some(({ service }) => {
      const sizes = view.readyEndpoints(service, UNTRACKED).map(({ address }) => address.length);
      return sizes.length > new Set(sizes).size;
    });
}

/** Whether these steps show that the search has failed, whatever other replicas were asked. */
export function showsFailure(
  view: ClusterView,
  { caller, stem, firstName, isStemDenied }: SeenSteps,
): boolean {
  const isService = (name = '', namespace = ''): boolean =>
    view.service({ namespace, name }, UNTRACKED) !== undefined;
  if (isStemDenied) {
    if (labelsOf(stem).length <= caller.ndots) return true;
    // With so many dots the stem comes first, and the search goes on to `name.namespace.svc`.
    const [namespace, name] = stem
      .replace(/(?:\.svc)?\.$/, '')
      .split('.')
      .reverse();
    return !isService(name, namespace);
  }
  if (caller.searches.length > 0 || !isWithin(firstName, view.primaryZone)) return false;
  // A name that has the very form of a Service's or a pod's is not one that a search path has made up.
  const { kind, namespace, object, prefix } = partsOf(firstName, view.primaryZone);
  if (kind !== 'svc' || object === '' || !view.hasNamespace(namespace, UNTRACKED)) return false;
  return prefix === '' || (isService(object, namespace) && !isService(prefix.split('.').at(-1), object));
}
