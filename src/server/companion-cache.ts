import type { Dependencies } from '../chain/trail.ts';
import { sameItems } from '../cluster/store/collection.ts';
import type { Companions } from '../table/answer-table.ts';

/** Enough for the usual mix of types and rcodes. */
const RECENT = 8;

/** Lets table entries with the same observers share one object, so that most entries take no heap. */
export class CompanionCache {
  readonly #recent: (Companions & { shared: boolean })[] = [];
  #next = 0;

  of({ observers, serialSource }: Dependencies): Companions {
    for (const known of this.#recent) {
      if (known.serialSource !== serialSource || !sameItems(known.observers, observers)) continue;
      known.shared = true;
      return known;
    }
    const companions = { observers: observers.slice(), serialSource, shared: false };
    this.#recent[this.#next] = companions;
    this.#next = (this.#next + 1) % RECENT;
    return companions;
  }

  clear(): void {
    this.#recent.length = 0;
    this.#next = 0;
  }
}
