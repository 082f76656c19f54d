import type { Writable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { sleep, type Timer } from '../base/clock.ts';
import { encodeFrame } from '../base/json-frames.ts';
import type { Cell, Family } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Hub } from './hub.ts';
import type { Notices } from './offer-feed.ts';
import { HEARTBEAT_INTERVAL, type Subscription } from './protocol.ts';
import { type Heartbeat, Snapshots, Subscriber } from './subscriber.ts';

export const MAX_CONCURRENT_SNAPSHOTS = 32;
export const STUCK_AFTER = 10_000;
/** A node that takes nothing for this long goes on with its snapshot, but leaves its place to the next. */
export const YIELD_AFTER = 100;
const SHORTEST_REST = 5;
const LONGEST_REST = 150;
const WRITES_PER_TURN = 100;

/**
 * Sends the log to every node, in rounds. A round costs a write per node however many changes it carries,
 * so the relay rests as long as the last one took: few nodes hear of a change at once, thousands in batches.
 */
export class FanOut {
  readonly #hub: Hub;
  readonly #runtime: Runtime;
  readonly #snapshots: Snapshots;
  readonly #subscribers = new Set<Subscriber>();
  readonly #awaitingSnapshot = new Set<Subscriber>();
  readonly #gettingSnapshot = new Set<Subscriber>();
  readonly #bytesSent: Cell;
  readonly #starts: Family<Cell>;
  readonly #drops: Cell;
  readonly #timer: Timer;
  #stallCheck: Timer | undefined;
  readonly #stopMetrics: () => void;
  #heartbeat: Heartbeat = { bytes: encodeFrame([]), cursor: 0 };
  #isHeartbeatDue = false;
  #isRoundDue = false;
  #isRunning = false;

  constructor(hub: Hub, runtime: Runtime) {
    const { clock, metrics } = runtime;
    this.#hub = hub;
    this.#runtime = runtime;
    this.#snapshots = new Snapshots(hub, clock);
    this.#bytesSent = metrics
      .counter({ name: 'truename_relay_sent_bytes_total', help: 'Bytes of feeds, before TLS.' })
      .with();
    this.#starts = metrics.counter({
      name: 'truename_relay_feeds_started_total',
      help: 'Feeds that began, from a snapshot or from where the node had left off.',
      labels: ['from'],
    });
    this.#drops = metrics
      .counter({
        name: 'truename_relay_feeds_dropped_total',
        help: 'Feeds that were ended because the node did not keep up.',
      })
      .with();
    const open = metrics.gauge({ name: 'truename_relay_feeds', help: 'Open feeds.' }).with();
    const waiting = metrics
      .gauge({
        name: 'truename_relay_feeds_waiting',
        help: 'Open feeds that wait for their turn to get a snapshot.',
      })
      .with();
    // Each selection has a fan-out, and adds its share.
    let shown = { open: 0, waiting: 0 };
    const show = (now: typeof shown): void => {
      open.value += now.open - shown.open;
      waiting.value += now.waiting - shown.waiting;
      shown = now;
    };
    const stopCollecting = metrics.beforeCollect(() =>
      show({ open: this.#subscribers.size, waiting: this.#awaitingSnapshot.size }),
    );
    this.#stopMetrics = () => {
      stopCollecting();
      show({ open: 0, waiting: 0 });
    };
    hub.onChange = () => this.#askForRound();
    this.#timer = clock.every(HEARTBEAT_INTERVAL, () => {
      this.#isHeartbeatDue = true;
      this.#askForRound();
    });
  }

  /** The hub must have every kind of the subscription. The feed lasts until the stream closes. */
  add(subscription: Subscription, node: string, stream: Writable, notices?: Notices): void {
    if (stream.destroyed) return;
    const subscriber = new Subscriber(
      this.#hub,
      subscription,
      node,
      stream,
      this.#bytesSent,
      this.#runtime.clock.now(),
      notices,
    );
    this.#subscribers.add(subscriber);
    // By way of the event loop, since a stream that is always ready would otherwise keep it to itself.
    stream.on('drain', () => setImmediate(() => this.#pump(subscriber)));
    stream.once('close', () => {
      this.#subscribers.delete(subscriber);
      this.#awaitingSnapshot.delete(subscriber);
      if (this.#gettingSnapshot.delete(subscriber)) this.#admit();
    });
    const { needsSnapshot } = subscriber;
    this.#starts.with(needsSnapshot ? 'snapshot' : 'position').value++;
    if (needsSnapshot) this.#awaitingSnapshot.add(subscriber);
    else void this.#begin(subscriber);
    this.#admit();
  }

  get isEmpty(): boolean {
    return this.#subscribers.size === 0;
  }

  close(): void {
    this.#stopMetrics();
    this.#timer.cancel();
    this.#stallCheck?.cancel();
    for (const { stream } of this.#subscribers) stream.destroy();
  }

  #admit(): void {
    for (const subscriber of this.#awaitingSnapshot) {
      if (this.#gettingSnapshot.size >= MAX_CONCURRENT_SNAPSHOTS) {
        this.#stallCheck ??= this.#runtime.clock.after(YIELD_AFTER / 2, () => this.#passOverStalled());
        return;
      }
      this.#awaitingSnapshot.delete(subscriber);
      this.#gettingSnapshot.add(subscriber);
      void this.#begin(subscriber);
    }
  }

  #passOverStalled(): void {
    const now = this.#runtime.clock.now();
    this.#stallCheck = undefined;
    for (const subscriber of this.#gettingSnapshot) {
      const isStalled = subscriber.stream.writableNeedDrain && now - subscriber.progressAt >= YIELD_AFTER;
      if (isStalled) this.#gettingSnapshot.delete(subscriber);
    }
    this.#admit();
  }

  async #begin(subscriber: Subscriber): Promise<void> {
    await subscriber.begin(this.#snapshots);
    await nextTurn();
    this.#pump(subscriber);
  }

  #pump(subscriber: Subscriber): void {
    const now = this.#runtime.clock.now();
    subscriber.pump(this.#heartbeat, now);
    if (subscriber.isPastSnapshots && this.#gettingSnapshot.delete(subscriber)) this.#admit();
    if (subscriber.stream.destroyed || (!subscriber.isLost && now - subscriber.progressAt < STUCK_AFTER))
      return;
    this.#drops.value++;
    subscriber.stream.destroy();
  }

  #askForRound(): void {
    this.#isRoundDue = true;
    if (!this.#isRunning) void this.#runRounds();
  }

  async #runRounds(): Promise<void> {
    const { clock } = this.#runtime;
    const { log } = this.#hub;
    this.#isRunning = true;
    await nextTurn();
    while (this.#isRoundDue) {
      const startedAt = clock.now();
      // Taken in the same turn as the log's pending changes, so that the two agree.
      const states = this.#isHeartbeatDue && this.#hub.states();
      this.#isRoundDue = false;
      this.#isHeartbeatDue = false;
      await log.seal();
      if (states) this.#heartbeat = { bytes: encodeFrame(states), cursor: log.head };
      let writes = 0;
      for (const subscriber of [...this.#subscribers]) {
        this.#pump(subscriber);
        if (++writes % WRITES_PER_TURN === 0) await nextTurn();
      }
      await sleep(clock, Math.min(Math.max(clock.now() - startedAt, SHORTEST_REST), LONGEST_REST));
    }
    this.#isRunning = false;
  }
}
