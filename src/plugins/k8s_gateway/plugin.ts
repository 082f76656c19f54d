import { waitAtMost } from '../../base/clock.ts';
import { messageOf } from '../../base/errors.ts';
import type { Configure, Host } from '../../chain/plugin.ts';
import { loadKind } from '../../cluster/kinds.ts';
import { markingStale } from '../../cluster/names/stale.ts';
import type { ClusterStore } from '../../cluster/store/store.ts';
import { CLUSTER_VIEW } from '../../cluster/view.ts';
import { allAsOne } from '../../corefile/arguments.ts';
import { describeProblem } from '../../corefile/directive.ts';
import { ConfigurationError } from '../../corefile/problems.ts';
import { closestZone } from '../../wire/name.ts';
import { Aliases } from './aliases.ts';
import { GatewayZones } from './gateway-zones.ts';
import { GATEWAY_OPTIONS, kindsOf, PLUGIN, readGatewayOptions } from './options.ts';
import { Ownership } from './ownership.ts';
import { Resources } from './resources.ts';

/** In milliseconds. A kind that cannot be read must hold up neither the start nor a reload for longer. */
const PATIENCE = 5000;

const waitedFor = new WeakSet<ClusterStore>();

function awaitFirstRead(host: Host, all: readonly ClusterStore[]): void {
  const stores = [...new Set(all)].filter((store) => !store.synced && !waitedFor.has(store));
  if (stores.length === 0) return;
  for (const store of stores) waitedFor.add(store);
  const describe = (): string => stores.flatMap(({ awaited }) => awaited).join(', ');
  const settled = stores.map(({ whenSynced, whenForbidden }) => Promise.race([whenSynced, whenForbidden]));
  const met = waitAtMost(host.clock, PATIENCE, Promise.all(settled));
  host.need({ met, patience: PATIENCE, describe });
  host.onServing(() => {
    if (describe())
      host.log.warning(`still waiting for ${describe()}; until then, their hosts are not served`);
  });
}

export const configure: Configure = async (directives, block) => {
  // As in the original, the options of several add up, and the last one's zones count even if it names none.
  const line = { ...allAsOne(directives), args: directives.at(-1)?.args ?? [] };
  const options = await readGatewayOptions(line, block);
  block.publish(GATEWAY_OPTIONS, options);
  await Promise.all(kindsOf(options).map(loadKind));
  return (host) =>
    host.onStarted(async () => {
      const resources = await Resources.open(host, options).catch((error) => {
        throw new ConfigurationError([describeProblem(line, 'cannot start', messageOf(error))]);
      });
      const reserved = host.provided(CLUSTER_VIEW, 'server').flatMap(({ zones }) => zones);
      for (const zone of options.zones.filter((own) => closestZone(own, reserved)))
        host.log.warning(`${zone} belongs to "kubernetes", so no object can claim a name in it`);
      const ownership = new Ownership(resources, options);
      const zones = new GatewayZones(ownership, new Aliases(host.clock), options, reserved);
      host.use((next) => markingStale(resources, PLUGIN, (query, trail) => zones.answer(query, trail, next)));
      awaitFirstRead(host, resources.stores);
    });
};
