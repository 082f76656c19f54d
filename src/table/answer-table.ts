import type { Versions } from '../base/versions.ts';
import type { Observer } from '../chain/exchange.ts';
import type { SerialSource } from '../chain/trail.ts';
import { HEADER_SIZE } from '../wire/constants.ts';
import { EXPIRES_AT, Half, IMAGE_HEADER_SIZE, ImageMemory, Word } from './image.ts';
import { sameOctets } from './octets.ts';
import type { Request } from './request.ts';

/** What an image cannot hold, because it lives on the heap. Many entries share one. */
export interface Companions {
  readonly observers: readonly Observer[];
  readonly serialSource: SerialSource | undefined;
  /** Known to serve several entries, so dropping one of them frees nothing. */
  readonly shared?: boolean;
}

export const NOT_FOUND = -1;

const DEFAULT_CAPACITY = 8 << 20;
/** About the size of the smallest image, so the index is seldom what runs out first. */
const BYTES_PER_SLOT = 128;
/** A key may take any slot of its bucket and no other, so colliding names cannot slow a lookup. */
const BUCKET_SLOTS = 8;
/** No image starts here, so it marks a free slot. */
const FREE = 0;
const FIRST_IMAGE = 8;
const MAX_COMMON = 32;
/** An entry with observers of its own, as `log` makes them, leaves this much of the ring unused for the heap that they take. */
const COMPANIONS_CHARGE = 512;
/** Slots looked over for each store, so that outdated entries never take more than an eighth of them. */
const SWEPT_SLOTS = 8;

/**
 * A memo of the chain, with no policy of its own: an entry holds for exactly as long as its trail
 * said. Images lie in a ring outside the heap, and the oldest is overwritten when it is full; one that
 * is still wanted is simply worked out again.
 */
export class AnswerTable {
  readonly memory: ImageMemory;
  readonly #counters: Int32Array;
  /** For each slot, the key's hash and the image's offset. */
  readonly #index: Int32Array;
  readonly #companions: (Companions | undefined)[];
  /** The companions that most entries have. A hit finds them here without a miss in the processor's cache. */
  readonly #common: Companions[] = [];
  readonly #bucketMask: number;
  #head = FIRST_IMAGE;
  /** Images of the ring's previous lap lie from `#tail` to `#lapEnd`. */
  #tail = FIRST_IMAGE;
  #lapEnd = FIRST_IMAGE;
  #victim = 0;
  #swept = 0;

  /** `capacity` is in bytes, a power of two, and at most the default, so that a slot's number fits in 16 bits. */
  constructor(versions: Versions, capacity: number = DEFAULT_CAPACITY) {
    const slots = capacity / BYTES_PER_SLOT;
    this.memory = new ImageMemory(capacity);
    this.#counters = versions.counters;
    this.#index = new Int32Array(2 * slots);
    this.#companions = new Array(slots).fill(undefined);
    this.#bucketMask = slots - BUCKET_SLOTS;
  }

  /** The slot of a live entry for the request, or `NOT_FOUND`. */
  find(scope: number, request: Request, now: number): number {
    const slot = this.#slotOf(scope, request, hashOf(scope, request));
    return slot !== NOT_FOUND && this.#isLive(this.imageAt(slot), now) ? slot : NOT_FOUND;
  }

  imageAt(slot: number): number {
    return this.#index[2 * slot + 1] as number;
  }

  /** Of the entry in a slot that `find` gave. */
  wordAt(slot: number, word: number): number {
    return this.memory.words[(this.imageAt(slot) >>> 2) + word] as number;
  }

  companionsAt(slot: number): Companions {
    const image = this.imageAt(slot);
    const common =
      image === FREE ? 0 : (this.memory.halves[(image >>> 1) + Half.COMMON_COMPANIONS] as number);
    return (common > 0 ? this.#common[common - 1] : this.#companions[slot]) as Companions;
  }

  /** Copies the image at the start of `source`. */
  store(
    scope: number,
    request: Request,
    source: ImageMemory,
    companions: Companions,
    link = 0,
    clientClass = 0,
  ): void {
    const { bytes, halves, words } = this.memory;
    const size = source.words[Word.SIZE] as number;
    if (size > bytes.length / 8) return;
    this.#sweep();
    const charged = companions.shared === false ? size + COMPANIONS_CHARGE : size;
    const image = this.#allocate(charged);
    const hash = hashOf(scope, request);
    const known = this.#slotOf(scope, request, hash);
    const slot = known === NOT_FOUND ? this.#slotToTake(hash) : known;
    const word = image >>> 2;
    for (let index = 0; index < size >>> 2; index++) words[word + index] = source.words[index] as number;
    words[word + Word.SIZE] = charged;
    halves[(image >>> 1) + Half.SLOT] = slot;
    halves[(image >>> 1) + Half.COMMON_COMPANIONS] = this.#commonNumber(companions);
    words[word + Word.SCOPE] = scope;
    words[word + Word.LINK] = link;
    words[word + Word.CLASS] = clientClass;
    halves[(image >>> 1) + Half.KEY_BITS] = request.bits;
    this.#index[2 * slot] = hash;
    this.#index[2 * slot + 1] = image;
    this.#companions[slot] = companions;
  }

  /** Also lets go of the observers, and with them of the configuration that made them. */
  clear(): void {
    this.#index.fill(FREE);
    this.#companions.fill(undefined);
    this.#common.length = 0;
    this.#head = this.#tail = this.#lapEnd = FIRST_IMAGE;
  }

  /** One more than their index in `#common`, or zero. */
  #commonNumber(companions: Companions): number {
    if (!companions.shared) return 0;
    const common = this.#common;
    return common.indexOf(companions) + 1 || (common.length < MAX_COMMON ? common.push(companions) : 0);
  }

  #slotOf(scope: number, request: Request, hash: number): number {
    const index = this.#index;
    const first = hash & this.#bucketMask;
    for (let slot = first; slot < first + BUCKET_SLOTS; slot++) {
      if (index[2 * slot] === hash && this.#holds(index[2 * slot + 1] as number, scope, request)) return slot;
    }
    return NOT_FOUND;
  }

  #holds(image: number, scope: number, { key, questionSize, bits }: Request): boolean {
    const { view, halves, words } = this.memory;
    if (image === FREE || words[(image >>> 2) + Word.SCOPE] !== scope) return false;
    if (halves[(image >>> 1) + Half.KEY_BITS] !== bits) return false;
    const question = image + (words[(image >>> 2) + Word.MESSAGE] as number) + HEADER_SIZE;
    return sameOctets(key, view, question, questionSize);
  }

  #isLive(image: number, now: number): boolean {
    const { halves, words, doubles } = this.memory;
    if (now >= (doubles[(image >>> 3) + EXPIRES_AT] as number)) return false;
    let word = (image + IMAGE_HEADER_SIZE) >>> 2;
    for (let left = halves[(image >>> 1) + Half.VERSION_COUNT] as number; left > 0; left--, word += 2) {
      if (this.#counters[words[word] as number] !== words[word + 1]) return false;
    }
    return true;
  }

  /** An outdated entry would otherwise hold its observers, and all that they refer to, until the ring comes round. */
  #sweep(): void {
    const first = this.#swept;
    this.#swept = (first + SWEPT_SLOTS) % this.#companions.length;
    for (let slot = first; slot < first + SWEPT_SLOTS; slot++) {
      const companions = this.#companions[slot];
      if (!companions || companions.shared) continue;
      if (!this.#isLive(this.imageAt(slot), Number.NEGATIVE_INFINITY)) this.#free(slot);
    }
  }

  #free(slot: number): void {
    this.#index[2 * slot + 1] = FREE;
    this.#companions[slot] = undefined;
  }

  #slotToTake(hash: number): number {
    const first = hash & this.#bucketMask;
    for (let slot = first; slot < first + BUCKET_SLOTS; slot++) if (this.imageAt(slot) === FREE) return slot;
    this.#victim = (this.#victim + 1) % BUCKET_SLOTS;
    return first + this.#victim;
  }

  #allocate(size: number): number {
    if (this.#head + size > this.memory.bytes.length) {
      this.#evictUpTo(this.#lapEnd);
      this.#lapEnd = this.#head;
      this.#head = this.#tail = FIRST_IMAGE;
    }
    const image = this.#head;
    this.#head += size;
    this.#evictUpTo(Math.min(this.#head, this.#lapEnd));
    return image;
  }

  #evictUpTo(end: number): void {
    const { halves, words } = this.memory;
    for (; this.#tail < end; this.#tail += words[(this.#tail >>> 2) + Word.SIZE] as number) {
      const slot = halves[(this.#tail >>> 1) + Half.SLOT] as number;
      if (this.imageAt(slot) === this.#tail) this.#free(slot);
    }
  }
}

function hashOf(scope: number, request: Request): number {
  const mixed = Math.imul(request.hash ^ (request.bits << 20) ^ (scope << 9), 0x9e3779b1);
  const again = Math.imul(mixed ^ (mixed >>> 15), 0x85ebca6b);
  return again ^ (again >>> 13);
}
