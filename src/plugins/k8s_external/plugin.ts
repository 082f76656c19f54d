import { ZONE_SOURCE } from '../../chain/capabilities.ts';
import type { Configure } from '../../chain/plugin.ts';
import { CLUSTER_VIEW, type ClusterView } from '../../cluster/view.ts';
import { readEach } from '../../corefile/arguments.ts';
import { ExternalZones } from './external-zones.ts';
import { readExternalOptions } from './options.ts';

export const configure: Configure = (directives, block) => {
  const uses = readEach(directives, (directive) => readExternalOptions(directive, block));
  return (host) => {
    const view = host.provided(CLUSTER_VIEW)[0] as ClusterView;
    for (const options of uses) {
      const zones = new ExternalZones(view, options);
      host.use((next) => (query, trail) => zones.answer(query, trail, next));
      host.provide(ZONE_SOURCE, zones);
    }
  };
};
