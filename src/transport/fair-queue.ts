import type { Address } from '../base/address.ts';

/** Milliseconds of work that each client is granted in a round. */
const QUANTUM = 0.1;

interface Flow<T> {
  readonly items: T[];
  /** Milliseconds that it has used beyond what it was granted. */
  debt: number;
}

/**
 * Deficit round robin over clients, by the time that their items took. That is known only afterwards,
 * so a client sits out as many rounds as its last item was worth, even if it has nothing queued.
 */
export class FairQueue<T> {
  length = 0;
  readonly #flows = new Map<Address, Flow<T>>();
  #round = this.#flows.entries();
  #served: Flow<T> | undefined;

  lengthOf(client: Address): number {
    return this.#flows.get(client)?.items.length ?? 0;
  }

  push(client: Address, item: T): void {
    const flow = this.#flows.get(client);
    if (flow) flow.items.push(item);
    else this.#flows.set(client, { items: [item], debt: 0 });
    this.length++;
  }

  /** The queue must not be empty. */
  shift(): T {
    while (!this.#served || this.#served.debt > 0 || this.#served.items.length === 0) this.#passOn();
    this.length--;
    return this.#served.items.shift() as T;
  }

  /** For the item that was taken last. */
  charge(cost: number): void {
    if (this.#served) this.#served.debt += cost;
  }

  /** Debts matter only while clients compete. The queue must be empty. */
  forgetDebts(): void {
    this.#flows.clear();
    this.#served = undefined;
  }

  #passOn(): void {
    const { done, value } = this.#round.next();
    if (done) {
      this.#round = this.#flows.entries();
      return;
    }
    const [client, flow] = value;
    flow.debt = Math.max(flow.debt - QUANTUM, -QUANTUM);
    if (flow.debt <= 0 && flow.items.length === 0) this.#flows.delete(client);
    this.#served = flow;
  }
}
