import type { Clock } from '../../base/clock.ts';
import type { PackedEndpoints } from '../objects.ts';
import { idOf, type ObjectName, type Slice } from '../objects.ts';
import { type Endpoint, endpointAt, nextPosition } from '../packed-endpoints.ts';
import { type Changes, type Collection, samePorts } from './collection.ts';
import { CommonParts } from './common-parts.ts';
import { EndpointIndex } from './endpoint-index.ts';
import { Grace, type GraceContext } from './grace.ts';
import type { Listing } from './listing.ts';
import { ServiceTable } from './service-table.ts';

/** Services with their endpoints. A store has one for the cluster's own and one for ServiceImports. */
export class Directory {
  readonly services: ServiceTable;
  readonly endpoints: EndpointIndex;
  readonly grace: Grace;

  constructor(clock: Clock, changes: Changes, podsAt: GraceContext['podsAt']) {
    this.services = new ServiceTable(changes, (id) => this.grace.serviceEnded(id));
    this.endpoints = new EndpointIndex(changes);
    const serviceOf: GraceContext['serviceOf'] = (id) => this.services.get(id)?.service;
    this.grace = new Grace({ clock, index: this.endpoints, serviceOf, podsAt });
  }
}

interface SliceEntry extends Listing {
  readonly directory: Directory;
  slot: number;
  round: number;
  /** A slice that carries both labels is listed under the ServiceImport as well. */
  readonly sibling: SliceEntry | undefined;
}

const NO_ENDPOINTS = '' as PackedEndpoints;
/** A low guess, so that the cost of a slice is not underrated. */
const CHARACTERS_PER_ENDPOINT = 16;

/** Whether an endpoint that is in both gives the same records in both. */
function hasSameSetting(left: Slice, right: Slice): boolean {
  return (
    left.service === right.service &&
    left.importedService === right.importedService &&
    left.sourceCluster === right.sourceCluster &&
    samePorts(left.ports, right.ports)
  );
}

/** The endpoints of `packed` that `other` does not have in just that form. */
function difference(packed: PackedEndpoints, other: PackedEndpoints): Endpoint[] {
  if (packed === NO_ENDPOINTS) return [];
  const known = new Set<string>();
  for (let position = 0; position < other.length; position = nextPosition(other, position)) {
    known.add(other.slice(position, nextPosition(other, position)));
  }
  const endpoints: Endpoint[] = [];
  for (let position = 0; position < packed.length; position = nextPosition(packed, position)) {
    if (known.size > 0 && known.has(packed.slice(position, nextPosition(packed, position)))) continue;
    endpoints.push(endpointAt(packed, position));
  }
  return endpoints;
}

function listingsIn(entry: SliceEntry | undefined): SliceEntry[] {
  return !entry ? [] : entry.sibling ? [entry, entry.sibling] : [entry];
}

/** Turns each new version of a slice into the arrival and departure of single endpoints. */
export class SliceTable implements Collection<Slice> {
  readonly #changes: Changes;
  readonly #local: Directory;
  readonly #imported: Directory;
  readonly #byId = new Map<string, SliceEntry>();
  readonly #common = new CommonParts();
  #round = 0;

  constructor(changes: Changes, local: Directory, imported: Directory) {
    this.#changes = changes;
    this.#local = local;
    this.#imported = imported;
  }

  get size(): number {
    return this.#byId.size;
  }

  get(name: ObjectName): Slice | undefined {
    return this.#byId.get(idOf(name))?.slice;
  }

  *values(): Iterable<Slice> {
    for (const { slice } of this.#byId.values()) yield slice;
  }

  put(received: Slice): void {
    if (this.touch(received)) return;
    const slice = this.#common.share(received);
    const imported = this.#list(slice, slice.importedService, this.#imported, undefined);
    this.#replace(idOf(slice), this.#list(slice, slice.service, this.#local, imported) ?? imported);
  }

  touch(slice: Slice): boolean {
    const entry = this.#byId.get(idOf(slice));
    if (!entry) return !slice.service && !slice.importedService;
    entry.round = this.#round;
    const held = entry.slice;
    return held.endpoints === slice.endpoints && held.owner === slice.owner && hasSameSetting(held, slice);
  }

  remove(name: ObjectName): number {
    const slice = this.get(name);
    if (!slice) return 1;
    this.#replace(idOf(name), undefined);
    return this.costOf(slice);
  }

  beginRound(): void {
    this.#round++;
  }

  *unseen(): Iterable<ObjectName> {
    for (const { slice, round } of this.#byId.values()) if (round !== this.#round) yield slice;
  }

  costOf(slice: Slice): number {
    return 1 + slice.endpoints.length / CHARACTERS_PER_ENDPOINT;
  }

  /** So that an endpoint that has moved reaches its new slice well within its grace. */
  groupOf({ namespace, service, importedService }: Slice): string {
    return idOf({ namespace, name: service || importedService });
  }

  #list(
    slice: Slice,
    name: string,
    directory: Directory,
    sibling: SliceEntry | undefined,
  ): SliceEntry | undefined {
    if (!name) return undefined;
    const id = idOf({ namespace: slice.namespace, name });
    // The Service's own copy of the id is shared, where there is one.
    const serviceId = directory.services.get(id)?.id ?? id;
    const changedAt = this.#changes.now();
    return { slice, serviceId, changedAt, inGrace: false, directory, slot: 0, round: this.#round, sibling };
  }

  #replace(id: string, entry: SliceEntry | undefined): void {
    const old = this.#byId.get(id);
    if (entry) this.#byId.set(id, entry);
    else this.#byId.delete(id);

    const before = old?.slice.endpoints ?? NO_ENDPOINTS;
    const after = entry?.slice.endpoints ?? NO_ENDPOINTS;
    const comparable = old && entry && hasSameSetting(old.slice, entry.slice);
    const departed = difference(before, comparable ? after : NO_ENDPOINTS);
    // At start-up, arrivals concern nobody, and working them out would delay readiness.
    const isTracked = this.#changes.areTracked() || this.#local.grace.size + this.#imported.grace.size > 0;
    const arrived = isTracked ? difference(after, comparable ? before : NO_ENDPOINTS) : [];

    for (const { directory, slot } of listingsIn(old)) directory.endpoints.remove(slot);
    for (const listing of listingsIn(entry)) {
      const { endpoints, grace } = listing.directory;
      listing.slot = endpoints.add(listing);
      endpoints.announce(listing.serviceId, arrived);
      for (const endpoint of arrived) grace.arrived({ endpoint, listing });
    }
    for (const listing of listingsIn(old)) {
      const { endpoints, grace } = listing.directory;
      endpoints.announce(listing.serviceId, departed);
      for (const endpoint of departed) grace.vanished({ endpoint, listing });
    }
  }
}
