/** Each client's copy of a reply is encoded by itself. So many records take about 3 ms. */
const RECORDS_PER_TURN = 16_000;

export interface Delivery {
  /** Hands the reply to one more client, and returns its number of records. Undefined if none was left. */
  deliverOne(): number | undefined;
}

/** Spreads the clients of large replies over turns of the event loop, so that other work goes on between them. */
export class Deliveries {
  readonly #unfinished = new Set<Delivery>();

  /** The first client never waits, and neither do any of a reply of ordinary size. */
  start(delivery: Delivery): void {
    if (this.#serve(delivery)) return;
    if (this.#unfinished.size === 0) setImmediate(this.#resume);
    this.#unfinished.add(delivery);
  }

  /** Tells whether it is finished. */
  #serve(delivery: Delivery): boolean {
    for (let left = RECORDS_PER_TURN; left > 0; ) {
      const records = delivery.deliverOne();
      if (records === undefined) return true;
      left -= records;
    }
    return false;
  }

  readonly #resume = (): void => {
    const [next] = this.#unfinished;
    this.#unfinished.delete(next as Delivery);
    if (!this.#serve(next as Delivery)) this.#unfinished.add(next as Delivery);
    if (this.#unfinished.size > 0) setImmediate(this.#resume);
  };
}
