import { beforeAll, beforeEach, expect, it, onTestFinished } from 'vitest';
import type { Cluster } from '../lab/cluster.ts';
import { DnsServer, TRUENAME } from '../lab/dns-server.ts';
import { FaultProxy } from '../lab/fault-proxy.ts';
import { caughtUp, lookUp, outcomeOf } from '../lab/lookups.ts';
import { endpoint, headlessService, service, slice } from '../lab/objects.ts';
import { CONTROL_PLANE } from '../lab/programs.ts';
import { RelayLab } from '../lab/relay.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { describeWith } from '../lab/suite.ts';

const corefile = (option = '') => `. {
  bind 127.0.0.1
  ready {$READY}
  kubernetes cluster.local {
    ${option}
  }
  k8s_external ext.test {
    headless
  }
}`;

describeWith(
  CONTROL_PLANE,
  "denials while the API server's cache is behind, directly and through a relay",
  () => {
    let cluster: Cluster;
    let proxy: FaultProxy;
    let servers: DnsServer[];
    let ns: string;
    const onBoth = (name: string, type = 'A') =>
      Promise.all(servers.map((server) => lookUp(server, name, type)));

    function delayLists(delay: number) {
      const isList = ({ isWatch, url }) => !isWatch && url.pathname.endsWith(`/${ns}/endpointslices`);
      onTestFinished(proxy.inject(isList, { delay }, Number.POSITIVE_INFINITY));
    }

    beforeAll(async () => {
      cluster = await sharedCluster();
      proxy = await FaultProxy.start(cluster);
      const lab = await RelayLab.create(cluster);
      const relay = await lab.startRelay({ apiPort: proxy.dns.port });
      servers = [
        await DnsServer.start(corefile(`kubeconfig ${proxy.kubeconfig()}`), { command: TRUENAME }),
        await DnsServer.start(corefile(), {
          command: TRUENAME,
          args: lab.flagsFor([relay.url], await lab.nodeToken()),
        }),
      ];
      for (const server of servers) await server.untilReady();
    });

    beforeEach(async () => {
      proxy.watchDelay = 0;
      ns = await cluster.newNamespace();
      await cluster.api.createAll(headlessService(ns, 'job'), headlessService(ns, ns), service(ns, 'web'));
      await caughtUp(cluster, ...servers);
    });

    it.each([
      ['1.5 s late', 1500],
      ['later still', 6000],
    ])('a first pod is found by lists that take 1.5 s when watches are %s', async (_, watchDelay) => {
      proxy.watchDelay = watchDelay;
      delayLists(1500);
      const address = cluster.newPodAddress();
      await cluster.api.create(slice(ns, 'job', [endpoint(address, { hostname: 'w' })]));
      const job = `job.${ns}.svc.cluster.local`;
      const rows = [
        [`w.${job}`, 'A', address],
        [job, 'A', address],
        [`_http._tcp.${job}`, 'SRV', `0 100 80 w.${job}.`],
        [`w.job.${ns}.ext.test`, 'A', address],
        [`none.${job}`, 'A', 'NXDOMAIN'],
      ];
      await Promise.all(
        rows.map(async ([name, type, wanted]) => {
          // A stalled machine may overrun the wait. A client then asks again, but it would believe a denial.
          let outcomes = ['SERVFAIL'];
          while (outcomes.includes('SERVFAIL')) {
            outcomes = await onBoth(name, type);
            expect(
              outcomes.filter((it) => it !== wanted && it !== 'SERVFAIL'),
              name,
            ).toEqual([]);
          }
        }),
      );
      // Events keep their order, so the next test would wait behind these.
      proxy.cutConnections();
    });

    it('lists that time out give SERVFAIL, but not on the way to a Service, nor once the API server is away', async () => {
      delayLists(60_000);
      const missing = `none.job.${ns}.svc.cluster.local`;
      const replies = await Promise.all(servers.map((server) => server.ask(missing, 'A')));
      for (const reply of replies) {
        expect([outcomeOf(reply), reply.edns?.options[0]?.data]).toEqual([
          'SERVFAIL',
          expect.stringContaining('the name may exist'),
        ]);
      }
      expect(await onBoth(`web.${ns}.${ns}.svc.cluster.local`)).toEqual(['NXDOMAIN', 'NXDOMAIN']);
      proxy.refuse();
      onTestFinished(() => proxy.accept());
      await expect.poll(() => onBoth(missing)).toEqual(['NXDOMAIN', 'NXDOMAIN']);
    });
  },
);
