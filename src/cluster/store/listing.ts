import type { Slice } from '../objects.ts';
import { type Endpoint, unpackEndpoints } from '../packed-endpoints.ts';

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
