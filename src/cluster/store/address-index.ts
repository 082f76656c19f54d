import type { Address } from '../../base/address.ts';
import { hashText } from '../objects.ts';
import { HashIndex, NO_ENTRY } from './hash-index.ts';
import type { Member } from './listing.ts';

/** Entries of one address beyond this many are filed by Service, so that no chain grows with their number. */
const MAX_CHAIN = 16;
/** Several times the pods that can share a node's address. */
export const MAX_HOLDERS = 512;

/** One pod's overflow at one address. */
interface Holder {
  latest: Member;
  readonly countsByService: Map<string, number>;
}

function holderKey({ endpoint, listing }: Member): string {
  const { sourceCluster, namespace } = listing.slice;
  return [listing.inGrace, sourceCluster, namespace, endpoint.pod || `/${endpoint.hostname}`].join();
}

function overflowHash(serviceId: string, address: Address): number {
  return hashText(address, hashText(serviceId));
}

/** Finds endpoints by address. Only `at` takes longer when thousands of Services share a pod. */
export class AddressIndex {
  readonly #memberAt: (slot: number, position: number) => Member;
  readonly #entries = new HashIndex();
  readonly #overflow = new HashIndex();
  readonly #holders = new Map<Address, Map<string, Holder>>();

  constructor(memberAt: (slot: number, position: number) => Member) {
    this.#memberAt = memberAt;
  }

  add(hash: number, slot: number, position: number): void {
    const entries = this.#entries;
    let chain = 0;
    for (let entry = entries.first(hash); entry !== NO_ENTRY; entry = entries.next(entry)) chain++;
    if (chain < MAX_CHAIN) entries.add(hash, slot, position);
    else this.#fileOverflow(slot, position, 1);
  }

  remove(hash: number, slot: number, position: number): void {
    if (!this.#entries.remove(hash, slot, position)) this.#fileOverflow(slot, position, -1);
  }

  at(address: Address): Member[] {
    const found = this.#find(this.#entries, hashText(address), address);
    const holders = this.#holders.get(address);
    if (!holders) return found;
    const serviceIds = new Set([...holders.values()].flatMap((it) => [...it.countsByService.keys()]));
    return found.concat([...serviceIds].flatMap((serviceId) => this.#overflowOf(serviceId, address)));
  }

  inService(serviceId: string, address: Address): Member[] {
    const found = this.#find(this.#entries, hashText(address), address, serviceId);
    return this.#holders.has(address) ? found.concat(this.#overflowOf(serviceId, address)) : found;
  }

  /** Each pod at the address at least once, with its latest listing, up to `MAX_HOLDERS`. */
  holdersOf(address: Address): Member[] {
    const found = this.#find(this.#entries, hashText(address), address);
    for (const { latest } of this.#holders.get(address)?.values() ?? []) {
      if (found.push(latest) >= MAX_HOLDERS) break;
    }
    return found;
  }

  #overflowOf(serviceId: string, address: Address): Member[] {
    return this.#find(this.#overflow, overflowHash(serviceId, address), address, serviceId);
  }

  #find(index: HashIndex, hash: number, address: Address, serviceId?: string): Member[] {
    const found: Member[] = [];
    for (let entry = index.first(hash); entry !== NO_ENTRY; entry = index.next(entry)) {
      const member = this.#memberAt(index.slot(entry), index.position(entry));
      if (serviceId !== undefined && member.listing.serviceId !== serviceId) continue;
      if (member.endpoint.address === address) found.push(member);
    }
    return found;
  }

  #fileOverflow(slot: number, position: number, change: 1 | -1): void {
    const member = this.#memberAt(slot, position);
    const { address } = member.endpoint;
    const { serviceId } = member.listing;
    this.#overflow[change > 0 ? 'add' : 'remove'](overflowHash(serviceId, address), slot, position);

    const key = holderKey(member);
    const holders = this.#holders.get(address) ?? new Map<string, Holder>();
    const holder = holders.get(key) ?? { latest: member, countsByService: new Map<string, number>() };
    const count = (holder.countsByService.get(serviceId) ?? 0) + change;
    if (change > 0) holder.latest = member;
    keepIf(count > 0, holder.countsByService, serviceId, count);
    keepIf(holder.countsByService.size > 0, holders, key, holder);
    keepIf(holders.size > 0, this.#holders, address, holders);
  }
}

function keepIf<K, V>(isKept: boolean, map: Map<K, V>, key: K, value: V): void {
  if (isKept) map.set(key, value);
  else map.delete(key);
}
