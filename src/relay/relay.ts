import type { Writable } from 'node:stream';
import { pause } from '../base/back-off.ts';
import type { Runtime } from '../base/runtime.ts';
import type { ApiClient } from '../cluster/api/api-client.ts';
import { Reflector } from '../cluster/api/reflector.ts';
import { SliceReader } from '../cluster/api/slice-reader.ts';
import type { Wanted } from '../cluster/feed.ts';
import type { Kind } from '../cluster/kinds.ts';
import { isOlder, type ObjectName, type Service, type Slice } from '../cluster/objects.ts';
import { SavedObjects, type SavingSettings } from '../cluster/saved-objects.ts';
import { SharedReads, TIMED_OUT } from '../cluster/shared-reads.ts';
import { FanOut } from './fan-out.ts';
import { Hub } from './hub.ts';
import type { Notices } from './offer-feed.ts';
import { BASE_KINDS, Refusal, type Subscription } from './protocol.ts';
import type { FeedSelection } from './selection.ts';

const SYNC_PATIENCE = 3000;
const SYNC_POLL_INTERVAL = 25;

/** One selection: one watch per kind and one budget of reads, however many nodes there are. It knows nothing of who asks. */
export class Relay {
  readonly #client: ApiClient;
  readonly #runtime: Runtime;
  readonly #signal: AbortSignal;
  readonly #wanted: Wanted;
  readonly #hub: Hub;
  readonly #fanOut: FanOut;
  readonly #reads: SharedReads;
  readonly #saved: SavedObjects | undefined;
  readonly #watched = new Map<Kind, Reflector>();

  /** It runs until `signal` aborts. */
  constructor(
    client: ApiClient,
    runtime: Runtime,
    signal: AbortSignal,
    selection: FeedSelection,
    saving: SavingSettings,
  ) {
    const { labelSelector, namespaceSelector, pods } = selection;
    const reader = new SliceReader(client, runtime.clock, labelSelector);
    this.#wanted = {
      kinds: [],
      labelSelector,
      namespaceSelector,
      podsOnNode: '',
      podLabels: pods === 'labelled',
    };
    this.#client = client;
    this.#runtime = runtime;
    this.#signal = signal;
    this.#hub = new Hub(runtime, pods !== 'own');
    this.#saved = runtime.state && new SavedObjects(this.#hub, runtime.state, saving, runtime);
    this.#fanOut = new FanOut(this.#hub, runtime);
    this.#reads = new SharedReads(
      (service, cancelled) =>
        reader.read(service, cancelled, (name, version) => this.#mirrored(name, version)),
      runtime,
      'truename_relay_confirmation_reads_total',
    );
    signal.addEventListener('abort', () => {
      this.#fanOut.close();
      this.#reads.close();
      void this.#saved?.close();
    });
  }

  get isReady(): boolean {
    return !this.#signal.aborted && BASE_KINDS.every((kind) => this.#hub.isSynced(kind));
  }

  get isUnused(): boolean {
    return this.#fanOut.isEmpty;
  }

  ages(): [Kind, number][] {
    return this.#hub.ages();
  }

  slices(): Iterable<Slice> {
    return this.#hub.mirror('endpointslices').values() as Iterable<Slice>;
  }

  /** Has every feed look for notices. */
  announce(): void {
    this.#hub.onChange();
  }

  /** A kind is watched from the first time that a node wants it. @throws Refusal */
  async prepare(kinds: readonly Kind[]): Promise<void> {
    const { clock } = this.#runtime;
    const deadline = clock.now() + SYNC_PATIENCE;
    for (const kind of kinds) this.watch(kind);
    for (const kind of kinds) {
      while (!this.#hub.isSynced(kind)) {
        if (clock.now() > deadline || this.#signal.aborted) {
          const complaint = this.#watched.get(kind)?.complaint;
          throw new Refusal(503, `the relay has yet to list ${kind}${complaint ? `: ${complaint}` : ''}`);
        }
        await pause(clock, SYNC_POLL_INTERVAL, this.#signal);
      }
    }
  }

  /** After `prepare`. */
  feed(subscription: Subscription, node: string, stream: Writable, notices?: Notices): void {
    this.#fanOut.add(subscription, node, stream, notices);
  }

  /** The slices newer than `since`, from a read that begins after this call. @throws Refusal */
  async readSlices(name: ObjectName, since: string, urgent: boolean): Promise<Slice[]> {
    const service = this.#hub.mirror('services').get(name) as Service | undefined;
    if (!service?.headless) throw new Refusal(404, 'the relay knows no such headless Service');
    if (urgent) this.#reads.markUrgent(service);
    const slices = await this.#reads.next(service);
    if (typeof slices === 'string')
      throw new Refusal(slices === 'doubtful' ? TIMED_OUT : 503, 'no read could be had in time');
    const newer = slices.filter(({ version }) => isOlder(since, version));
    // Each of many nodes may ask just once, and then none of them knows that it is urgent.
    if (newer.some((slice) => this.#hasGrown(slice))) this.#reads.markUrgent(service);
    return newer;
  }

  /** A node may be behind the relay, so a read gives these too. */
  #mirrored(name: ObjectName, version: string): Slice[] | undefined {
    const held = this.#hub.mirror('endpointslices').get(name) as Slice | undefined;
    return held && !isOlder(held.version, version) ? [held] : undefined;
  }

  #hasGrown(slice: Slice): boolean {
    const held = this.#hub.mirror('endpointslices').get(slice) as Slice | undefined;
    return slice.endpoints.length > (held?.endpoints.length ?? 0);
  }

  watch(kind: Kind): void {
    if (this.#watched.has(kind)) return;
    const reflector = new Reflector(
      this.#client,
      this.#runtime,
      kind,
      this.#wanted,
      this.#saved ?? this.#hub,
      this.#signal,
    );
    this.#watched.set(kind, reflector);
    if (this.#saved) void this.#saved.restore([kind]).then(() => reflector.run());
    else void reflector.run();
  }
}
