/**
 * What an answer can depend on, as keys of version counters. A Service's key is its id, a namespace's
 * its name, and an address's its octets. Keys that coincide only cost an answer its place in the table.
 */

/** Changes when the first snapshot of every kind is in. */
export const SYNC_KEY = '(synced)';

/** Changes with any Service, for an answer that names too many to depend on each. */
export const SERVICES_KEY = '(services)';

/** Changes with any endpoint of the Service. */
export function endpointsKey(serviceId: string): string {
  return `*.${serviceId}`;
}

/** Changes with the endpoints that have this hostname or, lacking one, this pod. */
export function hostKey(label: string, serviceId: string): string {
  return `${label}.${serviceId}`;
}

/** What a table needs from its store. */
export interface Changes {
  /** Milliseconds on the monotonic clock. */
  now(): number;
  /** Until the store is synced, answers depend on nothing but the sync, and `bump` does nothing. */
  areHeeded(): boolean;
  /** Kills the answers that depend on the key, and moves the zone's serial. */
  bump(key: string): void;
}
