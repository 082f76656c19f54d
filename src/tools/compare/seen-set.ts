const SLOTS = 2 ** 20;
const CAPACITY = 750_000;

/** Remembers texts by a 53-bit hash, in 8 MiB. Once full it learns no more, so a later text may be new twice. */
export class SeenSet {
  readonly #hashes = new Float64Array(SLOTS);
  #size = 0;

  /** Tells whether the text is new. */
  add(text: string): boolean {
    let low = 0x811c9dc5;
    let high = 0x9e3779b9;
    for (let at = 0; at < text.length; at++) {
      low = Math.imul(low ^ text.charCodeAt(at), 0x01000193);
      high = Math.imul(high ^ text.charCodeAt(at), 0x5bd1e995);
      high ^= high >>> 15;
    }
    const hash = (high >>> 11) * 2 ** 32 + (low >>> 0) || 1;
    for (let slot = (high ^ low) & (SLOTS - 1); ; slot = (slot + 1) % SLOTS) {
      if (this.#hashes[slot] === hash) return false;
      if (this.#hashes[slot] !== 0) continue;
      if (this.#size++ < CAPACITY) this.#hashes[slot] = hash;
      return true;
    }
  }
}
