import { setMaxListeners } from 'node:events';
import { BackOff, pause } from '../base/back-off.ts';
import { messageOf } from '../base/errors.ts';
import type { Fields } from '../base/json-fields.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Sink } from '../cluster/feed.ts';
import { isOptional, type Kind } from '../cluster/kinds.ts';
import type { ObjectName, Pod, Slice } from '../cluster/objects.ts';
import { readBearer, readPem } from '../net/credentials.ts';
import { type Call, collectJson, HttpClient } from '../net/http-client.ts';
import { StatusError } from '../net/http-errors.ts';
import type { OfferReceiver } from './offer-feed.ts';
import {
  FEED_PATH,
  FINDINGS_PATH,
  formatSubscription,
  HEARTBEAT_INTERVAL,
  OFFER_HEADER,
  PODS_PATH,
  QUERY_PATH,
  READY_PATH,
  SLICES_PATH,
} from './protocol.ts';
import { FeedReceiver } from './receiver.ts';
import { type FeedRequest, type FeedSelection, formatSelection, PLAIN } from './selection.ts';

export interface RelayAccess {
  readonly urls: readonly URL[];
  /** Paths. Both files are read again as they rotate. */
  readonly caFile: string;
  readonly tokenFile: string;
  /** The name that the relay's certificate must have, if not the URL's. */
  readonly serverName?: string | undefined;
}

const PATIENCE = 3.5 * HEARTBEAT_INTERVAL;
export const FIRST_RETRY = 500;
export const LONGEST_RETRY = 6000;
/** A feed that lasted this long worked, so its end starts the back-off afresh. */
const HEALTHY_AFTER = 5000;
/**
 * A relay whose data is older than this has lost the API server, which another may still reach.
 * That holds with one URL too, since it may be a Service in front of several.
 */
const STALE_AFTER = 30_000;
/** All of a relay's nodes get the same heartbeat, and must not leave together. */
const STALE_JITTER = 15_000;
const MAX_REPLY_BYTES = 32 << 20;

/** One for each URL. All feeds of a process share them. */
export function openClients(
  { urls, caFile, tokenFile, serverName }: RelayAccess,
  runtime: Runtime,
): Promise<HttpClient[]> {
  const credentials = (): { authorization: string; ca: string } => ({
    authorization: readBearer(tokenFile),
    ca: readPem(caFile),
  });
  return Promise.all(urls.map((server) => HttpClient.open({ server, serverName, credentials }, runtime)));
}

/** One feed, from one of several relays. It never turns to the API server, which thousands would overrun. */
export class RelayFeed {
  readonly #urls: readonly URL[];
  readonly #clients: readonly HttpClient[];
  readonly #runtime: Runtime;
  readonly #closing = new AbortController();
  #current: number;
  #receiver: FeedReceiver | undefined;
  #selection: FeedSelection = PLAIN;
  #offers: OfferReceiver | undefined;

  constructor(urls: readonly URL[], clients: readonly HttpClient[], runtime: Runtime) {
    this.#urls = urls;
    this.#clients = clients;
    this.#runtime = runtime;
    this.#current = runtime.random.below(clients.length);
    setMaxListeners(0, this.#closing.signal);
  }

  get isSynced(): boolean {
    return this.#receiver?.isSynced ?? false;
  }

  /** With `offers`, it also asks for the central Corefile. */
  start(request: FeedRequest, sink: Sink, offers?: OfferReceiver): FeedReceiver {
    this.#selection = request.selection;
    this.#offers = offers;
    this.#receiver = new FeedReceiver(request, sink, this.#runtime.clock, this.#closing.signal, offers);
    void this.#follow(this.#receiver, request.kinds);
    return this.#receiver;
  }

  async readSlices(
    { namespace, name }: ObjectName,
    signal: AbortSignal,
    urgent = false,
  ): Promise<readonly Slice[]> {
    const query = {
      ...formatSelection(this.#selection),
      since: this.#receiver?.versionOf('endpointslices') ?? '',
      urgent: urgent ? 'true' : '',
    };
    const { slices } = await this.#ask({ path: `${SLICES_PATH}/${namespace}/${name}`, query, signal });
    if (!Array.isArray(slices)) throw new Error('the relay sent no slices');
    return slices;
  }

  /** Those of the node that the token names. */
  async listPods(): Promise<readonly Pod[]> {
    const { pods } = await this.#ask({ path: PODS_PATH, signal: this.#closing.signal });
    if (!Array.isArray(pods)) throw new Error('the relay sent no pods');
    return pods;
  }

  /** Has the relay's own DNS server answer a query. */
  proxy(body: Fields): Promise<Fields> {
    return this.#ask({ method: 'POST', path: QUERY_PATH, body, signal: this.#closing.signal });
  }

  /** Replies to an inquiry. */
  async sendFindings(body: Fields): Promise<void> {
    await this.#ask({ method: 'POST', path: FINDINGS_PATH, body, signal: this.#closing.signal });
  }

  /** Tells the relay that this node can answer, upon which it may remove the start-up taint. */
  async reportReady(): Promise<void> {
    await this.#ask({ method: 'POST', path: READY_PATH, signal: this.#closing.signal });
  }

  close(): void {
    this.#closing.abort();
  }

  get #client(): HttpClient {
    return this.#clients[this.#current] as HttpClient;
  }

  #ask(call: Omit<Call, 'patience' | 'maxBytes'>): ReturnType<typeof collectJson> {
    return collectJson((consume) =>
      this.#client.stream({ ...call, patience: PATIENCE, maxBytes: MAX_REPLY_BYTES }, consume),
    );
  }

  async #follow(receiver: FeedReceiver, kinds: readonly Kind[]): Promise<void> {
    const { clock, log, metrics, random } = this.#runtime;
    const { signal } = this.#closing;
    const retries = new BackOff(random, FIRST_RETRY, LONGEST_RETRY);
    const restarts = metrics
      .counter({
        name: 'truename_relay_client_restarts_total',
        help: 'Times that a feed from a relay ended or could not be opened.',
      })
      .with();
    const open = metrics
      .gauge({ name: 'truename_relay_client_feeds', help: 'Open feeds from relays.' })
      .with();
    const complaints = new Map<string, string>();
    for (let attempts = 1; !signal.aborted; attempts++) {
      const { origin } = this.#urls[this.#current] as URL;
      let acceptedAt: number | undefined;
      const error = await this.#readFeed(receiver, () => {
        acceptedAt = clock.now();
        open.value++;
        complaints.delete(origin);
        log.info(`relay ${origin}: following ${kinds.join(', ')}`);
      });
      if (acceptedAt !== undefined) open.value--;
      if (signal.aborted) return;
      restarts.value++;
      // A relay of an earlier release does not say which kind it refuses.
      const feed = kinds.every(isOptional) ? `no ${kinds.join(', ')}: ` : '';
      if (complaints.get(origin) !== messageOf(error))
        log.warning(`relay ${origin}: ${feed}${messageOf(error)}`);
      complaints.set(origin, messageOf(error));
      if (acceptedAt !== undefined && clock.now() - acceptedAt > HEALTHY_AFTER) retries.reset();
      this.#current = (this.#current + 1) % this.#clients.length;
      // The back-off is for when all have been tried, so that one dead relay does not delay the way to the others.
      const delay = attempts % this.#clients.length === 0 ? retries.next() : random.below(FIRST_RETRY);
      await pause(
        clock,
        Math.min(delay, receiver.failed(error)) + (error instanceof StatusError ? error.retryAfter : 0),
        signal,
      );
    }
  }

  /** Gives the reason why the feed ended. */
  async #readFeed(receiver: FeedReceiver, onAccepted: () => void): Promise<unknown> {
    const { clock, random } = this.#runtime;
    const startedAt = clock.now();
    const staleAfter = STALE_AFTER + random.below(STALE_JITTER);
    const call: Call = {
      path: FEED_PATH,
      query: { ...formatSubscription(receiver.reconnect()), ...formatSelection(this.#selection) },
      headers: this.#offers ? { [OFFER_HEADER]: this.#offers.digest } : {},
      signal: this.#closing.signal,
      patience: PATIENCE,
      maxBytes: Number.POSITIVE_INFINITY,
      onAccepted,
    };
    const consume = async (piece: Buffer): Promise<void> => {
      await receiver.take(piece);
      if (Math.min(receiver.relayAge, clock.now() - startedAt) > staleAfter)
        throw new Error('its data is stale');
    };
    try {
      await this.#client.stream(call, consume);
      throw new Error('it ended the feed');
    } catch (error) {
      // A feed ends when its token expires, and the file has a new one by then.
      this.#client.forgetCredentials();
      return error;
    }
  }
}
