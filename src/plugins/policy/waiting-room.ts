import type { Address } from '../../base/address.ts';
import type { Clock, Timer } from '../../base/clock.ts';

/** kubelet reports a pod's address a second or so after its last container began. musl gives a query 2.5 s. */
export const POD_PATIENCE = 2000;
const CHECK_INTERVAL = 20;
const MAX_WAITING = 4096;
const MAX_WAITING_OF_CLIENT = 128;

interface Waiter {
  readonly until: number;
  resolve(isKnown: boolean): void;
}

/** Queries from addresses whose pod has yet to be reported. */
export class PodWait {
  readonly #clock: Clock;
  readonly #isKnown: (address: Address) => boolean;
  /** Oldest first. */
  readonly #waiters = new Map<Address, Waiter[]>();
  #size = 0;
  #timer: Timer | undefined;

  constructor(clock: Clock, isKnown: (address: Address) => boolean) {
    this.#clock = clock;
    this.#isKnown = isKnown;
  }

  /** Tells whether the address became known in time. With no room left, it says no at once. */
  wait(address: Address): Promise<boolean> | false {
    const waiters = this.#waiters.get(address) ?? [];
    if (this.#size >= MAX_WAITING || waiters.length >= MAX_WAITING_OF_CLIENT) return false;
    this.#size++;
    this.#waiters.set(address, waiters);
    this.#timer ??= this.#clock.every(CHECK_INTERVAL, () => this.#check());
    return new Promise((resolve) => waiters.push({ until: this.#clock.now() + POD_PATIENCE, resolve }));
  }

  #check(): void {
    const now = this.#clock.now();
    for (const [address, waiters] of this.#waiters) {
      const isKnown = this.#isKnown(address);
      while (waiters[0] && (isKnown || waiters[0].until <= now)) {
        waiters.shift()?.resolve(isKnown);
        this.#size--;
      }
      if (waiters.length === 0) this.#waiters.delete(address);
    }
    if (this.#size > 0) return;
    this.#timer?.cancel();
    this.#timer = undefined;
  }
}
