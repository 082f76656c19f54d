import type { Address } from '../base/address.ts';
import type { Clock } from '../base/clock.ts';
import type { Slice } from './objects.ts';
import { isOlder } from './resource-version.ts';
import { type EndpointIndex, givenName, type Member, membersOf } from './store/endpoint-index.ts';
import { NONE } from './untrusted.ts';

/** Counted from the start of the read, so it bounds how stale an answer from the overlay can be. */
export const OVERLAY_LIFE = 1000;

/** The lookups that the store's index and an overlay have in common. */
export type HostIndex = Pick<EndpointIndex, 'named' | 'at'>;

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
  readonly #store: EndpointIndex;
  readonly #clock: Clock;
  #byName = new Map<string, Member[]>();
  #byAddress = new Map<Address, Member[]>();
  #readAt = Number.NEGATIVE_INFINITY;

  constructor(serviceId: string, store: EndpointIndex, clock: Clock) {
    this.#serviceId = serviceId;
    this.#store = store;
    this.#clock = clock;
  }

  get isExpired(): boolean {
    return this.#clock.now() - this.#readAt >= OVERLAY_LIFE;
  }

  /** Takes in a read that began at `readAt`, unless a later one has overtaken it. */
  update(slices: readonly Slice[], readAt: number): void {
    if (readAt < this.#readAt) return;
    const watched = this.#watchedVersion();
    const earlier = [...this.#byAddress.values()].flat();
    this.#readAt = readAt;
    this.#byName = new Map();
    this.#byAddress = new Map();
    for (const slice of slices) {
      if (!isOlder(watched, slice.version)) continue;
      const listing = { slice, serviceId: this.#serviceId, changedAt: readAt, inGrace: false };
      for (const member of membersOf(listing)) this.#add(member);
    }
    // This read may have fallen between the two writes that move an endpoint, so absence proves nothing.
    const missing = earlier.filter(
      ({ endpoint }) => !this.#byAddress.has(endpoint.address) && !this.#byName.has(givenName(endpoint)),
    );
    for (const member of missing) if (this.#isAhead(member, watched)) this.#add(member);
  }

  named(_serviceId: string, name: string): Member[] {
    return this.#stillValid(this.#byName.get(name) ?? NONE);
  }

  at(address: Address): Member[] {
    return this.#stillValid(this.#byAddress.get(address) ?? NONE);
  }

  #add(member: Member): void {
    const name = givenName(member.endpoint);
    addTo(this.#byAddress, member.endpoint.address, member);
    if (name) addTo(this.#byName, name, member);
  }

  /** A watch delivers in order, so it has passed every version up to the newest that the store holds. */
  #watchedVersion(): string {
    let newest = '';
    for (const { slice } of this.#store.listingsOf(this.#serviceId)) {
      if (isOlder(newest, slice.version)) newest = slice.version;
    }
    return newest;
  }

  #isAhead({ listing }: Member, watched: string): boolean {
    return this.#clock.now() - listing.changedAt < OVERLAY_LIFE && isOlder(watched, listing.slice.version);
  }

  /** What the watch has since said of the Service, or of the address under any Service, wins. */
  #stillValid(members: readonly Member[]): Member[] {
    if (members.length === 0) return [];
    const watched = this.#watchedVersion();
    return members.filter(
      (member) =>
        this.#isAhead(member, watched) &&
        !this.#store
          .at(member.endpoint.address)
          .some(({ listing }) => isOlder(member.listing.slice.version, listing.slice.version)),
    );
  }
}
