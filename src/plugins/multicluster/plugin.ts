import type { Configure, Host } from '../../chain/plugin.ts';
import { CHOSEN_SOURCE } from '../../cluster/connection.ts';
import { CLUSTER_SOURCE } from '../../cluster/feed.ts';
import { CLUSTERSET_ZONES } from '../../cluster/view.ts';
import { firstOne, readOptions, readZones } from '../../corefile/arguments.ts';

/** A `kubernetes` of its own for these zones, so that the other's options and its store stay as they are. */
export const configure: Configure = async (directives, block) => {
  const line = firstOne(directives);
  const passOn = (): void => {};
  readOptions(line, { kubeconfig: passOn, noendpoints: passOn, fallthrough: passOn });
  const zones = readZones(line, line.args, block.zones);
  const imports = { ...line, name: 'multicluster', args: zones, options: [] };
  const kubernetes = await block.load('kubernetes');
  // What it would tell other directives is true only of the real `kubernetes`.
  const start = await kubernetes([{ ...line, args: zones, options: [...line.options, imports] }], {
    ...block,
    publish: passOn,
    labelsUnder: () => [],
  });
  const isOwnCluster = !line.options.some(({ name }) => name === 'kubeconfig');
  return (host) => {
    host.provide(CLUSTERSET_ZONES, zones);
    const chosen = isOwnCluster ? host.provided(CHOSEN_SOURCE) : [];
    const provided: Host['provided'] = (capability, scope) =>
      capability === CLUSTER_SOURCE && chosen.length > 0
        ? (chosen as never)
        : host.provided(capability, scope);
    return start?.({ ...host, provided, provide: passOn });
  };
};
