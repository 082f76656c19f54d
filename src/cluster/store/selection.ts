import { type Listing, type Member, membersOf } from './listing.ts';

/** May look only at what the members of a group have in common. */
export type MemberFilter = (member: Member) => boolean;

/**
 * Ready endpoints of one Service that agree in address family, zone, source cluster, grace, and the names
 * and protocols of their ports. However large a Service is, it has few.
 */
export interface MemberGroup {
  readonly sample: Member;
  size: number;
  /** Where the members are. Without it, the sample is the only one. */
  readonly listings?: Set<Listing>;
}

export function bySliceName({ slice: left }: Listing, { slice: right }: Listing): number {
  return left.name < right.name ? -1 : Number(left.name > right.name);
}

/** Some of a Service's ready endpoints. Only a walk unpacks any, and only as far as it goes. */
export class EndpointSelection implements Iterable<Member> {
  readonly #groups: readonly MemberGroup[];
  readonly #test: MemberFilter;

  static of(members: readonly Member[]): EndpointSelection {
    return new EndpointSelection(members.filter(isReady).map((sample) => ({ sample, size: 1 })));
  }

  constructor(groups: readonly MemberGroup[], test: MemberFilter = isReady) {
    this.#groups = groups;
    this.#test = test;
  }

  get isEmpty(): boolean {
    return this.#groups.length === 0;
  }

  where(test: MemberFilter): EndpointSelection {
    const groups = this.#groups.filter(({ sample }) => test(sample));
    return new EndpointSelection(groups, (member) => this.#test(member) && test(member));
  }

  some(test: MemberFilter): boolean {
    return this.#groups.some(({ sample }) => test(sample));
  }

  /** `weigh` is bound like a `MemberFilter`. */
  sum(weigh: (member: Member) => number = () => 1): number {
    return this.#groups.reduce((sum, { sample, size }) => sum + size * weigh(sample), 0);
  }

  /** In the order of the slices' names, so that it follows from the data. The store must not change meanwhile. */
  *[Symbol.iterator](): Iterator<Member> {
    const listed = new Set<Listing>();
    const inGrace: Set<Listing>[] = [];
    for (const { sample, listings } of this.#groups) {
      if (!listings) yield sample;
      else if (sample.listing.inGrace) inGrace.push(listings);
      else for (const listing of listings) listed.add(listing);
    }
    for (const listings of [[...listed].sort(bySliceName), ...inGrace]) {
      for (const listing of listings) yield* membersOf(listing).filter(this.#test);
    }
  }
}

function isReady({ endpoint }: Member): boolean {
  return endpoint.ready;
}

/** Keeps the groups of some listings up to date, at a cost that follows the listing that comes or goes. */
export class MemberGroups {
  readonly #groups = new Map<string, Required<MemberGroup>>();

  constructor(listings: Iterable<Listing>) {
    for (const listing of listings) this.count(listing, 1);
  }

  get groups(): MemberGroup[] {
    return [...this.#groups.values()];
  }

  count(listing: Listing, change: 1 | -1): void {
    const { ports, sourceCluster } = listing.slice;
    const setting = [listing.inGrace, sourceCluster, ports.map((it) => `${it.name}/${it.protocol}`)].join();
    const own = new Map<string, MemberGroup>();
    for (const sample of membersOf(listing).filter(isReady)) {
      const traits = `${sample.endpoint.address.length} ${sample.endpoint.zone}`;
      const known = own.get(traits);
      if (known) known.size++;
      else own.set(traits, { sample, size: 1 });
    }
    for (const [traits, { sample, size }] of own) {
      const key = `${setting} ${traits}`;
      const group = this.#groups.get(key) ?? { sample, size: 0, listings: new Set() };
      group.size += change * size;
      group.listings[change > 0 ? 'add' : 'delete'](listing);
      if (group.size > 0) this.#groups.set(key, group);
      else this.#groups.delete(key);
    }
  }
}
