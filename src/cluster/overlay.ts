import type { Address } from '../base/address.ts';
import type { Clock } from '../base/clock.ts';
import { NONE } from '../base/json-fields.ts';
import { isOlder, type Slice } from './objects.ts';
import type { EndpointIndex } from './store/endpoint-index.ts';
import { givenName, type Member, membersOf } from './store/listing.ts';
import { EndpointSelection, type MemberGroup, MemberGroups } from './store/selection.ts';
import type { ClusterStore } from './store/store.ts';

/** Counted from the end of the read, which may itself take longer than this. */
export const OVERLAY_LIFE = 1000;

/** The lookups that the store's index and an overlay have in common. */
export type HostIndex = Pick<EndpointIndex, 'named' | 'withAddress' | 'ready'>;

function addTo<K>(map: Map<K, Member[]>, key: K, member: Member): void {
  const members = map.get(key);
  if (members) members.push(member);
  else map.set(key, [member]);
}

/**
 * The endpoints of one Service that reads have seen and the watch has yet to deliver. It is kept apart
 * from the store, which would otherwise go back in time when the watch delivers older versions.
 */
export class Overlay implements HostIndex {
  readonly #serviceId: string;
  readonly #store: ClusterStore;
  readonly #clock: Clock;
  #byName = new Map<string, Member[]>();
  #byAddress = new Map<Address, Member[]>();
  /** None spans listings, since the watch overtakes those one by one. */
  #groups: MemberGroup[] = [];
  #readAt = Number.NEGATIVE_INFINITY;
  #updatedAt = Number.NEGATIVE_INFINITY;

  constructor(serviceId: string, store: ClusterStore, clock: Clock) {
    this.#serviceId = serviceId;
    this.#store = store;
    this.#clock = clock;
  }

  get isExpired(): boolean {
    return this.#clock.now() - this.#updatedAt >= OVERLAY_LIFE;
  }

  /** Takes in a read that began at `readAt`, unless a later one has overtaken it. */
  update(slices: readonly Slice[], readAt: number): void {
    if (readAt < this.#readAt) return;
    const earlier = [...this.#byAddress.values()].flat();
    this.#readAt = readAt;
    this.#updatedAt = this.#clock.now();
    this.#groups = [];
    this.#byName = new Map();
    this.#byAddress = new Map();
    for (const slice of slices) {
      if (!isOlder(this.#store.sliceVersion, slice.version)) continue;
      const listing = { slice, serviceId: this.#serviceId, changedAt: this.#updatedAt, inGrace: false };
      for (const member of membersOf(listing)) this.#add(member);
      this.#groups.push(...new MemberGroups([listing]).groups);
    }
    // This read may have fallen between the two writes that move an endpoint, so absence proves nothing.
    const missing = earlier.filter(
      ({ endpoint }) => !this.#byAddress.has(endpoint.address) && !this.#byName.has(givenName(endpoint)),
    );
    for (const sample of missing.filter((member) => this.#isAhead(member))) {
      this.#add(sample);
      if (sample.endpoint.ready) this.#groups.push({ sample, size: 1 });
    }
  }

  named(_serviceId: string, name: string): Member[] {
    return (this.#byName.get(name) ?? NONE).filter((member) => this.#isAhead(member));
  }

  withAddress(_serviceId: string, address: Address): Member[] {
    return (this.#byAddress.get(address) ?? NONE).filter((member) => this.#isAhead(member));
  }

  ready(): EndpointSelection {
    return new EndpointSelection(this.#groups.filter(({ sample }) => this.#isAhead(sample)));
  }

  #add(member: Member): void {
    const name = givenName(member.endpoint);
    addTo(this.#byAddress, member.endpoint.address, member);
    if (name) addTo(this.#byName, name, member);
  }

  /** Once the watch has come as far, what it says of the endpoint or of its address wins. */
  #isAhead({ listing }: Member): boolean {
    return (
      this.#clock.now() - listing.changedAt < OVERLAY_LIFE &&
      isOlder(this.#store.sliceVersion, listing.slice.version)
    );
  }
}
