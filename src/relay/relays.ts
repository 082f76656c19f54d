import { setMaxListeners } from 'node:events';
import type { Runtime } from '../base/runtime.ts';
import type { ApiClient } from '../cluster/api/api-client.ts';
import { isOptional } from '../cluster/kinds.ts';
import { DEFAULT_PATIENCE } from '../cluster/outage.ts';
import { BASE_KINDS, Refusal } from './protocol.ts';
import { Relay } from './relay.ts';
import type { FeedRequest } from './selection.ts';
import { type FeedSelection, keyOf, PLAIN } from './selection.ts';

/** Beside the plain one and those of the relay's own Corefile. Each may be a copy of the whole cluster. */
export const MAX_SELECTIONS = 8;
/** Long enough for a node that was told to wait to come back. */
export const IDLE_AFTER = 60_000;

interface Opened {
  readonly relay: Relay;
  readonly closing: AbortController;
  askedAt: number;
  isOwn: boolean;
}

/** The relay of each selection. The plain one always runs, and another for as long as a node uses it. */
export class Relays {
  readonly plain: Relay;
  /** How many milliseconds saved objects wait for an API server that does not refuse. */
  patience: number = DEFAULT_PATIENCE;
  readonly #client: ApiClient;
  readonly #runtime: Runtime;
  readonly #others = new Map<string, Opened>();

  /** They run until `signal` aborts. */
  constructor(client: ApiClient, runtime: Runtime, signal: AbortSignal) {
    const { clock, metrics } = runtime;
    this.#client = client;
    this.#runtime = runtime;
    this.plain = this.#start(PLAIN, keyOf(PLAIN), signal);
    for (const kind of BASE_KINDS) this.plain.watch(kind);
    const ages = metrics.gauge({
      name: 'truename_relay_data_age_seconds',
      help: "Time since the relay's objects were last known to be current.",
      labels: ['kind'],
    });
    metrics.beforeCollect(() => {
      ages.clear();
      for (const relay of [this.plain, ...[...this.#others.values()].map((other) => other.relay)]) {
        for (const [kind, age] of relay.ages())
          ages.with(kind).value = Math.max(ages.with(kind).value, age / 1000);
      }
    });
    const sweep = clock.every(IDLE_AFTER, () =>
      this.#close(({ relay, askedAt }) => relay.isUnused && clock.now() - askedAt >= IDLE_AFTER),
    );
    signal.addEventListener('abort', () => {
      sweep.cancel();
      this.#close(() => true);
    });
  }

  /** An optional kind has a log of its own, so its changes reach only the nodes that want it. @throws Refusal */
  forFeed({ selection, kinds }: FeedRequest, isOwn = false): Relay {
    const [kind, other] = kinds;
    const isApart = kind && !other && isOptional(kind) && keyOf(selection) === keyOf(PLAIN);
    return isApart ? this.of(selection, true, kind) : this.of(selection, isOwn);
  }

  /** `isOwn`: the relay's Corefile needs it, so it is never refused. @throws Refusal */
  of(selection: FeedSelection, isOwn = false, key: string = keyOf(selection)): Relay {
    if (key === keyOf(PLAIN)) return this.plain;
    const opened = this.#others.get(key) ?? this.#open(selection, isOwn, key);
    opened.isOwn ||= isOwn;
    opened.askedAt = this.#runtime.clock.now();
    this.#others.set(key, opened);
    return opened.relay;
  }

  #start(selection: FeedSelection, key: string, signal: AbortSignal): Relay {
    const saving = { key: `relay ${key}`, origin: this.#client.cluster, patience: () => this.patience };
    return new Relay(this.#client, this.#runtime, signal, selection, saving);
  }

  #open(selection: FeedSelection, isOwn: boolean, key: string): Opened {
    if (!isOwn && [...this.#others.values()].filter((other) => !other.isOwn).length >= MAX_SELECTIONS)
      throw new Refusal(429, `the relay already serves ${MAX_SELECTIONS} selections of labels and pods`);
    const closing = new AbortController();
    setMaxListeners(0, closing.signal);
    const relay = this.#start(selection, key, closing.signal);
    return { relay, closing, askedAt: 0, isOwn };
  }

  #close(isDue: (opened: Opened) => boolean): void {
    for (const [key, opened] of this.#others) {
      if (!isDue(opened)) continue;
      opened.closing.abort();
      this.#others.delete(key);
    }
  }
}
