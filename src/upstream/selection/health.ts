import type { Timer } from '../../base/clock.ts';
import { RecordType } from '../../wire/constants.ts';
import type { AttemptTarget } from '../exchange/attempt.ts';
import { askOnce, type BackgroundAttempt } from '../exchange/background-attempt.ts';
import type { Fault } from '../exchange/fault.ts';
import { ownQuery } from '../exchange/messages.ts';
import type { UpstreamMetrics } from '../metrics.ts';
import type { UpstreamContext } from '../settings.ts';

const MAX_OPEN_CHECKS = 8;
/** In milliseconds, whatever the Corefile says. */
const MIN_INTERVAL = 10;
const MIN_TIMEOUT = 1000;

/**
 * After an error, asks the upstream at every interval until it replies to anything. A check has as
 * long as a query has, so an upstream that is slow but good enough for queries is never called down.
 */
export class Health {
  readonly #peer: AttemptTarget;
  readonly #context: UpstreamContext;
  readonly #metrics: UpstreamMetrics;
  readonly #checks = new Set<BackgroundAttempt>();
  #timer: Timer | undefined;
  #fails = 0;

  constructor(peer: AttemptTarget, context: UpstreamContext, metrics: UpstreamMetrics) {
    this.#peer = peer;
    this.#context = context;
    this.#metrics = metrics;
  }

  get down(): boolean {
    return this.#fails > this.#context.settings.maxFails;
  }

  get hasFailed(): boolean {
    return this.#fails > 0;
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
    for (const check of this.#checks) check.cancel();
    this.#checks.clear();
  }

  #check(): void {
    if (this.#checks.size >= MAX_OPEN_CHECKS) return;
    const { healthName, healthRecursion, transport = 'udp', readTimeout } = this.#context.settings;
    const query = ownQuery(healthName, RecordType.NS, healthRecursion);
    const options = {
      transport,
      timeout: Math.max(readTimeout, MIN_TIMEOUT),
      repeats: false,
      withoutEdns: true,
    };
    const check = askOnce(this.#peer, query, options, ({ fault }) => {
      if (this.#checks.delete(check) && fault) this.#failed(fault);
    });
    this.#checks.add(check);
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
