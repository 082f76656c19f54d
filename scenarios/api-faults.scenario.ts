import { setTimeout as sleep } from 'node:timers/promises';
import { Rcode } from '../src/wire/constants.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { DnsServer, TRUENAME } from '../test/lab/dns-server.ts';
import { FaultProxy, type SeenRequest } from '../test/lab/fault-proxy.ts';
import { lookUp } from '../test/lab/lookups.ts';
import { type Service, service } from '../test/lab/objects.ts';
import { CONTROL_PLANE } from '../test/lab/programs.ts';
import { RelayLab } from '../test/lab/relay.ts';
import { waitFor } from '../test/lab/waiting.ts';
import type { Report, Scenario } from './scenario.ts';
import { timeUntil } from './support/incident.ts';
import { whileAsking } from './support/query-stream.ts';

const FRESH_WITHIN = 15_000;
const WEB = 'web.default.svc.cluster.local';

const corefile = (option = ''): string => `. {
  bind 127.0.0.1
  ready {$READY}
  prometheus {$METRICS}
  kubernetes cluster.local {
    ${option}
  }
  cache 30
}`;

const ofServices = ({ resource }: SeenRequest): boolean => resource === 'services';
const isWatch = (request: SeenRequest): boolean => ofServices(request) && request.isWatch;
const isList = (request: SeenRequest): boolean =>
  ofServices(request) && !request.isWatch && request.url.searchParams.get('limit') !== '1';

/** Each is set up in a proxy, and bites when the connections are cut. */
const INJECTED: Readonly<Record<string, (proxy: FaultProxy) => void>> = {
  '410 Gone': (proxy) => proxy.inject(isWatch, { errorEvent: 410 }),
  '429 with Retry-After: 3': (proxy) => proxy.inject(ofServices, { status: 429, retryAfter: 3 }),
  '401': (proxy) => proxy.inject(ofServices, { status: 401 }),
  'a cut in mid-event': (proxy) => proxy.inject(isWatch, { cutAfterBytes: 80 }),
  'a cut in mid-list': (proxy) => {
    proxy.inject(isWatch, { errorEvent: 410 });
    proxy.inject(isList, { cutAfterBytes: 900 });
  },
  'an expired continue token': (proxy) => {
    proxy.inject(isWatch, { errorEvent: 410 });
    // Only a list that the cache could not serve is followed by one in pages.
    proxy.inject(({ url }) => url.searchParams.has('resourceVersionMatch'), { status: 504 });
    proxy.inject(({ url }) => url.searchParams.has('continue'), { status: 410 });
    proxy.inject(isList, { rewrite: (url) => url.searchParams.set('limit', '1') });
  },
};

async function playFaults(
  plane: ControlPlane,
  proxies: readonly FaultProxy[],
  servers: Readonly<Record<string, DnsServer>>,
  report: Report,
): Promise<void> {
  let serial = 0;
  async function recreateWeb(): Promise<Service> {
    if (serial > 0) await plane.api.delete(service('default', 'web'));
    return plane.api.create(service('default', 'web', { clusterIP: `10.96.7.${++serial}` }));
  }

  async function expectFresh(label: string, web: Service, since = performance.now()): Promise<void> {
    const waits = Object.entries(servers).map(async ([how, server]) => {
      const before = performance.now() - since;
      const waited = before + (await timeUntil(server, [WEB, 'A'], web.spec?.clusterIP ?? '', 60_000));
      report.atMost(`${label}: fresh again, ${how}`, waited, FRESH_WITHIN, 'ms');
    });
    await Promise.all(waits);
  }

  await expectFresh('no fault', await recreateWeb());
  for (const [label, inject] of Object.entries(INJECTED)) {
    // A whole watch without a fault starts the back-off afresh.
    await sleep(9000);
    for (const proxy of proxies) {
      inject(proxy);
      proxy.cutConnections();
    }
    await expectFresh(label, await recreateWeb());
  }

  await sleep(9000);
  const blackHoledAt = performance.now();
  for (const proxy of proxies) proxy.blackHole();
  await expectFresh('a black hole', await recreateWeb(), blackHoledAt);

  await plane.stopApiServer();
  await sleep(12_000);
  for (const [how, server] of Object.entries(servers)) {
    const age = await server.metric('truename_cluster_data_age_seconds', { kind: 'services' });
    report.atLeast(`API server down for 12 s: age of the data, ${how}`, age, 12, 's');
  }
  await plane.startApiServer();
  const restartedAt = performance.now();
  const restorable = await recreateWeb();
  await expectFresh('API server restarted', restorable, restartedAt);

  const snapshot = await plane.etcd.snapshot();
  for (let count = 0; count < 50; count++) await recreateWeb();
  await expectFresh('before the restore', await recreateWeb());
  await plane.restore(snapshot);
  await expectFresh('etcd restored', restorable);
}

export default {
  title: 'Faults of the API server, seen directly and through a relay: fresh again in time, and no name lost',
  needs: CONTROL_PLANE,
  async run(report): Promise<void> {
    const plane = await ControlPlane.start();
    const lab = await RelayLab.create(plane);
    const proxies = [await FaultProxy.start(plane), await FaultProxy.start(plane)] as const;
    const relay = await lab.startRelay({ apiPort: proxies[1].dns.port });
    const args = lab.flagsFor([relay.url], await lab.nodeToken());
    const direct = await DnsServer.start(corefile(`kubeconfig ${proxies[0].kubeconfig()}`), {
      command: TRUENAME,
    });
    const relayed = await DnsServer.start(corefile(), { command: TRUENAME, args });
    const steady = 'kubernetes.default.svc.cluster.local';
    for (const server of [direct, relayed])
      await waitFor('the sync', async () => (await lookUp(server, steady)) === '10.96.0.1');

    let lost = 0;
    const stream = {
      rate: 100,
      name: () => steady,
      onReply: ({ rcode }: { rcode: number }) => {
        if (rcode !== Rcode.NOERROR) lost++;
      },
    };
    const { answered } = await whileAsking(direct, stream, () =>
      whileAsking(relayed, stream, () => playFaults(plane, proxies, { direct, relayed }, report)),
    );
    report.atLeast('lookups of an unchanged name meanwhile, on each', answered, 5000);
    report.atMost('of which failed', lost, 0);
  },
} satisfies Scenario;
