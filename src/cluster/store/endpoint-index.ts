import type { Address } from '../../base/address.ts';
import { NONE } from '../../base/json-fields.ts';
import { hashText } from '../objects.ts';
import { type Endpoint, endpointAt, hashOfAddress, hashOfName, nextPosition } from '../packed-endpoints.ts';
import { AddressIndex } from './address-index.ts';
import { type Changes, endpointsKey, hostKey } from './collection.ts';
import { HashIndex, NO_ENTRY } from './hash-index.ts';
import { givenName, type Listing, type Member, membersOf } from './listing.ts';
import { bySliceName, EndpointSelection, MemberGroups } from './selection.ts';
import { Slots } from './slots.ts';

/** Packed characters, about 40 endpoints. A smaller Service is unpacked for each question and takes no memory. */
const WORTH_GROUPING = 1500;
const CHARACTERS_PER_LISTING = 40;

/** Finds endpoints by Service, by name and by address, at the same cost in any size of Service. */
export class EndpointIndex {
  readonly #changes: Changes;
  readonly #slots = new Slots<Listing>();
  /** A Service's only listing stands without a set, since nearly every Service has just one. */
  readonly #byService = new Map<string, Listing | Set<Listing>>();
  readonly #byName = new HashIndex();
  readonly #byAddress = new AddressIndex((slot, position) => this.#memberAt(slot, position));
  /** Of the large Services that have been asked about. */
  readonly #groupsByService = new Map<string, MemberGroups>();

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
    this.#groupsByService.get(listing.serviceId)?.count(listing, 1);
    return slot;
  }

  remove(slot: number): void {
    const listing = this.#slots.at(slot);
    const all = this.#byService.get(listing.serviceId);
    if (all instanceof Set && all.size > 1) {
      all.delete(listing);
      this.#groupsByService.get(listing.serviceId)?.count(listing, -1);
    } else {
      this.#byService.delete(listing.serviceId);
      this.#groupsByService.delete(listing.serviceId);
    }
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

  /** Unpacks them all, ready or not, in the order of a `EndpointSelection`. */
  ofService(serviceId: string): Member[] {
    return [...this.listingsOf(serviceId)].sort(bySliceName).flatMap(membersOf);
  }

  ready(serviceId: string): EndpointSelection {
    let groups = this.#groupsByService.get(serviceId);
    if (!groups) {
      let size = 0;
      for (const { slice } of this.listingsOf(serviceId))
        size += CHARACTERS_PER_LISTING + slice.endpoints.length;
      if (size < WORTH_GROUPING) return EndpointSelection.of(this.ofService(serviceId));
      groups = new MemberGroups(this.listingsOf(serviceId));
      this.#groupsByService.set(serviceId, groups);
    }
    return new EndpointSelection(groups.groups);
  }

  named(serviceId: string, name: string): Member[] {
    const index = this.#byName;
    const found: Member[] = [];
    for (
      let entry = index.first(hashText(name, hashText(serviceId)));
      entry !== NO_ENTRY;
      entry = index.next(entry)
    ) {
      const member = this.#memberAt(index.slot(entry), index.position(entry));
      if (member.listing.serviceId === serviceId && givenName(member.endpoint) === name) found.push(member);
    }
    return found;
  }

  at(address: Address): Member[] {
    return this.#byAddress.at(address);
  }

  withAddress(serviceId: string, address: Address): Member[] {
    return this.#byAddress.inService(serviceId, address);
  }

  holdersOf(address: Address): Member[] {
    return this.#byAddress.holdersOf(address);
  }

  #memberAt(slot: number, position: number): Member {
    const listing = this.#slots.at(slot);
    return { endpoint: endpointAt(listing.slice.endpoints, position), listing };
  }

  #index(slot: number, action: 'add' | 'remove'): void {
    const { slice, serviceId } = this.#slots.at(slot);
    const packed = slice.endpoints;
    const seed = hashText(serviceId);
    for (let position = 0; position < packed.length; position = nextPosition(packed, position)) {
      const addressHash = hashOfAddress(packed, position);
      const nameHash = hashOfName(packed, position, seed);
      if (addressHash !== undefined) this.#byAddress[action](addressHash, slot, position);
      if (nameHash !== undefined) this.#byName[action](nameHash, slot, position);
    }
  }
}
