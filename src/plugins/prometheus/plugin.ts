import type { Cell, Family } from '../../base/metrics.ts';
import type { Block, Closable, Configure, Host, HttpReply } from '../../chain/plugin.ts';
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
    const queries = new QueryMetrics(host.metrics);
    host.report((query, reply, trail) => queries.observer(trail.route, query, reply));
    host.reportUnrouted((query, reply, trail) => queries.observer(trail.route, query, reply));
    await host.share('process metrics', ({ metrics }) => reportProcess(metrics));
    if (wantsRuntime) await host.share('runtime metrics', ({ metrics }) => reportRuntime(metrics));
    await reportDirectives(block, host);
    const page = (): HttpReply => ({
      status: 200,
      body: expose(host.metrics),
      contentType: EXPOSITION_TYPE,
    });
    if (tls !== 'withheld') await host.serveHttp(address, '/metrics', page, tls);
  };
};

/** Each series is shared, so it stays for as long as any configuration has that directive there. */
async function reportDirectives(block: Block, host: Host): Promise<void> {
  const enabled = host.metrics.gauge({
    name: 'coredns_plugin_enabled',
    help: 'Whether a directive is in use for a server and zone.',
    labels: ['server', 'zone', 'view', 'name'],
  });
  for (const name of block.directives) {
    for (const { server, zone, view } of host.routes) {
      const labels = [server, zone, view, name];
      await host.share(`enabled ${labels.join(' ')}`, () => raise(enabled, labels));
    }
  }
}

function raise(family: Family<Cell>, labels: readonly string[]): Closable {
  family.with(...labels).value = 1;
  return { close: () => family.remove(...labels) };
}
