import { setTimeout as sleep } from 'node:timers/promises';
import { Load } from '../bench/load.ts';
import { buildNativePrograms } from '../bench/machine.ts';
import { clusterNames, type Question } from '../bench/questions.ts';
import { SATURATING } from '../bench/rows.ts';
import { RecordType } from '../src/wire/constants.ts';
import { writeKubeconfig } from '../test/lab/api-access.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { DnsServer, TRUENAME } from '../test/lab/dns-server.ts';
import { createWithStatus, ingress, type Written } from '../test/lab/gateway-objects.ts';
import { lookUp } from '../test/lab/lookups.ts';
import { NetworkNamespace } from '../test/lab/namespace.ts';
import { CONTROL_PLANE, NAMESPACES } from '../test/lab/programs.ts';
import { RelayLab } from '../test/lab/relay.ts';
import { seedCluster, writeToEtcd } from '../test/lab/seed.ts';
import { range, waitFor } from '../test/lab/waiting.ts';
import { percentile, type Report, type Scenario } from './scenario.ts';

const INGRESSES = 10_000;
const MAX_ADDED_MEMORY = 15;
/** Rounds on one server differ by about so much. */
const SAME_SPEED = 0.9;
const [STARTS, ROUNDS, CHANGES] = [3, 7, 25];
/** In milliseconds. Until then the allocator has not given back what loading took. */
const SETTLING = 6000;
const BALANCER = '198.51.100.1';
const RBAC = 'rbac.authorization.k8s.io';

const hostOf = (index: number): string => `app-${index}.team-${index % 200}.example.com`;

/** As large as one that `kubectl apply` wrote. */
function applied(index: number): Written {
  const host = hostOf(index);
  const bare = ingress(`team-${index % 200}`, `app-${index}`, [host], [BALANCER], 'nginx');
  const backend = { service: { name: `app-${index}`, port: { number: 80 } } };
  const paths = ['/', '/api'].map((path) => ({ path, pathType: 'Prefix', backend }));
  const spec = {
    ...bare.spec,
    tls: [{ hosts: [host], secretName: 'tls' }],
    rules: [{ host, http: { paths } }],
  };
  const annotations = {
    'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify({ ...bare, spec }),
  };
  return { ...bare, spec, metadata: { ...bare.metadata, annotations, labels: { app: `app-${index}` } } };
}

const corefileOf = (access: string, hasGateway: boolean): string => `. {
  bind 127.0.0.1
  ready {$READY}
  ${hasGateway ? 'k8s_gateway example.com' : ''}
  kubernetes cluster.local {
    ${access}
  }
}`;

async function measureMemory(
  report: Report,
  label: string,
  start: (hasGateway: boolean) => Promise<DnsServer>,
): Promise<void> {
  const added: number[] = [];
  for (const _ of range(STARTS)) {
    const [without, withGateway] = [await start(false), await start(true)];
    await waitFor('the Ingresses', async () => (await lookUp(withGateway, hostOf(0))) === BALANCER);
    await sleep(SETTLING);
    added.push(withGateway.process.rssMiB() - without.process.rssMiB());
    for (const { process } of [without, withGateway]) await process.stop();
  }
  report.atMost(
    `${label}: RSS that ${INGRESSES} Ingresses add`,
    percentile(added, 0.5),
    MAX_ADDED_MEMORY,
    'MiB',
  );
}

async function measureFreshness(
  report: Report,
  label: string,
  server: DnsServer,
  plane: ControlPlane,
): Promise<void> {
  const delays: number[] = [];
  const host = 'new.example.com';
  async function until(outcome: string): Promise<void> {
    const since = performance.now();
    await waitFor(outcome, async () => (await lookUp(server, host)) === outcome, { interval: 1 });
    delays.push(performance.now() - since);
  }
  for (const _ of range(CHANGES)) {
    const created = await createWithStatus(plane.api, ingress('default', 'new', [host], [BALANCER]));
    await until(BALANCER);
    await plane.api.delete(created);
    await until('NXDOMAIN');
  }
  report.atMost(`${label}: slowest of ${delays.length} changes to show`, Math.max(...delays), 1000, 'ms');
}

export default {
  title: '10,000 Ingresses take little memory, and their hosts are as quick and as fresh as cluster names',
  needs: [...CONTROL_PLANE, ...NAMESPACES, 'cc'],
  async run(report): Promise<void> {
    const plane = await ControlPlane.start({ controllers: false });
    const services = await seedCluster(plane, { services: 5000, endpoints: 15_000 });
    await writeToEtcd(plane, range(INGRESSES).map(applied));
    const head = { apiVersion: `${RBAC}/v1`, metadata: { name: 'ingresses' } };
    const rules = [{ apiGroups: ['networking.k8s.io'], resources: ['ingresses'], verbs: ['list', 'watch'] }];
    const roleRef = { apiGroup: RBAC, kind: 'ClusterRole', name: 'ingresses' };
    const subjects = [{ apiGroup: RBAC, kind: 'Group', name: 'system:serviceaccounts' }];
    const role = [
      { ...head, kind: 'ClusterRole', rules },
      { ...head, kind: 'ClusterRoleBinding', roleRef, subjects },
    ];
    await plane.api.createAll(...role);

    const namespace = await NetworkNamespace.create();
    await namespace.forwardTcp('127.0.0.1', plane.dns.port, plane.dns.port);
    const lab = await RelayLab.create(plane);
    const args = lab.flagsFor([(await lab.startRelay()).url], await lab.nodeToken());
    const access = `kubeconfig ${writeKubeconfig(plane.dns)}`;
    async function ready(starting: Promise<DnsServer>): Promise<DnsServer> {
      await (await starting).untilReady();
      return starting;
    }
    const ways = {
      'From the API server': (hasGateway: boolean) =>
        ready(DnsServer.start(corefileOf(access, hasGateway), { command: TRUENAME })),
      'Through a relay': (hasGateway: boolean) =>
        ready(DnsServer.start(corefileOf('', hasGateway), { command: TRUENAME, args })),
    };
    for (const [label, start] of Object.entries(ways)) {
      await measureMemory(report, label, start);
      const server = await start(true);
      await measureFreshness(report, label, server, plane);
      await server.process.stop();
    }

    const server = await ready(DnsServer.start(corefileOf(access, true), { command: TRUENAME, namespace }));
    const contender = { name: 'truename', process: server.process, namespace, server } as const;
    const { generator } = await buildNativePrograms();
    const names = clusterNames(services);
    const hosts = names.map((_, index): Question => [hostOf(index), RecordType.A, BALANCER]);
    const loads = [names, hosts].map((questions) => ({
      load: new Load(generator, contender, questions),
      rates: [] as number[],
    }));
    let wrong = 0;
    for (const round of range(ROUNDS + 1)) {
      for (const { load, rates } of loads) {
        const sample = await load.run(SATURATING, 1);
        wrong += sample.wrong;
        if (round > 0) rates.push(sample.right / sample.cpuSeconds);
      }
    }
    const [ofNames = 0, ofHosts = 0] = loads.map(({ rates }) => percentile(rates, 0.5));
    report.note('cluster names, answers per CPU-second', ofNames);
    report.note("Ingresses' hosts, answers per CPU-second", ofHosts);
    report.atLeast('speed of hosts, as a multiple of that of cluster names', ofHosts / ofNames, SAME_SPEED);
    report.equal('wrong answers', wrong, 0);
  },
} satisfies Scenario;
