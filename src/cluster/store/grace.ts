import type { Address } from '../../base/address.ts';
import type { Clock, Timer } from '../../base/clock.ts';
import type { Pod, Service } from '../objects.ts';
import { packEndpoints, unpackEndpoints } from '../packed-endpoints.ts';
import { MAX_HOLDERS } from './address-index.ts';
import type { EndpointIndex } from './endpoint-index.ts';
import { givenName, type Listing, type Member } from './listing.ts';

/** Twenty times the longest gap between two writes that the slice controller was seen to leave. */
export const GRACE_PERIOD = 2000;
/** Beyond this many, the oldest leave early. */
export const MAX_IN_GRACE = 20_000;
/** Two pods that were listed with one address for this long share it, as pods on a node's network do. */
export const SHARED_AFTER = 10_000;
const RELEASES_PER_TURN = 1000;

export interface GraceContext {
  readonly clock: Clock;
  readonly index: EndpointIndex;
  serviceOf(id: string): Service | undefined;
  /** Nothing unless pods are watched. */
  podsAt(address: Address): readonly Pod[];
}

/** Without a pod's name, as in a hand-written slice, only differing hostnames tell two apart. */
function isSamePod(
  { endpoint: left, listing }: Member,
  { endpoint: right, listing: other }: Member,
): boolean {
  if (listing.slice.namespace !== other.slice.namespace || left.pod !== right.pod) return false;
  return left.pod !== '' || !left.hostname || !right.hostname || left.hostname === right.hostname;
}

function isHeir(pod: Pod, { endpoint, listing }: Member): boolean {
  if (pod.hostNetwork || endpoint.pod === '') return false;
  return pod.name !== endpoint.pod || pod.namespace !== listing.slice.namespace;
}

/**
 * Slices are written one at a time, so an endpoint that moves between two is briefly in neither. One that
 * vanishes while ready is therefore held for a moment, unless something says that it is really gone.
 */
export class Grace {
  readonly #context: GraceContext;
  /** Each with its slot in the index, oldest first. */
  readonly #held = new Map<Listing, number>();
  #timer: Timer | undefined;

  constructor(context: GraceContext) {
    this.#context = context;
  }

  get size(): number {
    return this.#held.size;
  }

  /** The endpoint has left its slice, whose new version is already in the index. */
  vanished(member: Member): void {
    if (!this.#deservesGrace(member)) return;
    const { clock, index } = this.#context;
    const { slice, serviceId } = member.listing;
    const endpoints = packEndpoints([member.endpoint]);
    const listing: Listing = {
      slice: { ...slice, endpoints },
      serviceId,
      changedAt: clock.now(),
      inGrace: true,
    };
    this.#held.set(listing, index.add(listing));
    if (this.#held.size > MAX_IN_GRACE) this.#release(this.#held.keys().next().value as Listing);
    this.#timer ??= clock.after(GRACE_PERIOD, () => this.#expire());
  }

  /** The endpoint is new in its slice, or has changed. */
  arrived(member: Member): void {
    if (this.#held.size === 0) return;
    for (const held of this.#inSameService(member)) {
      if (held.listing.inGrace && this.#displaces(member, held)) this.#release(held.listing);
    }
    this.#releaseAt(member.endpoint.address, (held) => this.#takesAddress(member, held));
  }

  podArrived(pod: Pod): void {
    if (this.#held.size === 0) return;
    for (const address of pod.addresses) this.#releaseAt(address, (held) => isHeir(pod, held));
  }

  serviceEnded(serviceId: string): void {
    for (const listing of [...this.#context.index.listingsOf(serviceId)]) this.#release(listing);
  }

  releaseAll(): void {
    for (const listing of this.#held.keys()) this.#release(listing);
  }

  close(): void {
    this.#timer?.cancel();
  }

  #deservesGrace(member: Member): boolean {
    const { endpoint, listing } = member;
    if (!endpoint.ready || endpoint.terminating || endpoint.alias) return false;
    const service = this.#context.serviceOf(listing.serviceId);
    if (!service) return false;
    // The slices of a deleted Service are collected later, by when it may have a successor.
    const { owner } = listing.slice;
    if (
      owner !== 0 &&
      service.identity !== 0 &&
      owner !== service.identity &&
      !listing.slice.importedService
    ) {
      return false;
    }
    if (this.#context.podsAt(endpoint.address).some((pod) => isHeir(pod, member))) return false;
    const holders = this.#context.index.holdersOf(endpoint.address);
    // With room to spare, so that `#releaseAt` sees every holder that is in grace.
    if (holders.length > MAX_HOLDERS / 2) return false;
    return (
      !holders.some((other) => !other.listing.inGrace && this.#takesAddress(other, member)) &&
      !this.#inSameService(member).some((other) => !other.listing.inGrace && this.#displaces(other, member))
    );
  }

  /** Those that have its address or its name. */
  #inSameService({ endpoint, listing }: Member): Member[] {
    const { index } = this.#context;
    const name = givenName(endpoint);
    const atAddress = index.withAddress(listing.serviceId, endpoint.address);
    return name ? [...atAddress, ...index.named(listing.serviceId, name)] : atAddress;
  }

  /** All who have the address are gone through only if that releases some, so the work follows the change. */
  #releaseAt(address: Address, hasLost: (held: Member) => boolean): void {
    const { index } = this.#context;
    const mustLeave = (member: Member): boolean => member.listing.inGrace && hasLost(member);
    if (!index.holdersOf(address).some(mustLeave)) return;
    for (const { listing } of index.at(address).filter(mustLeave)) this.#release(listing);
  }

  #takesAddress(listed: Member, gone: Member): boolean {
    return !isSamePod(listed, gone) && this.#displaces(listed, gone);
  }

  /** Whether a listed endpoint, which has the address or the name of one that vanished, ends that one's claim. */
  #displaces(listed: Member, gone: Member): boolean {
    // Other clusters may use the same addresses and names.
    if (listed.listing.slice.sourceCluster !== gone.listing.slice.sourceCluster) return false;
    const samePod = isSamePod(listed, gone);
    if (listed.endpoint.address !== gone.endpoint.address) {
      return !samePod || listed.endpoint.address.length === gone.endpoint.address.length;
    }
    if (samePod) return listed.listing.serviceId === gone.listing.serviceId;
    return this.#context.clock.now() - listed.listing.changedAt < SHARED_AFTER;
  }

  #release(listing: Listing): void {
    const slot = this.#held.get(listing);
    if (slot === undefined) return;
    this.#held.delete(listing);
    this.#context.index.remove(slot);
    this.#context.index.announce(listing.serviceId, unpackEndpoints(listing.slice.endpoints));
  }

  #expire(): void {
    const { clock } = this.#context;
    let released = 0;
    this.#timer = undefined;
    for (const listing of this.#held.keys()) {
      const left = listing.changedAt + GRACE_PERIOD - clock.now();
      if (left > 0 || released++ === RELEASES_PER_TURN) {
        this.#timer = clock.after(Math.max(left, 0), () => this.#expire());
        return;
      }
      this.#release(listing);
    }
  }
}
