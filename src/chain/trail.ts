import type { Address } from '../base/address.ts';
import type { Versions } from '../base/versions.ts';
import { ExtendedError, Rcode, RecordClass } from '../wire/constants.ts';
import type { ResourceRecord, Sections } from '../wire/message.ts';
import type { LowerName, Name } from '../wire/name.ts';
import type { Classifier, ClassReader, ClientClass } from './client-class.ts';
import type { Observer, UpstreamTap } from './exchange.ts';
import { andThen } from './maybe-async.ts';
import type { Client, Query } from './query.ts';
import { failure, type Reply } from './reply.ts';

/** Whoever owns a zone's serial number, which changes more often than any one answer. */
export interface SerialSource {
  readonly serial: number;
}

/** What a `Trail` has gathered. Plugins write it through the trail; the server and the table read it. */
export class Dependencies {
  /** Someone said what the reply depends on. */
  declared = false;
  /** Someone said that it must not be stored, which outweighs everything else. */
  forbidden = false;
  /** Pairs of a version counter's slot and its value when it was read. */
  readonly versions: number[] = [];
  /** The reply holds only for clients of these classes. */
  classes: Map<Classifier, ClientClass> | undefined = undefined;
  expiresAt = Number.POSITIVE_INFINITY;
  /** Records whose TTLs run out at `expiresAt`. */
  countdown: Sections | undefined = undefined;
  /** The next moment at which any TTL that was counting down drops by one. */
  nextTick = Number.POSITIVE_INFINITY;
  soa: ResourceRecord | undefined = undefined;
  serialSource: SerialSource | undefined = undefined;
  shuffleAddresses = false;
  maxUdpSize = 0xffff;
  readonly observers: Observer[] = [];

  get storable(): boolean {
    return this.declared && !this.forbidden;
  }
}

/** A plugin returns a value and never writes to a socket. It stays synchronous unless it must wait. */
export type Handler = (query: Query, trail: Trail) => Reply | Promise<Reply>;

/** One zone of one server block on one listener. There is one object for each, so it can key a map. */
export interface Route {
  /** Such as `dns://:53`. */
  readonly server: string;
  readonly zone: LowerName;
  /** Empty without a `view`. */
  readonly view: string;
}

/** Takes down, in words for an operator, what a plugin saw and why it answered as it did. */
export type Explainer = (plugin: string, finding: string) => void;

/** A client from whom `policy` hides a part of the cluster. Whoever reads the cluster takes that part for absent. */
export interface Viewer {
  /**
   * Ask whether or not the object exists. `object` is a label below the namespace, or empty for the namespace itself.
   * It throws for a client whose pod must be waited for, and the query then starts again.
   */
  hides(namespace: string, object: string): boolean;
  /** For a missing name whose form tells no namespace. It throws as `hides` would, had a hidden object the name. */
  mightHide(): void;
  /** Whether the name is hidden or forbidden, for whoever would resolve it outside the chain. It throws likewise. */
  bars(name: LowerName): boolean;
}

/** What a trail needs from the listener that the query came to. */
export interface TrailOrigin {
  readonly versions: Versions;
  /** Picks the server block, sets `trail.route` and runs that block's chain. */
  readonly dispatch: Handler;
  /** Has the block that answered a lookup log and count it. `clientsName` is what the client itself asked. */
  reportLookup?(query: Query, reply: Reply, trail: Trail, clientsName: Name): void;
}

/** Each is checked on every hit, so a reply with more is cheaper to work out again. */
const MAX_DEPENDENCIES = 24;
const MAX_LOOKUP_DEPTH = 10;
/** Bounds the work of a query whose lookups branch. */
const MAX_LOOKUPS = 256;

/** A class stays true or not by itself; the replies of the class do not depend on its data. */
const UNTRACKED: ClassReader = { dependOn: () => {}, explain: undefined };

const UNROUTED: Route = { server: '', zone: '.' as LowerName, view: '' };

/**
 * Follows one query through the chain and records what its reply depends on. The answer table keeps
 * a reply only if a plugin called `dependOn`, `expireAt` or `dependOnConfiguration`, and none called
 * `client` or `doNotStore`. A plugin that answers from anything else must call `doNotStore`, since
 * an earlier one may have declared something before it passed the query on.
 */
export class Trail {
  route: Route = UNROUTED;
  /** No client asks, so nothing may be kept, refreshed or counted. */
  dryRun = false;
  /** Set only while an operator asks why. Call it as `trail.explain?.(…)`, which otherwise costs nothing. */
  explain: Explainer | undefined = undefined;
  /** Set by `dnstap`. */
  tap: UpstreamTap | undefined = undefined;
  /** Of this query alone: a lookup that it causes has its own. */
  labels: Map<string, () => string | undefined> | undefined = undefined;
  /** Lookups keep it. */
  viewer: Viewer | undefined = undefined;
  /** The upstream that was last asked for this query or for a lookup of it. */
  upstream: string | undefined = undefined;
  /** For the operator: why the name is denied, where the reply must not show that. */
  remark: string | undefined = undefined;
  readonly dependencies: Dependencies;
  readonly #origin: TrailOrigin;
  readonly #client: Client;
  #root: Trail = this;
  #parent: Trail | undefined = undefined;
  #depth = 0;
  #lookups = 0;

  constructor(origin: TrailOrigin, client: Client, dependencies: Dependencies = new Dependencies()) {
    this.#origin = origin;
    this.#client = client;
    this.dependencies = dependencies;
  }

  /** The reply holds until `Versions.bump(key)`. Call it at the moment of the read, before any wait. */
  dependOn(key: string): void {
    const { versions } = this.#origin;
    const { dependencies } = this;
    const slot = versions.slotOf(key);
    dependencies.declared = true;
    if (dependencies.versions.length < 2 * MAX_DEPENDENCIES) {
      dependencies.versions.push(slot, versions.counters[slot] as number);
    } else {
      dependencies.forbidden = true;
    }
  }

  /** The reply follows from the query and the Corefile alone. A reload starts a new table. */
  dependOnConfiguration(): void {
    this.dependencies.declared = true;
  }

  /**
   * The reply holds until `time` on the clock. With `countdown`, each of those records has the TTL
   * `ceil((time - now) / 1000)`. If they reach the client untouched, the table counts them down;
   * if another plugin changes or adds to them, it asks the chain again when the TTL drops.
   */
  expireAt(time: number, countdown?: Sections): void {
    const { dependencies } = this;
    dependencies.declared = true;
    const sample = countdown && (countdown.answer[0] ?? countdown.authority[0] ?? countdown.additional[0]);
    if (sample) dependencies.nextTick = Math.min(dependencies.nextTick, time - (sample.ttl - 1) * 1000);
    if (time > dependencies.expiresAt) return;
    dependencies.expiresAt = time;
    dependencies.countdown = countdown;
  }

  /** If `soa` reaches the client, it carries the serial that `source` has at that moment. */
  followSerial(soa: ResourceRecord, source: SerialSource): void {
    this.dependencies.soa = soa;
    this.dependencies.serialSource = source;
  }

  doNotStore(): void {
    this.dependencies.forbidden = true;
  }

  /** Tells the client's class. The reply is stored for that class, and repeated to no client of another. */
  classify<T extends ClientClass>(classifier: Classifier<T>): T {
    const { dependencies } = this;
    const value = classifier(this.#client, UNTRACKED);
    dependencies.classes ??= new Map();
    // The class changed while the query waited.
    if (dependencies.classes.has(classifier) && dependencies.classes.get(classifier) !== value)
      this.doNotStore();
    dependencies.classes.set(classifier, value);
    return value;
  }

  /** Tells all about who is asking, and makes the reply unstorable. Prefer `classify`. */
  client(): Client {
    this.doNotStore();
    return this.#client;
  }

  /** For keeping accounts. No stored reply may depend on it. */
  get clientAddress(): Address {
    return this.#client.address;
  }

  noteUpstream(address: string): void {
    this.upstream = address;
    this.#parent?.noteUpstream(address);
  }

  /** Each reply sent gets its own order within every set of A or AAAA records. */
  shuffleAddresses(): void {
    this.dependencies.shuffleAddresses = true;
  }

  /** Lowers the client's EDNS size. */
  limitUdpSize(size: number): void {
    this.dependencies.maxUdpSize = Math.min(this.dependencies.maxUdpSize, size);
  }

  /** Runs `observer` when this reply is sent, and each time the table sends it again. Count through this. */
  observe(observer: Observer): void {
    this.dependencies.observers.push(observer);
  }

  /** Offers a `metadata` label. The value is worked out only if someone reads it. */
  setLabel(label: string, value: () => string | undefined): void {
    this.labels ??= new Map();
    this.labels.set(label, value);
  }

  label(label: string): string | undefined {
    return this.labels?.get(label)?.();
  }

  /** What the client itself asked for. But for its letter case, that is part of the table's key. */
  get clientsName(): Name | undefined {
    return this.#client.request.questions[0]?.name;
  }

  /** Whether this is the query as it arrived: no lookup, and not passed on to an inner server. */
  get isRoot(): boolean {
    return this.#root === this;
  }

  /** Whether the server itself asks, through `lookUp`, and not the client. */
  get isLookup(): boolean {
    return this.#depth > 0;
  }

  /**
   * Sends another query through the whole server. Our reply then depends on all that its reply does. It is
   * logged and counted unless it is `quiet`, as the steps of a search are that the client is spared.
   */
  lookUp(asked: Query, manner?: 'quiet'): Reply | Promise<Reply> {
    // Aliases and search paths lead to class IN, also from a query for any class.
    const query = asked.class === RecordClass.IN ? asked : { ...asked, class: RecordClass.IN };
    if (this.#depth >= MAX_LOOKUP_DEPTH || ++this.#root.#lookups > MAX_LOOKUPS) {
      this.doNotStore();
      return failure('', Rcode.SERVFAIL, ExtendedError.OTHER, `too many nested lookups, at ${query.name}`);
    }
    const inner = this.#child(this.dependencies);
    inner.#depth++;
    const pending = this.#origin.dispatch(query, inner);
    if (manner === 'quiet' || this.dryRun) return pending;
    return andThen(pending, (reply) => {
      if (!reply.dropped) this.#origin.reportLookup?.(query, reply, inner, this.clientsName ?? query.name);
      return reply;
    });
  }

  /** For passing the query on to a server inside this one, which then takes its lookups too. */
  enter(origin: TrailOrigin): Trail {
    return this.#child(this.dependencies, origin);
  }

  /** For work whose result does not go straight into our reply, such as filling a cache. Its observers never run. */
  detached(): Trail {
    return this.#child(new Dependencies());
  }

  #child(dependencies: Dependencies, origin: TrailOrigin = this.#origin): Trail {
    const child = new Trail(origin, this.#client, dependencies);
    child.route = this.route;
    child.dryRun = this.dryRun;
    child.explain = this.explain;
    child.tap = this.tap;
    child.viewer = this.viewer;
    child.#root = this.#root;
    child.#parent = this;
    child.#depth = this.#depth;
    return child;
  }
}
