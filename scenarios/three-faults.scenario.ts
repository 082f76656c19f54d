import { setTimeout as sleep } from 'node:timers/promises';
import { Rcode } from '../src/wire/constants.ts';
import { chartNodeTemplate } from '../test/lab/chart.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { startUpstreamIn } from '../test/lab/dns-pod.ts';
import { Fleet, type FleetNode, RESOLVER_ADDRESS } from '../test/lab/fleet.ts';
import { namespaceObject, service } from '../test/lab/objects.ts';
import { CONTROL_PLANE, NAMESPACES } from '../test/lab/programs.ts';
import { RELAY_ADDRESS, SECOND_RELAY_ADDRESS } from '../test/lab/relay.ts';
import { startReplicas } from '../test/lab/replicated-fleet.ts';
import { NODE_CACHE_TEMPLATE } from '../test/lab/stock-manifests.ts';
import { range } from '../test/lab/waiting.ts';
import { answering, denying } from '../test/support/mock-upstream.ts';
import { podOf } from '../test/support/tenants.ts';
import type { Scenario } from './scenario.ts';

const FAULT_TIME = 20_000;
const LATER = 5 * 60_000;
const SLOW_PORT = 5353;
const FLOODERS = 32;
/** Each node runs one faulty pod, and one of a healthy workload. */
const FAULTY = [
  ['Deployment', 'shop', 'checkout'],
  ['StatefulSet', 'billing', 'ledger'],
  ['CronJob', 'batch', 'crawler'],
] as const;

const COREFILE = `. {
  bind {$BIND}
  workloads
  kubernetes cluster.local in-addr.arpa ip6.arpa {
    kubeconfig {$KUBECONFIG}
    fallthrough in-addr.arpa ip6.arpa
  }
  cache 30
  forward . /etc/resolv.conf
}
partner.test {
  bind {$BIND}
  forward . ${RESOLVER_ADDRESS}:${SLOW_PORT}
}`;

/** As glibc does with ndots:5. */
async function search(node: FleetNode, from: string, namespace: string, stem: string): Promise<void> {
  for (const domain of [`${namespace}.svc.cluster.local`, 'svc.cluster.local', 'cluster.local', '']) {
    const replies = await Promise.all(
      ['A', 'AAAA'].map((type) => node.ask(`${stem}.${domain}`, type, { from })),
    );
    if (replies.some(({ rcode }) => rcode !== Rcode.NXDOMAIN)) return;
  }
}

export default {
  title: 'a typo, a slow upstream and a flood on three nodes: five minutes later, one command names each',
  needs: [...CONTROL_PLANE, ...NAMESPACES, 'helm'],
  onlyWhenNamed: true,
  async run(report): Promise<void> {
    const cluster = await ControlPlane.start();
    const placed = (index: number): { spec: { nodeName: string } } => ({
      spec: { nodeName: `worker-${index}` },
    });
    for (const [, namespace] of FAULTY) await cluster.api.create(namespaceObject(namespace));
    await cluster.api.createAll(
      service('billing', 'payments'),
      ...FAULTY.map(([kind, namespace, name], index) =>
        podOf(kind, namespace, name, `127.0.1.${index + 1}`, placed(index)),
      ),
      ...range(4).map((index) =>
        podOf('DaemonSet', 'shop', 'healthy', `127.0.2.${index + 1}`, placed(index)),
      ),
    );
    const fleet = await Fleet.create(cluster);
    await startUpstreamIn(fleet.hub, RESOLVER_ADDRESS, (query) =>
      query.name === 'www.example.net.' ? answering()(query) : denying(),
    );
    await startUpstreamIn(
      fleet.hub,
      RESOLVER_ADDRESS,
      (query) => ({ ...answering()(query), delay: 700 }),
      SLOW_PORT,
    );
    fleet.write({ Corefile: COREFILE });
    const { run } = await startReplicas(cluster, fleet);
    const chart = await chartNodeTemplate();
    const nodes: FleetNode[] = [];
    for (const [index, template] of [chart, chart, NODE_CACHE_TEMPLATE, chart].entries()) {
      const relayAddress = index % 2 ? SECOND_RELAY_ADDRESS : RELAY_ADDRESS;
      const node = await fleet.startNode(template, { name: `worker-${index}`, relayAddress });
      await node.process.waitFor('its pods', () => node.metric('truename_cluster_objects', { kind: 'pods' }));
      nodes.push(node);
    }
    const [typing, waiting, flooding, frozen] = nodes as [FleetNode, FleetNode, FleetNode, FleetNode];

    const end = performance.now() + FAULT_TIME;
    let serial = 0;
    async function repeat(pause: number, action: () => Promise<unknown>): Promise<void> {
      for (; performance.now() < end; await sleep(pause)) await action();
    }
    await Promise.all([
      repeat(1000, () => search(typing, '127.0.1.1', 'shop', 'paymnets.billing')),
      repeat(500, () => search(waiting, '127.0.1.2', 'billing', 'api.partner.test')),
      ...range(FLOODERS).map(() =>
        repeat(0, () => flooding.ask(`h${serial++}.tracker.example`, 'A', { from: '127.0.1.3' })),
      ),
      ...range(3).flatMap((index) =>
        ['payments.billing', 'www.example.net'].map((stem) =>
          repeat(200, () => search(nodes[index] as FleetNode, `127.0.2.${index + 1}`, 'shop', stem)),
        ),
      ),
    ]);
    report.note('queries of the flood', serial);
    await sleep(LATER);
    frozen.process.signal('SIGSTOP');
    const { stdout, status } = await run('top', '--since', '10m', '--fleet');
    frozen.process.signal('SIGCONT');
    console.log(stdout);

    const shows = (label: string, pattern: RegExp): void => report.equal(label, pattern.test(stdout), true);
    shows('names the typo', /shop +deployment\/checkout +paymnets\.billing\. +NXDOMAIN .* on worker-0/);
    shows(
      'names the slow upstream',
      /billing +statefulset\/ledger +api\.partner\.test\. +slow reply from upstream 10\.96\.0\.2:5353.* on worker-1/,
    );
    shows(
      'names the flood',
      /batch +cronjob\/crawler +\*\.tracker\.example\. +over 200 queries a second .* on worker-2/,
    );
    shows('names the node that is frozen', /No report from worker-3: no reply in time/);
    report.equal(
      'denials of the healthy workload',
      stdout.match(/daemonset\/healthy.*NXDOMAIN/g)?.length ?? 0,
      0,
    );
    report.equal('exit code', status, 4);
  },
} satisfies Scenario;
