import type { Reply } from '../../chain/reply.ts';

/** In milliseconds: the least that RFC 9520 §3.2 allows, so that a short outage is not made longer. */
const LIFETIME = 1000;
const CAPACITY = 4096;

/** The questions that have just timed out. Clients retry at once, which would keep a dead name always in flight. */
export class RecentTimeouts {
  readonly #failures = new Map<string, { readonly reply: Reply; readonly until: number }>();
  #lastUntil = 0;

  add(key: string, reply: Reply, now: number): void {
    if (this.#failures.size >= CAPACITY) this.clear();
    this.#lastUntil = now + LIFETIME;
    this.#failures.set(key, { reply, until: this.#lastUntil });
  }

  get isEmpty(): boolean {
    return this.#failures.size === 0;
  }

  find(key: string, now: number): Reply | undefined {
    if (now >= this.#lastUntil) this.clear();
    const failure = this.#failures.get(key);
    return failure && now < failure.until ? failure.reply : undefined;
  }

  clear(): void {
    this.#failures.clear();
  }
}
