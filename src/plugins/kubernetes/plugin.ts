import {
  LABEL_PROVIDER,
  READINESS,
  WATCHES_PODS,
  ZONE_SOURCE,
  type ZoneSource,
} from '../../chain/capabilities.ts';
import type { Configure, Host } from '../../chain/plugin.ts';
import type { Viewer } from '../../chain/trail.ts';
import { CHOSEN_SOURCE, EVERY_POD, shareConnection } from '../../cluster/connection.ts';
import { findLocalAddresses } from '../../cluster/names/local-addresses.ts';
import { PLUGIN } from '../../cluster/names/lookup-result.ts';
import { markingStale } from '../../cluster/names/stale.ts';
import type { ClusterStore } from '../../cluster/store/store.ts';
import { CLUSTER_VIEW, untrackedFor } from '../../cluster/view.ts';
import { onlyOne } from '../../corefile/arguments.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import type { LowerName } from '../../wire/name.ts';
import { Catalog } from './catalog.ts';
import { providerOf, wantedBy } from './connect.ts';
import { labelProvider } from './labels.ts';
import { KUBERNETES_OPTIONS, type KubernetesOptions, parseOptions } from './options.ts';
import { viewOf } from './view.ts';
import { ZoneServer } from './zone-server.ts';
import { recordSetsOf } from './zone-walk.ts';

export const configure: Configure = async (directives, block) => {
  const options = await parseOptions(onlyOne(directives), block);
  block.publish(KUBERNETES_OPTIONS, options);
  block.publish(WATCHES_PODS, options.pods === 'verified');
  // Without any, no pod's labels need be kept.
  const clientLabels = block.labelsUnder('kubernetes/client-label/');

  return async (host) => {
    const provider = providerOf(host, options.source);
    const { origin = 'a relay' } = provider;
    const wanted = wantedBy(options, clientLabels.length > 0);
    const connection = await shareConnection(host, provider, wanted, options.startupTimeout);
    const { store } = connection;
    const catalog = new Catalog(
      connection,
      options,
      host.clock,
      findLocalAddresses(block.settings.bindAddresses),
    );
    const server = new ZoneServer(catalog);
    const view = viewOf(catalog, origin);

    host.use((next) => markingStale(store, PLUGIN, (query, trail) => server.answer(query, trail, next)));
    host.provide(CHOSEN_SOURCE, provider);
    if (view.watchesPods && !wanted.labelSelector && !wanted.namespaceSelector)
      host.provide(EVERY_POD, connection);
    host.provide(CLUSTER_VIEW, view);
    host.provide(READINESS, { plugin: PLUGIN, isReady: () => store.synced });
    host.provide(ZONE_SOURCE, zoneSourceOf(catalog, server));
    host.provide(LABEL_PROVIDER, labelProvider(view, options, clientLabels));
    if (!store.synced) awaitSync(host, store, options, origin);
  };
};

function awaitSync(
  host: Host,
  store: ClusterStore,
  { startupTimeout, zones }: KubernetesOptions,
  origin: string,
): void {
  const describe = (): string => `${store.awaited.join(', ')} from ${origin}`;
  host.need({ met: store.whenSynced, patience: startupTimeout, describe });
  host.onServing(() => {
    if (store.synced) return;
    host.log.warning(`still waiting for ${describe()}; until then, names in ${zones.join(' ')} get SERVFAIL`);
    void store.whenSynced.then(() => host.log.info(`the cluster has been read from ${origin}`));
  });
}

function zoneSourceOf(catalog: Catalog, server: ZoneServer): ZoneSource {
  const { store, options } = catalog;
  function* recordsOf(zone: LowerName, viewer: Viewer | undefined): Iterable<ResourceRecord> {
    store.noteTransfer();
    for (const records of recordSetsOf(catalog, zone, untrackedFor(viewer))) yield* records;
  }
  return {
    apexes: () => options.zones,
    read: (zone, viewer) =>
      store.synced && options.zones.includes(zone)
        ? { soa: server.authorityOf(zone).soa(), records: recordsOf(zone, viewer) }
        : undefined,
  };
}
