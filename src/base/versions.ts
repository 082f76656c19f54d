const COUNTERS = 1 << 16;

/**
 * Version counters for everything that an answer can depend on. Keys share a fixed array by hash,
 * so memory is constant and a collision only makes an answer be worked out once more.
 */
export class Versions {
  /** Shareable, so that another thread sees a change the moment it is made. */
  readonly counters: Int32Array;
  /** For whoever must pass on to other threads what changes along with the data. */
  onBump: (() => void) | undefined = undefined;

  constructor(memory: SharedArrayBuffer = new SharedArrayBuffer(COUNTERS * Int32Array.BYTES_PER_ELEMENT)) {
    this.counters = new Int32Array(memory);
  }

  slotOf(key: string): number {
    let hash = 0x811c9dc5 | 0;
    for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
    return (hash ^ (hash >>> 16)) & (COUNTERS - 1);
  }

  /** Kills every stored answer that depends on `key`. Call it in the same turn as the change. */
  bump(key: string): void {
    Atomics.add(this.counters, this.slotOf(key), 1);
    this.onBump?.();
  }
}
