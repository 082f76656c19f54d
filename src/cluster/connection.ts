import type { Runtime } from '../base/runtime.ts';
import type { Capability, Host } from '../chain/plugin.ts';
import type { ApiSettings } from './api/settings.ts';
import { Confirmation } from './confirmation.ts';
import type { Source, Wanted } from './feed.ts';
import { CLUSTER_SOURCE, CUT_OFF, EVERYTHING, type SourceProvider } from './feed.ts';
import { type Kind, loadKind, type ObjectsByKind, type OptionalKind } from './kinds.ts';
import type { ObjectName } from './objects.ts';
import { DEFAULT_PATIENCE } from './outage.ts';
import { SavedObjects, type SavingSettings } from './saved-objects.ts';
import { SYNC_KEY } from './store/collection.ts';
import { ClusterStore } from './store/store.ts';
import type { DependencyTracker } from './view.ts';

/** A store and the source that feeds it. Server blocks that want the same data share one, across reloads. */
export class ClusterConnection {
  readonly store: ClusterStore;
  /** Undefined if the source cannot be late. */
  readonly confirmation: Confirmation | undefined;
  readonly #source: Source;

  readonly #saved: SavedObjects | undefined;

  constructor(source: Source, wanted: Wanted, runtime: Runtime, saving?: SavingSettings) {
    this.#source = source;
    this.store = new ClusterStore(wanted.kinds, runtime);
    const read = source.readSlices?.bind(source);
    this.confirmation = read && new Confirmation(read, this.store, runtime);
    this.#saved = saving && runtime.state && new SavedObjects(this.store, runtime.state, saving, runtime);
  }

  async start(wanted: Wanted): Promise<this> {
    await this.#saved?.restore(wanted.kinds);
    this.#source.start(wanted, this.#saved ?? this.store);
    return this;
  }

  async close(): Promise<void> {
    this.confirmation?.close();
    this.store.close();
    await this.#source.close();
    await this.#saved?.close();
  }
}

/** Provided by `kubernetes`: the source that its options chose. */
export const CHOSEN_SOURCE: Capability<SourceProvider> = { name: 'chosen cluster source' };

/** Provided by a `kubernetes` whose store has every pod and namespace. */
export const EVERY_POD: Capability<ClusterConnection> = { name: 'every pod' };

/** `server` tells apart the servers that equal settings can lead to. */
export function apiProvider(api: ApiSettings, server?: string): SourceProvider {
  return {
    key: JSON.stringify([api, server]),
    origin: 'the API server',
    open: async (runtime) => (await import('./api/source.ts')).openApiSource(api, runtime),
  };
}

/** The stores of this configuration that hold every object of their kinds. */
const WHOLE_STORES: Capability<{ key: string; store: ClusterStore }> = { name: 'whole stores' };

/** Joins the store that already holds what is wanted, or opens one. After `patience`, saved objects answer. */
export async function shareConnection(
  host: Host,
  provider: SourceProvider,
  wanted: Wanted,
  patience: number = DEFAULT_PATIENCE,
): Promise<ClusterConnection> {
  const connection = await host.share(`cluster ${provider.key} ${JSON.stringify(wanted)}`, async (shared) => {
    const runtime = { ...shared, log: shared.log.forPlugin('kubernetes') };
    const source = await provider.open(runtime, patience);
    const { kinds, labelSelector, namespaceSelector, podsOnNode, podLabels } = wanted;
    const saving: SavingSettings = {
      key: [provider.key, kinds, labelSelector, namespaceSelector, podsOnNode, podLabels].join('\n'),
      origin: source.cluster ?? '',
      patience: () => (source.isAway ? 0 : patience || DEFAULT_PATIENCE),
      whenCutOff: host.provided(CUT_OFF, 'server')[0],
    };
    return new ClusterConnection(source, wanted, runtime, source.cluster ? saving : undefined).start(wanted);
  });
  if (!wanted.labelSelector) host.provide(WHOLE_STORES, { key: provider.key, store: connection.store });
  return connection;
}

/** A store with every object of the kind: one that a directive has opened, or else one for this kind alone. */
export async function storeWith(
  host: Host,
  provider: SourceProvider,
  kind: Exclude<Kind, 'pods' | 'namespaces'>,
): Promise<ClusterStore> {
  const open = host
    .provided(WHOLE_STORES, 'server')
    .find(({ key, store }) => key === provider.key && store.kinds.includes(kind));
  return (open ?? (await shareConnection(host, provider, { ...EVERYTHING, kinds: [kind] }))).store;
}

/** The source of this block's `kubernetes`. Without one, that of another block, and of several the server's own cluster. */
export function serversSource(host: Host): SourceProvider {
  const [own = apiProvider({})] = host.provided(CLUSTER_SOURCE, 'server');
  const others = host.provided(CHOSEN_SOURCE, 'server');
  return host.provided(CHOSEN_SOURCE)[0] ?? others.find(({ key }) => key === own.key) ?? others[0] ?? own;
}

/** Reads one kind. A reply made from a read dies with the next change to what was read. */
export interface Lister<T> {
  readonly store: ClusterStore;
  /** False while the kind is missing, and the rest is incomplete until it is true. */
  isSynced(reader: DependencyTracker): boolean;
  get(name: ObjectName, reader: DependencyTracker): T | undefined;
  list(reader: DependencyTracker): Iterable<T>;
  /** Differs after any change, so that an index made from `list` can be kept until then. */
  revision(reader: DependencyTracker): number;
}

/**
 * Follows a kind from the source of a `kubernetes` later in this chain or in an earlier block, or else from the relay
 * or as the pod's service account. All who ask share one watch. It has its own store, so its absence holds up no other.
 */
export async function watchKind<K extends OptionalKind>(
  host: Host,
  kind: K,
  provider: SourceProvider = serversSource(host),
): Promise<Lister<ObjectsByKind[K]>> {
  await loadKind(kind);
  const store = await storeWith(host, provider, kind);
  const table = store.tableOf(kind);
  function read<T>(reader: DependencyTracker, key: string, value: T): T {
    if (store.synced) reader.dependOn(key);
    if (!store.synced || store.isStale) reader.dependOn(SYNC_KEY);
    return value;
  }
  return {
    store,
    isSynced: (reader) => store.synced || read(reader, SYNC_KEY, false),
    get: (name, reader) => read(reader, table.keyOf(name), table.get(table.keyOf(name))),
    list: (reader) => read(reader, table.key, table.values()),
    revision: (reader) => read(reader, table.key, table.revision),
  };
}
