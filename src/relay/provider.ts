import { isLoopback } from '../base/address.ts';
import { BackOff, pause } from '../base/back-off.ts';
import { messageOf } from '../base/errors.ts';
import type { Fields } from '../base/json-fields.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Findings, Inquiry } from '../chain/findings.ts';
import type { Sink, Source, SourceProvider } from '../cluster/feed.ts';
import { isOptional, type Kind } from '../cluster/kinds.ts';
import type { Pod } from '../cluster/objects.ts';
import { DEFAULT_PATIENCE, Outage } from '../cluster/outage.ts';
import { parseServerUrl, readBearer, readPem } from '../net/credentials.ts';
import type { HttpClient } from '../net/http-client.ts';
import type { Offer } from './offer.ts';
import { OfferReceiver } from './offer-feed.ts';
import { BASE_KINDS } from './protocol.ts';
import type { FeedReceiver } from './receiver.ts';
import { openClients, type RelayAccess, RelayFeed } from './relay-feed.ts';
import { type FeedRequest, keyOf, PLAIN, type SinkRoute, SplitSource } from './selection.ts';
import { SharedSink } from './shared-sink.ts';

const READINESS_POLL_INTERVAL = 100;

/** The values of `--relay`, `--relay-ca`, `--relay-token` and `--relay-server-name`. */
export interface RelayFlags {
  /** Each may hold several URLs, separated by commas. */
  readonly urls: readonly string[];
  readonly caFile?: string | undefined;
  readonly tokenFile?: string | undefined;
  readonly serverName?: string | undefined;
}

/** What a node wants to hear, whatever its Corefile says. */
export interface RelayFollower {
  /** Gets the Services and their slices. */
  readonly sink: Sink;
  onOffer(offer: Offer, digest: string): void;
  isReady(): boolean;
  /** @throws Error that the operator is shown. */
  inquire?(inquiry: Inquiry): Findings;
  /** No relay has delivered anything, and they have refused for a second or been silent for five. */
  onOutage(): void;
}

interface FeedState {
  readonly feed: RelayFeed;
  readonly receiver: FeedReceiver;
  readonly sinks: SharedSink;
  readonly follower: RelayFollower;
}

/** A process's connection to its relays. Give it to the server as `CLUSTER_SOURCE`. */
export class RelayProvider implements SourceProvider {
  readonly key: string;
  /** The relays' authority, which tells their cluster from others. */
  readonly cluster: string;
  readonly #access: RelayAccess;
  /** Those that readiness waits for. */
  readonly #feeds = new Set<RelayFeed>();
  #clients: Promise<readonly HttpClient[]> | undefined;
  #mainFeed: FeedState | undefined;
  #isAway = false;

  /** Undefined if no flag is set. @throws Error that names the flag or the file that is wrong. */
  static fromFlags({ urls: given, caFile, tokenFile, serverName }: RelayFlags): RelayProvider | undefined {
    if (given.length === 0 && !caFile && !tokenFile && !serverName) return undefined;
    const texts = given.flatMap((text) => text.split(',')).map((text) => text.trim());
    const urls = texts.filter(Boolean).map((text) => parseServerUrl(text, 'https'));
    if (urls.length === 0 || !caFile || !tokenFile) {
      throw new Error('--relay URL, --relay-ca FILE and --relay-token FILE must be given together');
    }
    const plain = urls.find(({ protocol }) => protocol !== 'https:');
    if (plain) throw new Error(`--relay ${plain.origin} would send the token in the clear; use https`);
    const authority = readPem(caFile);
    readBearer(tokenFile);
    return new RelayProvider({ urls, caFile, tokenFile, serverName: serverName || undefined }, authority);
  }

  private constructor(access: RelayAccess, authority: string) {
    this.cluster = authority;
    this.#access = access;
    this.key = `relay ${access.urls.map(({ origin }) => origin).join(', ')}`;
  }

  /** Whether the relays run in this process's own network namespace. */
  get isOnLoopback(): boolean {
    return this.#access.urls.every(({ hostname }) => isLoopback(hostname.replace(/[[\]]/g, '')));
  }

  /**
   * Opens the feed that outlasts every configuration. It brings the central Corefile, and stores fill from its
   * copy of the cluster, so that a reload asks nothing of the relay.
   */
  async follow(follower: RelayFollower, runtime: Runtime): Promise<void> {
    const feed = new RelayFeed(this.#access.urls, await this.#openClients(runtime), runtime);
    const sinks = new SharedSink(runtime.clock);
    sinks.add(follower.sink, ['services', 'endpointslices']);
    const outage = new Outage(
      runtime.clock,
      () => DEFAULT_PATIENCE,
      () => {
        this.#isAway = true;
        follower.onOutage();
      },
    );
    sinks.onFailure = (error) => outage.failed(error);
    const offers = new OfferReceiver((offer, digest) => {
      outage.cancel();
      this.#isAway = false;
      follower.onOffer(offer, digest);
    });
    offers.onInquiry = ([, , id, inquiry, spread]) =>
      void runtime.clock.after(runtime.random.below(Math.max(spread, 1)), () =>
        feed
          .sendFindings({ id, ...findingsOf(follower, inquiry) })
          .catch((error) => runtime.log.warning(`cannot reply to the relay's inquiry: ${messageOf(error)}`)),
      );
    const receiver = feed.start({ selection: PLAIN, kinds: BASE_KINDS }, sinks, offers);
    this.#mainFeed = { feed, receiver, sinks, follower };
  }

  /** After `follow`. Has a relay's own DNS server answer a query. */
  proxy(query: Fields): Promise<Fields> {
    return (this.#mainFeed as FeedState).feed.proxy(query);
  }

  /** After `follow`. This node's pods as they are now. */
  listPods(): Promise<readonly Pod[]> {
    return (this.#mainFeed as FeedState).feed.listPods();
  }

  async open(runtime: Runtime): Promise<Source> {
    const clients = await this.#openClients(runtime);
    const source = new SplitSource(({ selection, kinds }, sink) => {
      const mainFeed = keyOf(selection) === keyOf(PLAIN) ? this.#mainFeed : undefined;
      const held = mainFeed ? kinds.filter((kind) => BASE_KINDS.includes(kind)) : [];
      const others = kinds.filter((kind) => !held.includes(kind));
      return [
        ...(mainFeed && held.length > 0 ? [join(mainFeed, held, sink)] : []),
        ...(others.length > 0 ? [this.#openFeed({ selection, kinds: others }, sink, clients, runtime)] : []),
      ];
    });
    return Object.assign(source, { cluster: this.cluster, isAway: this.#isAway });
  }

  /**
   * Call it once pods can reach the server. It waits until the server has the whole cluster too, and then tells
   * a relay, which may remove the node's start-up taint. It tries until that works or `signal` aborts.
   */
  async reportReady({ clock, log, random }: Runtime, signal: AbortSignal): Promise<void> {
    const retries = new BackOff(random, 1000, 30_000);
    while (!signal.aborted) {
      const feeds = [...this.#feeds];
      const feed = this.#mainFeed?.feed ?? feeds[0];
      let delay = READINESS_POLL_INTERVAL;
      try {
        const isReady = this.#mainFeed?.follower.isReady() ?? feeds.every(({ isSynced }) => isSynced);
        if (feed && isReady) return await feed.reportReady();
      } catch (error) {
        if (!signal.aborted)
          log.warning(`cannot tell the relay that this node is ready: ${messageOf(error)}`);
        delay = retries.next();
      }
      await pause(clock, delay, signal);
    }
  }

  #openClients(runtime: Runtime): Promise<readonly HttpClient[]> {
    this.#clients ??= openClients(this.#access, runtime);
    return this.#clients;
  }

  #openFeed(request: FeedRequest, sink: Sink, clients: readonly HttpClient[], runtime: Runtime): SinkRoute {
    const feed = new RelayFeed(this.#access.urls, clients, runtime);
    feed.start(request, sink);
    if (!request.kinds.every(isOptional)) this.#feeds.add(feed);
    return {
      kinds: request.kinds,
      readSlices: (...read) => feed.readSlices(...read),
      close: () => {
        this.#feeds.delete(feed);
        feed.close();
      },
    };
  }
}

function findingsOf(follower: RelayFollower, inquiry: Inquiry): Fields {
  try {
    return { ...follower.inquire?.(inquiry) };
  } catch (error) {
    return { error: messageOf(error) };
  }
}

function join({ feed, receiver, sinks }: FeedState, kinds: readonly Kind[], sink: Sink): SinkRoute {
  const closing = new AbortController();
  // It fails only if the sink leaves meanwhile.
  receiver.replay(kinds, sink, closing.signal, () => sinks.add(sink, kinds)).catch(() => undefined);
  return {
    kinds,
    readSlices: (...read) => feed.readSlices(...read),
    close(): void {
      closing.abort();
      sinks.delete(sink);
    },
  };
}
