import type { Classifier } from '../../chain/client-class.ts';
import type { DependencyTracker } from '../../cluster/view.ts';
import type { Workloads } from '../../cluster/workloads.ts';
import type { Home, StandingAt } from './clients.ts';
import type { SubjectLine } from './options.ts';

/** True if a client sees the namespaces in question, or the name of the only one that it sees. Undefined for an unknown client. */
export type Sight = boolean | string | undefined;

/** A full cache starts afresh. */
const MAX_CLASSIFIERS = 16_384;
/** The tenant of every namespace without an object. Any name in a query may be one, so they share a classifier. */
const UNLISTED = '';

/** Everyone must find the API server, and a name cannot exist below one that does not. */
export const isApiServer = (namespace: string, object: string): boolean =>
  namespace === 'default' && (object === 'kubernetes' || object === '');

/** Who sees which namespace. */
export class Tenants {
  readonly #label: string;
  readonly #shared: readonly SubjectLine[];
  readonly #workloads: Workloads;
  readonly #standingAt: StandingAt;
  readonly #classifiers = new Map<string, Classifier<Sight>>();

  constructor(label: string, shared: readonly SubjectLine[], workloads: Workloads, standingAt: StandingAt) {
    this.#label = label;
    this.#shared = shared;
    this.#workloads = workloads;
    this.#standingAt = standingAt;
  }

  homeNamed(name: string, reader: DependencyTracker): Home {
    return { name, object: this.#workloads.namespace(name, reader) };
  }

  sharing({ name, object }: Home): SubjectLine | undefined {
    return this.#shared.find(({ subject }) => subject.takes(name, object));
  }

  /** Its value of the label, or nothing. An empty value joins no tenant. */
  valueOf({ object }: Home): string {
    return object?.labels && Object.hasOwn(object.labels, this.#label)
      ? String(object.labels[this.#label])
      : '';
  }

  /** One for each tenant, with two classes, so that a stored denial serves all other tenants. */
  sightOf(target: Home): Classifier<Sight> {
    const tenant = this.#tenantOf(target);
    let classifier = this.#classifiers.get(tenant);
    if (!classifier) {
      if (this.#classifiers.size >= MAX_CLASSIFIERS) this.#classifiers.clear();
      classifier = ({ address }, reader) => {
        const own = this.#standingAt(address, reader);
        if (own === 'unknown') return undefined;
        if (own === 'exempt' || this.sharing(own)) return true;
        return this.#tenantOf(own) === tenant && (tenant !== UNLISTED || own.name);
      };
      this.#classifiers.set(tenant, classifier);
    }
    return classifier;
  }

  #tenantOf(home: Home): string {
    if (!home.object) return UNLISTED;
    const value = this.valueOf(home);
    return value ? `=${value}` : home.name;
  }
}
