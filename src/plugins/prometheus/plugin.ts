import type { Metrics } from '../../base/metrics.ts';
import type { Closable, Configure, Host, HttpReply, Reporter } from '../../chain/plugin.ts';
import { expectArgs, onlyOne, readListenAddress, readOptions, switchOn } from '../../corefile/arguments.ts';
import { EXPOSITION_TYPE, expose } from './exposition.ts';
import { reportProcess, reportRuntime } from './process-metrics.ts';
import { QueryMetrics } from './query-metrics.ts';
import { readWebConfig } from './web-config.ts';

export const configure: Configure = (directives, block) => {
  const directive = onlyOne(directives);
  const [addressText = 'localhost:9153'] = expectArgs(directive, 0, 1, 'prometheus [ADDRESS]');
  const address = readListenAddress(directive, addressText);
  let wantsRuntime = false;
  let tls: ReturnType<typeof readWebConfig>;
  readOptions(directive, {
    runtime_metrics: (line) => {
      wantsRuntime = switchOn(line);
    },
    tls: (line) => {
      tls = readWebConfig(line, block);
    },
  });

  return async (host) => {
    const { report, enabled } = await host.share('query metrics', ({ metrics }) => openMetrics(metrics));
    const own = { names: block.directives, routes: host.routes };
    host.report(report);
    host.reportUnrouted(report);
    host.onServing(() => void enabled.add(own));
    host.onStop(() => void enabled.delete(own));
    await host.share('process metrics', ({ metrics }) => reportProcess(metrics));
    if (wantsRuntime) await host.share('runtime metrics', ({ metrics }) => reportRuntime(metrics));
    const page = (): HttpReply => ({
      status: 200,
      body: expose(host.metrics),
      contentType: EXPOSITION_TYPE,
    });
    if (tls !== 'withheld') await host.serveHttp(address, '/metrics', page, tls);
  };
};

interface SharedMetrics extends Closable {
  readonly report: Reporter;
  /** The blocks that serve. */
  readonly enabled: Set<{ readonly names: readonly string[]; readonly routes: Host['routes'] }>;
}

/** One for all blocks, of which there may be thousands. */
function openMetrics(metrics: Metrics): SharedMetrics {
  const queries = new QueryMetrics(metrics);
  const enabled: SharedMetrics['enabled'] = new Set();
  const family = metrics.gauge({
    name: 'coredns_plugin_enabled',
    help: 'Whether a directive is in use for a server and zone.',
    labels: ['server', 'zone', 'view', 'name'],
  });
  const stop = metrics.beforeCollect(() => {
    family.clear();
    for (const { names, routes } of enabled) {
      for (const name of names)
        for (const { server, zone, view } of routes) family.with(server, zone, view, name).value = 1;
    }
  });
  return {
    report: (query, reply, trail) => queries.observer(trail.route, query, reply),
    enabled,
    close(): void {
      stop();
      family.clear();
    },
  };
}
