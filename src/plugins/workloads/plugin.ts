import { SLOW_REPLY } from '../../chain/exchange.ts';
import { FINDINGS } from '../../chain/findings.ts';
import type { Configure, Host, Reporter } from '../../chain/plugin.ts';
import { searchDomainsOf } from '../../chain/search-path.ts';
import { EVERY_POD, serversSource, shareConnection } from '../../cluster/connection.ts';
import { EVERYTHING, type Wanted } from '../../cluster/feed.ts';
import { nodeSearchDomains } from '../../cluster/names/pod-search-path.ts';
import { CLUSTER_VIEW, clusterZonesOf } from '../../cluster/view.ts';
import { OWN_NODE, WORKLOADS } from '../../cluster/workloads.ts';
import {
  expectArgs,
  onlyArg,
  readDuration,
  readInteger,
  readOptions,
  theSameOne,
} from '../../corefile/arguments.ts';
import { PodDirectory } from './directory.ts';
import { Ledger } from './ledger.ts';
import { Recorder, type Thresholds } from './recorder.ts';

const DEFAULT_FLOOD = 200;

/** Unless `pods verified` holds them all, the pods have a store of their own, so a role that lacks them holds up no name. */
async function openDirectory(host: Host, { series, accounts }: Ledger): Promise<PodDirectory> {
  const [podsOnNode = ''] = host.provided(OWN_NODE, 'server');
  const wanted: Wanted = { ...EVERYTHING, kinds: ['namespaces', 'pods'], podsOnNode };
  const [verified] = podsOnNode ? [] : host.provided(EVERY_POD, 'server');
  const { store } = verified ?? (await shareConnection(host, serversSource(host), wanted));
  const directory = new PodDirectory(store, series, host);
  accounts.add(directory.accounts);
  host.onStop(() => {
    accounts.delete(directory.accounts);
    directory.close();
  });
  return directory;
}

async function start(host: Host, thresholds: Thresholds): Promise<void> {
  const ledger = await host.share('workloads', (runtime) => new Ledger(runtime));
  const directory = await openDirectory(host, ledger);
  const { history, searches } = ledger;
  const recorder = new Recorder(directory.accounts, ledger, thresholds);
  host.onServing(() => {
    searches.surroundings = {
      clusterZones: clusterZonesOf(host),
      ofNode: searchDomainsOf(nodeSearchDomains()),
      central:
        host.provided(OWN_NODE, 'server').length > 0 ? undefined : host.provided(CLUSTER_VIEW, 'server')[0],
    };
  });

  host.provide(WORKLOADS, directory);
  host.provide(FINDINGS, {
    topic: 'history',
    find(inquiry) {
      searches.settle(host.clock.now());
      return history.find(inquiry);
    },
  });
  host.use((next) => (query, trail) => {
    const reply = next(query, trail);
    if (reply instanceof Promise && trail.isRoot && !trail.dryRun)
      searches.awaits(trail.clientAddress, query.name);
    return reply;
  });
  const report: Reporter = (_query, reply, trail) =>
    trail.isRoot ? recorder.observerFor(reply, trail) : undefined;
  host.report(report);
  host.reportUnrouted(report);
}

export const configure: Configure = (directives) => {
  const directive = theSameOne(directives);
  const thresholds: Thresholds = { slow: SLOW_REPLY, flood: DEFAULT_FLOOD };
  expectArgs(directive, 0, 0, 'workloads');
  readOptions(directive, {
    slow(line) {
      thresholds.slow = readDuration(line, onlyArg(line, 'slow DURATION'));
    },
    flood(line) {
      thresholds.flood = readInteger(line, onlyArg(line, 'flood QUERIES-A-SECOND'), 1, 10_000_000);
    },
  });
  return (host) => start(host, thresholds);
};
