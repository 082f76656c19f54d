import type { Runtime } from '../base/runtime.ts';
import { Confirmation } from './confirmation.ts';
import type { Source, Wanted } from './feed.ts';
import { ClusterStore } from './store/store.ts';

/** A store and the source that feeds it. Server blocks that want the same data share one, across reloads. */
export class ClusterConnection {
  readonly store: ClusterStore;
  /** Undefined if the source cannot be late. */
  readonly confirmation: Confirmation | undefined;
  readonly #source: Source;

  constructor(source: Source, wanted: Wanted, runtime: Runtime) {
    this.#source = source;
    this.store = new ClusterStore(wanted.kinds, runtime);
    const read = source.readSlices?.bind(source);
    this.confirmation = read && new Confirmation(read, this.store, runtime);
    source.start(wanted, this.store);
  }

  async close(): Promise<void> {
    this.confirmation?.close();
    this.store.close();
    await this.#source.close();
  }
}
