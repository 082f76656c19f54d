/** Gives each value a small number that a typed array can hold. Numbers are used again. */
export class Slots<T> {
  readonly #values: (T | undefined)[] = [];
  readonly #free: number[] = [];

  get size(): number {
    return this.#values.length - this.#free.length;
  }

  /** Every slot in use is below this. */
  get end(): number {
    return this.#values.length;
  }

  take(value: T): number {
    const slot = this.#free.pop() ?? this.#values.length;
    this.#values[slot] = value;
    return slot;
  }

  release(slot: number): void {
    this.#values[slot] = undefined;
    this.#free.push(slot);
  }

  has(slot: number): boolean {
    return this.#values[slot] !== undefined;
  }

  at(slot: number): T {
    return this.#values[slot] as T;
  }
}

interface Counted<T> {
  readonly key: string;
  readonly value: T;
  uses: number;
}

/** Keeps one copy of a value that many objects have in common, for as long as any of them does. */
export class SharedValues<T> {
  readonly #slots = new Slots<Counted<T>>();
  readonly #slotsByKey = new Map<string, number>();

  use(key: string, value: T): number {
    let slot = this.#slotsByKey.get(key);
    if (slot === undefined) {
      slot = this.#slots.take({ key, value, uses: 0 });
      this.#slotsByKey.set(key, slot);
    }
    this.#slots.at(slot).uses++;
    return slot;
  }

  release(slot: number): void {
    const counted = this.#slots.at(slot);
    if (--counted.uses > 0) return;
    this.#slotsByKey.delete(counted.key);
    this.#slots.release(slot);
  }

  *values(): Iterable<T> {
    for (const slot of this.#slotsByKey.values()) yield this.at(slot);
  }

  keyAt(slot: number): string {
    return this.#slots.at(slot).key;
  }

  at(slot: number): T {
    return this.#slots.at(slot).value;
  }
}
