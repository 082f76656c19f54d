import type { Address } from '../../base/address.ts';
import { hashText } from '../hash.ts';
import type { Slice } from '../objects.ts';
import {
  type Endpoint,
  endpointAt,
  hashOfAddress,
  hashOfName,
  nextPosition,
  unpackEndpoints,
} from '../packed-endpoints.ts';
import { NONE } from '../untrusted.ts';
import { HashIndex, NO_ENTRY } from './hash-index.ts';
import { type Changes, endpointsKey, hostKey } from './keys.ts';
import { Slots } from './slots.ts';

/** A slice as it is held. An endpoint in grace has a listing of its own, with the slice that it left. */
export interface Listing {
  readonly slice: Slice;
  readonly serviceId: string;
  readonly changedAt: number;
  readonly inGrace: boolean;
}

export interface Member {
  readonly endpoint: Endpoint;
  readonly listing: Listing;
}

/** The name that an endpoint is indexed by. Whether a pod's name is served is for each server block to say. */
export function givenName({ hostname, pod }: Endpoint): string {
  return hostname || pod;
}

export function membersOf(listing: Listing): Member[] {
  return unpackEndpoints(listing.slice.endpoints).map((endpoint) => ({ endpoint, listing }));
}

/** Finds endpoints by Service, by name and by address. The last two cost the same in any size of Service. */
export class EndpointIndex {
  readonly #changes: Changes;
  readonly #slots = new Slots<Listing>();
  /** A Service's only listing stands without a set, since nearly every Service has just one. */
  readonly #byService = new Map<string, Listing | Set<Listing>>();
  readonly #byName = new HashIndex();
  readonly #byAddress = new HashIndex();

  constructor(changes: Changes) {
    this.#changes = changes;
  }

  /** Returns the slot that `remove` needs. Neither kills any answer: that is for `announce`. */
  add(listing: Listing): number {
    const slot = this.#slots.take(listing);
    const others = this.#byService.get(listing.serviceId);
    if (others instanceof Set) others.add(listing);
    else this.#byService.set(listing.serviceId, others ? new Set([others, listing]) : listing);
    this.#index(slot, 'add');
    return slot;
  }

  remove(slot: number): void {
    const listing = this.#slots.at(slot);
    const all = this.#byService.get(listing.serviceId);
    if (all instanceof Set && all.size > 1) all.delete(listing);
    else this.#byService.delete(listing.serviceId);
    this.#index(slot, 'remove');
    this.#slots.release(slot);
  }

  /** Kills the answers that these endpoints are, or would be, part of. */
  announce(serviceId: string, endpoints: readonly Endpoint[]): void {
    if (endpoints.length > 0) this.#changes.bump(endpointsKey(serviceId));
    for (const endpoint of endpoints) {
      this.#changes.bump(endpoint.address);
      const name = givenName(endpoint);
      if (name) this.#changes.bump(hostKey(name, serviceId));
    }
  }

  listingsOf(serviceId: string): Iterable<Listing> {
    const all = this.#byService.get(serviceId);
    return all instanceof Set ? all : all ? [all] : NONE;
  }

  /** In the order of the slices' names, so that it follows from the data and not from its history. */
  ofService(serviceId: string): Member[] {
    const members: Member[] = [];
    const listings = [...this.listingsOf(serviceId)].sort(({ slice: left }, { slice: right }) =>
      left.name < right.name ? -1 : Number(left.name > right.name),
    );
    for (const listing of listings) for (const member of membersOf(listing)) members.push(member);
    return members;
  }

  hasReady(serviceId: string): boolean {
    for (const { slice } of this.listingsOf(serviceId)) {
      const packed = slice.endpoints;
      for (let position = 0; position < packed.length; position = nextPosition(packed, position)) {
        if (endpointAt(packed, position).ready) return true;
      }
    }
    return false;
  }

  named(serviceId: string, name: string): Member[] {
    const index = this.#byName;
    const found: Member[] = [];
    for (
      let entry = index.first(hashText(name, hashText(serviceId)));
      entry !== NO_ENTRY;
      entry = index.next(entry)
    ) {
      const member = this.#memberAt(index, entry);
      if (member.listing.serviceId === serviceId && givenName(member.endpoint) === name) found.push(member);
    }
    return found;
  }

  at(address: Address): Member[] {
    const index = this.#byAddress;
    const found: Member[] = [];
    for (let entry = index.first(hashText(address)); entry !== NO_ENTRY; entry = index.next(entry)) {
      const member = this.#memberAt(index, entry);
      if (member.endpoint.address === address) found.push(member);
    }
    return found;
  }

  #memberAt(index: HashIndex, entry: number): Member {
    const listing = this.#slots.at(index.slot(entry));
    return { endpoint: endpointAt(listing.slice.endpoints, index.position(entry)), listing };
  }

  #index(slot: number, action: 'add' | 'remove'): void {
    const { slice, serviceId } = this.#slots.at(slot);
    const packed = slice.endpoints;
    const seed = hashText(serviceId);
    for (let position = 0; position < packed.length; position = nextPosition(packed, position)) {
      const nameHash = hashOfName(packed, position, seed);
      this.#byAddress[action](hashOfAddress(packed, position), slot, position);
      if (nameHash !== undefined) this.#byName[action](nameHash, slot, position);
    }
  }
}
