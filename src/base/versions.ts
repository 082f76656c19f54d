const COUNTERS = 1 << 16;

/**
 * Version counters for everything that an answer can depend on. Keys share a fixed array by hash,
 * so memory is constant and a collision only makes an answer be worked out once more.
 */
export class Versions {
  readonly counters: Int32Array = new Int32Array(COUNTERS);

  slotOf(key: string): number {
    let hash = 0x811c9dc5 | 0;
    for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
    return (hash ^ (hash >>> 16)) & (COUNTERS - 1);
  }

  /** Kills every stored answer that depends on `key`. Call it in the same turn as the change. */
  bump(key: string): void {
    const slot = this.slotOf(key);
    this.counters[slot] = (this.counters[slot] as number) + 1;
  }
}
