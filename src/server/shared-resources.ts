import type { Closable } from '../chain/plugin.ts';

interface SharedResource {
  readonly resource: Promise<Closable>;
  users: number;
}

/** Things that outlive a configuration, such as the cluster store. Each closes when its last user lets go. */
export class SharedResources {
  readonly #entries = new Map<string, SharedResource>();

  /** Every call needs its `release`, even if opening fails. */
  acquire<T extends Closable>(key: string, open: () => T | Promise<T>): Promise<T> {
    const entry = this.#entries.get(key) ?? { resource: (async () => open())(), users: 0 };
    this.#entries.set(key, entry);
    entry.users++;
    return entry.resource as Promise<T>;
  }

  async release(key: string): Promise<void> {
    const entry = this.#entries.get(key);
    if (!entry || --entry.users > 0) return;
    this.#entries.delete(key);
    const resource = await entry.resource.catch(() => undefined);
    await resource?.close();
  }
}
