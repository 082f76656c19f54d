import type { Timer } from '../base/clock.ts';
import { RecordType } from '../wire/constants.ts';
import { askOnce, type Peer } from './attempt.ts';
import type { Fault } from './channel.ts';
import type { UpstreamContext } from './context.ts';
import { ownQuery } from './messages.ts';
import type { UpstreamMetrics } from './metrics.ts';

const MAX_OPEN_CHECKS = 8;
/** In milliseconds, whatever the Corefile says. */
const MIN_INTERVAL = 10;
const MIN_TIMEOUT = 1000;

/**
 * After an error, asks the upstream at every interval until it replies to anything. A check has as
 * long as a query has, so an upstream that is slow but good enough for queries is never called down.
 */
export class Health {
  readonly #peer: Peer;
  readonly #context: UpstreamContext;
  readonly #metrics: UpstreamMetrics;
  readonly #cancelChecks = new Set<() => void>();
  #timer: Timer | undefined;
  #fails = 0;

  constructor(peer: Peer, context: UpstreamContext, metrics: UpstreamMetrics) {
    this.#peer = peer;
    this.#context = context;
    this.#metrics = metrics;
  }

  get down(): boolean {
    return this.#fails > this.#context.settings.maxFails;
  }

  /** It left a query unanswered, and nothing has been heard from it since. */
  get doubted(): boolean {
    return this.#timer !== undefined;
  }

  doubt(): void {
    const { runtime, settings } = this.#context;
    if (this.#timer || settings.maxFails === 0) return;
    this.#timer = runtime.clock.every(Math.max(settings.healthInterval, MIN_INTERVAL), () => this.#check());
    this.#check();
  }

  heard(): void {
    if (!this.#timer) return;
    if (this.down) this.#context.runtime.log.info(`upstream ${this.#metrics.to} answers again`);
    this.#fails = 0;
    this.stop();
  }

  stop(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
    for (const cancel of this.#cancelChecks) cancel();
    this.#cancelChecks.clear();
  }

  #check(): void {
    if (this.#cancelChecks.size >= MAX_OPEN_CHECKS) return;
    const { healthName, healthRecursion, transport, readTimeout } = this.#context.settings;
    const query = ownQuery(healthName, RecordType.NS, healthRecursion);
    const cancel = askOnce(
      this.#peer,
      query,
      transport ?? 'udp',
      Math.max(readTimeout, MIN_TIMEOUT),
      (fault) => {
        if (this.#cancelChecks.delete(cancel) && fault) this.#failed(fault);
      },
    );
    this.#cancelChecks.add(cancel);
  }

  #failed(fault: Fault): void {
    const { runtime, settings } = this.#context;
    this.#metrics.countFailedCheck();
    if (this.#fails++ !== settings.maxFails) return;
    runtime.log.warning(
      `upstream ${this.#metrics.to} is down after ${this.#fails} failed checks: ${fault.reason}`,
    );
  }
}
