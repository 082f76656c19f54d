import type { Address } from '../../base/address.ts';
import type { Exchange } from '../../chain/exchange.ts';
import { searchDomainsOf } from '../../chain/search-path.ts';
import { inZone, partsOf } from '../../cluster/names/name-parts.ts';
import type { ClusterView } from '../../cluster/view.ts';
import { closestZone, type LowerName, ROOT } from '../../wire/name.ts';
import type { SearchingCaller } from './accounts.ts';
import type { History, Trouble } from './history.ts';
import { hasReplicas, type SeenSteps, showsFailure } from './replicas.ts';

/** In milliseconds: how long a resolver takes to ask the next name, and the longest that a search is followed. */
const NEXT_STEP = 1000;
const LONGEST_SEARCH = 10_000;
/** Further ones are not followed. */
const MAX_SEARCHES = 8192;
/** Past it, the client's oldest counts as denied at once. */
const MAX_SEARCHES_OF_CLIENT = 32;
/** Denials outside the sample that are looked at to learn whether a search goes on. */
const MAX_GLANCES = 3;

export interface Surroundings {
  readonly clusterZones: readonly LowerName[];
  readonly ofNode: readonly LowerName[];
  /** Undefined on a node, which sees every step of its pods' searches. */
  readonly central: ClusterView | undefined;
}

/** A denial, and whether its cause tells more than any that a later step may have. */
export interface Denial extends Trouble {
  readonly isTelling: boolean;
}

interface Search extends SeenSteps {
  readonly beganAt: number;
  denial: Denial;
  count: number;
  glances: number;
  hasGoneOn: boolean;
  lastAt: number;
  dueAt: number;
}

/** Of several, the one with the longest stem. */
function continuedBy(name: LowerName, open: readonly Search[] = []): Search | undefined {
  let found: Search | undefined;
  for (const search of open)
    if (name.startsWith(search.stem) && search.stem.length > (found?.stem.length ?? 0)) found = search;
  return found;
}

/** Holds denials back until it is clear that they were not steps of a search which went on to succeed. */
export class Searches {
  surroundings: Surroundings = { clusterZones: [], ofNode: [], central: undefined };
  readonly #history: History;
  /** Oldest first. No list is empty. */
  readonly #byClient = new Map<Address, readonly Search[]>();
  #size = 0;
  /** Worked out once in each round, if at all. */
  #hasReplicas: boolean | undefined = undefined;

  constructor(history: History) {
    this.#history = history;
  }

  /** `weight` is 0 for a denial that is not in the sample. Tells whether the client has a search open. */
  denied(caller: SearchingCaller, exchange: Exchange, denial: Denial, weight: number): boolean {
    const open = this.#byClient.get(caller.address);
    const latest = open?.at(-1);
    if (weight === 0 && (!latest || latest.glances++ >= MAX_GLANCES)) return latest !== undefined;
    const name = exchange.clientsName();
    const now = exchange.finishedAt;
    // Outside the cluster's zones, the rest of the name may be a node's search domain that is not known here.
    const isInCluster = closestZone(name, this.surroundings.clusterZones) !== undefined;
    const search = continuedBy(
      name,
      isInCluster ? open?.filter(({ stem }) => this.#isStep(name, stem, caller)) : open,
    );
    if (search) {
      search.count += weight;
      search.isStemDenied ||= name === search.stem;
      search.hasGoneOn ||= name !== search.firstName;
      if (!search.denial.isTelling) search.denial = denial;
      search.lastAt = now;
      // Only a wait puts it off, so a name that is asked without pause is reported all the same.
      search.dueAt = Math.min(now + NEXT_STEP, search.dueAt);
    } else if (weight > 0) {
      const stem = this.stemOf(name, caller);
      this.#begin({
        caller,
        stem,
        isStemDenied: name === stem,
        firstName: name,
        beganAt: now,
        denial,
        count: weight,
        glances: 0,
        hasGoneOn: false,
        lastAt: now,
        dueAt: now + NEXT_STEP,
      });
    }
    return true;
  }

  /** The client waits for this step, so its silence does not mean that it has given up. */
  awaits(address: Address, name: LowerName): void {
    const search = continuedBy(name, this.#byClient.get(address));
    if (search) search.dueAt = search.beganAt + LONGEST_SEARCH;
  }

  /**
   * For any reply but NXDOMAIN. If it is a failure, that is the trouble, and not the steps before it. Tells whether
   * the client has a search open.
   */
  ended(caller: SearchingCaller, exchange: Exchange): boolean {
    const open = this.#byClient.get(caller.address);
    if (!open) return false;
    const name = exchange.clientsName();
    const left = open.filter(({ stem }) => !this.#isStep(name, stem, caller));
    if (left.length < open.length) this.#replace(caller.address, open, left);
    return left.length > 0;
  }

  settle(now: number): void {
    this.#hasReplicas = undefined;
    for (const [address, open] of this.#byClient) {
      for (const search of open) if (search.dueAt <= now) this.#report(search);
      this.#replace(
        address,
        open,
        open.filter(({ dueAt }) => dueAt > now),
      );
    }
  }

  /** The name without the longest of the client's search domains that it ends in. */
  stemOf(name: LowerName, caller: SearchingCaller): LowerName {
    const domain = closestZone(name, this.#pathOf(name, caller));
    return domain && domain !== name && domain !== ROOT ? (name.slice(0, -domain.length) as LowerName) : name;
  }

  #isStep(name: LowerName, stem: LowerName, caller: SearchingCaller): boolean {
    if (!name.startsWith(stem)) return false;
    // Only a pod's search domains are known.
    return (
      name === stem ||
      caller.nature !== 'pod' ||
      this.#pathOf(name, caller).includes(name.slice(stem.length) as LowerName)
    );
  }

  #pathOf(name: LowerName, { namespace, searches }: SearchingCaller): LowerName[] {
    const { clusterZones, ofNode } = this.surroundings;
    const path = searches.length > 0 ? [...ofNode, ...searchDomainsOf(searches)] : [...ofNode];
    const zone = closestZone(name, clusterZones);
    if (zone)
      path.push(inZone(`${namespace || partsOf(name, zone).namespace}.svc`, zone), inZone('svc', zone), zone);
    return path;
  }

  #begin(search: Search): void {
    if (this.#size >= MAX_SEARCHES) return;
    const { address } = search.caller;
    const open = this.#byClient.get(address) ?? [];
    const isFull = open.length >= MAX_SEARCHES_OF_CLIENT;
    if (isFull) this.#report(open[0] as Search);
    this.#replace(address, open, [...open.slice(Number(isFull)), search]);
  }

  #report(search: Search): void {
    const { caller, stem, firstName, hasGoneOn, denial, count, lastAt } = search;
    const { central } = this.surroundings;
    this.#hasReplicas ??= central !== undefined && hasReplicas(central);
    if (central && this.#hasReplicas && !showsFailure(central, search)) return;
    this.#history.add(
      caller,
      hasGoneOn ? stem : firstName,
      { kind: denial.kind, cause: denial.cause },
      count,
      lastAt,
    );
  }

  #replace(address: Address, open: readonly Search[], next: readonly Search[]): void {
    this.#size += next.length - open.length;
    if (next.length > 0) this.#byClient.set(address, next);
    else this.#byClient.delete(address);
  }
}
