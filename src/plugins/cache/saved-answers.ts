import { createHash } from 'node:crypto';
import type { Timer } from '../../base/clock.ts';
import { messageOf } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Entry, SavedState, StateFile } from '../../base/saved-state.ts';
import { forEachInSlices } from '../../platform/slices.ts';
import type { CacheItem } from './item.ts';
import type { CacheOptions } from './options.ts';
import { fromSavedForm, maySave, type SavedAnswer, toSavedForm } from './saved-form.ts';
import type { CacheStore, StoreListener } from './store.ts';

/** Of keys and replies, before compression: about 20,000 answers. */
export const MAX_SAVED_BYTES: number = 3 << 20;
/** What the stored form adds to each. */
const ENTRY_OVERHEAD = 32;
/** For each group. A flood of new names must not make saving costly. */
export const SAVES_PER_SECOND = 1000;
/** In milliseconds. A node learns of some of its blocks only after it has started. */
const CLAIM_TIME = 60_000;

const sizeOf = ({ key, packed }: CacheItem): number => ENTRY_OVERHEAD + key.length + packed.length;

/** Saved entries, oldest first, each with its block's prefix. */
class Group {
  readonly entries = new Map<CacheItem, string>();
  bytes = 0;
  #second = 0;
  #saves = 0;

  admits(now: number): boolean {
    const second = Math.floor(now / 1000);
    if (second !== this.#second) this.#saves = 0;
    this.#second = second;
    return this.#saves++ < SAVES_PER_SECOND;
  }

  add(entry: CacheItem, prefix: string): void {
    this.entries.set(entry, prefix);
    this.bytes += sizeOf(entry);
  }

  delete(entry: CacheItem): boolean {
    const had = this.entries.delete(entry);
    if (had) this.bytes -= sizeOf(entry);
    return had;
  }
}

/**
 * Mirrors the caches of all blocks in one file, so that one bound holds however many there are. Entries that were
 * asked for once and those asked for again make room within the larger group, so a flood spares names in use.
 */
export class SavedAnswers {
  /** The blocks that take queries. There are none while the server starts or ends. */
  readonly serving = new Set<object>();
  readonly #file: StateFile<SavedAnswer>;
  readonly #runtime: Runtime;
  readonly #askedOnce = new Group();
  readonly #askedAgain = new Group();
  /** What the file held, by prefix, until a block claims it. */
  readonly #unclaimed = new Map<string, Entry<SavedAnswer>[]>();
  readonly #claimTimer: Timer;

  static async open(state: SavedState, runtime: Runtime): Promise<SavedAnswers> {
    const answers = new SavedAnswers(state.open('answers', ''), runtime);
    await answers.#read();
    answers.#rewrite();
    return answers;
  }

  private constructor(file: StateFile<SavedAnswer>, runtime: Runtime) {
    this.#file = file;
    this.#runtime = runtime;
    this.#claimTimer = runtime.clock.after(CLAIM_TIME, () => {
      if (this.#unclaimed.size > 0) this.#rewrite();
      this.#unclaimed.clear();
    });
  }

  /** Fills a new store with what was saved under the same identity, and from then on saves its changes. */
  async attach(identity: string, store: CacheStore, options: CacheOptions): Promise<void> {
    const { clock } = this.#runtime;
    const prefix = `${createHash('sha256').update(identity).digest('hex').slice(0, 16)} `;
    const saved = this.#unclaimed.get(prefix);
    store.listener = this.#listenerFor(prefix);
    if (!saved) return;
    await this.#load(saved, ([key, answer]) => {
      const entry = fromSavedForm(key.slice(prefix.length), answer, options, clock);
      if (!entry.isUsable(clock.now())) return;
      store.add(entry);
      this.#askedOnce.add(entry, prefix);
      this.#makeRoom();
    });
    this.#unclaimed.delete(prefix);
    this.#rewrite();
  }

  async close(): Promise<void> {
    this.#claimTimer.cancel();
    await this.#file.save();
    await this.#file.close();
  }

  async #read(): Promise<void> {
    const saved = await this.#file.read('any pod');
    if (!saved) return;
    // Another pod may have seen other upstreams behind the same words, or have missed a flush.
    const latest = saved.isOwn ? Number.POSITIVE_INFINITY : this.#runtime.clock.wallTime();
    await this.#load(saved.entries(), ([key, answer]) => {
      const prefix = key.slice(0, key.indexOf(' ') + 1);
      const entries = this.#unclaimed.get(prefix) ?? [];
      entries.push([key, { ...answer, expiresAt: Math.min(answer.expiresAt, latest) }]);
      this.#unclaimed.set(prefix, entries);
    });
  }

  async #load(
    entries: Iterable<Entry<SavedAnswer>>,
    take: (entry: Entry<SavedAnswer>) => void,
  ): Promise<void> {
    try {
      await forEachInSlices(entries, take);
    } catch (error) {
      this.#runtime.log.warning(`state: starting without some saved answers: ${messageOf(error)}`);
    }
  }

  #listenerFor(prefix: string): StoreListener {
    const once = this.#askedOnce;
    const again = this.#askedAgain;
    return {
      wanted: (entry, isRepeat) => {
        const { clock } = this.#runtime;
        const group = isRepeat ? again : once;
        if (again.entries.has(entry)) return;
        if (!once.delete(entry)) {
          if (!group.admits(clock.now()) || !maySave(entry)) return;
          this.#file.set(prefix + entry.key, toSavedForm(entry, clock));
        }
        group.add(entry, prefix);
        this.#makeRoom();
      },
      removed: (entry) => this.#forget(entry, prefix),
      flushed: () => this.#file.save(),
      closed: () => {
        // At the server's end, what was saved is for the next start.
        if (this.serving.size === 0) return;
        for (const [entry, own] of [...once.entries, ...again.entries])
          if (own === prefix) this.#forget(entry, prefix);
      },
    };
  }

  #forget(entry: CacheItem, prefix: string): void {
    if (this.#askedOnce.delete(entry) || this.#askedAgain.delete(entry))
      this.#file.set(prefix + entry.key, null);
  }

  #makeRoom(): void {
    const once = this.#askedOnce;
    const again = this.#askedAgain;
    while (once.bytes + again.bytes > MAX_SAVED_BYTES) {
      const [oldest] = (once.bytes > again.bytes ? once : again).entries;
      this.#forget(...(oldest as [CacheItem, string]));
    }
  }

  #rewrite(): void {
    this.#file.replace({ entries: () => this.#entries(), note: () => null });
  }

  /** What changes while this is read reaches the file afterwards, through `set`. */
  *#entries(): Generator<Entry<SavedAnswer>> {
    const held = [...this.#askedOnce.entries, ...this.#askedAgain.entries];
    const unclaimed = new Map(this.#unclaimed);
    for (const entries of unclaimed.values()) yield* entries;
    for (const [entry, prefix] of held) {
      if (entry.packed && !unclaimed.has(prefix))
        yield [prefix + entry.key, toSavedForm(entry, this.#runtime.clock)];
    }
  }
}
