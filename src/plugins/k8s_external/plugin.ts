import { ZONE_SOURCE } from '../../chain/capabilities.ts';
import type { Configure } from '../../chain/plugin.ts';
import { markingStale } from '../../cluster/names/stale.ts';
import { CLUSTER_VIEW, type ClusterView } from '../../cluster/view.ts';
import { allAsOne } from '../../corefile/arguments.ts';
import { ExternalZones } from './external-zones.ts';
import { readExternalOptions } from './options.ts';

export const configure: Configure = (directives, block) => {
  // As in CoreDNS, the options of several add up, and the last one's zones count even if it names none.
  const merged = { ...allAsOne(directives), args: directives.at(-1)?.args ?? [] };
  const options = readExternalOptions(merged, block);
  return (host) => {
    const view = host.provided(CLUSTER_VIEW)[0] as ClusterView;
    const zones = new ExternalZones(view, options);
    host.use((next) =>
      markingStale(view, 'k8s_external', (query, trail) => zones.answer(query, trail, next)),
    );
    host.provide(ZONE_SOURCE, zones);
  };
};
