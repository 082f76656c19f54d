import { join } from 'node:path';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { writeKubeconfig } from '../lab/api-access.ts';
import type { Command } from '../lab/child.ts';
import type { Cluster } from '../lab/cluster.ts';
import { kubeadmCorefile, NODE_ADDRESS, POD_ADDRESS, startDnsPod } from '../lab/dns-pod.ts';
import { COREDNS, DnsServer, TRUENAME } from '../lab/dns-server.ts';
import { FaultProxy } from '../lab/fault-proxy.ts';
import { lookUp } from '../lab/lookups.ts';
import { endpoint, headlessService, pod, service, slice } from '../lab/objects.ts';
import { CONTROL_PLANE, NAMESPACES } from '../lab/programs.ts';
import { scratchDirectory } from '../lab/resources.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { describeWith } from '../lab/suite.ts';
import { addressOf, metricsOf } from './command.ts';
import { doctor } from './diagnosis.ts';

const ALL_PREVENTED = {
  denial: 'prevented',
  stale: 'prevented',
  dnssec: 'prevented',
  flood: 'prevented',
  loop: 'prevented',
};

describeWith([...CONTROL_PLANE, ...NAMESPACES, 'coredns'], 'truename doctor, in a cluster', () => {
  let cluster: Cluster;

  beforeAll(async () => {
    cluster = await sharedCluster();
  });

  /** It exposes one namespace, so that what other tests do to the cluster is none of its business. */
  const corefile = (namespace: string, kubeconfig = cluster.kubeconfig()) => `. {
    bind 127.0.0.1
    ready {$READY}
    prometheus {$METRICS}
    kubernetes cluster.local {
      kubeconfig ${kubeconfig} lab
      namespaces ${namespace}
      endpoint_pod_names
      ttl 3600
    }
    cache 3600
  }`;

  async function start(command: Command, text: string) {
    const server = await DnsServer.start(text, { command });
    await server.untilReady();
    return server;
  }

  function examine(servers: DnsServer[], ...more: string[]) {
    const flags = servers.flatMap((server) => [
      '--server',
      addressOf(server),
      '--metrics',
      metricsOf(server),
    ]);
    const env = { READY: ':8181', METRICS: ':9153' };
    return doctor(
      ['--conf', join(servers[0]?.directory as string, 'Corefile'), '--timeout', '20s', ...flags, ...more],
      { env },
    );
  }

  it('finds nothing wrong with a healthy truename from inside its pod, with few packets', async () => {
    const namespace = await cluster.newNamespace();
    await cluster.api.createAll(
      service(namespace, 'web'),
      headlessService(namespace, 'db'),
      slice(namespace, 'db', [endpoint(cluster.newPodAddress(), { hostname: 'db-0' })]),
    );
    const env = { TRUENAME_ADMIN_DIR: scratchDirectory() };
    const dnsPod = await startDnsPod(cluster.dns, {
      command: TRUENAME,
      env,
      corefile: kubeadmCorefile({ option: `namespaces ${namespace}` }),
    });
    const asked = () => dnsPod.server.metric('coredns_dns_requests_total');
    const before = await asked();
    const result = await doctor(['--timeout', '20s'], { namespace: dnsPod.namespace, env });
    expect(result).toMatchObject({ status: 0, program: 'truename', complaints: [], verdicts: ALL_PREVENTED });
    const passed = result.findings.filter(({ level }) => level === 'ok').map(({ area }) => area);
    expect(new Set(passed)).toEqual(
      new Set(['server', 'corefile', 'resolvConf', 'upstreams', 'api', 'data', 'replicas']),
    );
    // Two went to the upstream.
    expect(result.sent.dnsQueries).toBe(11);
    expect((await asked()) - before).toBe(9);
  });

  it('takes no name that the Corefile rewrites or overrides for a wrong one, and still examines with a log', async () => {
    const namespace = await cluster.newNamespace();
    await cluster.api.createAll(service(namespace, 'web'), service(namespace, 'pinned'));
    const named = (label: string) => `${label}.${namespace}.svc.cluster.local`;
    const overrides = `rewrite name ${named('old')} ${named('web')}
      hosts /dev/null {
        192.0.2.1 ${named('pinned')}
        fallthrough
      }
      cache`;
    const stub = `${named('stub')} {\n bind 127.0.0.1\n template IN A {\n answer "{{ .Name }} A 192.0.2.2"\n }\n}`;
    const env = { TRUENAME_ADMIN_DIR: scratchDirectory() };
    const text = `${corefile(namespace).replace('cache', overrides)}\n${stub}`;
    await (await DnsServer.start(text, { command: TRUENAME, env })).untilReady();
    const names = ['old', 'stub'].flatMap((label) => ['--name', named(label)]);
    const result = await doctor(['--timeout', '20s', '--log', '-', ...names], { env, input: 'a line\n' });
    expect(result).toMatchObject({ status: 0, program: 'truename', complaints: [], verdicts: ALL_PREVENTED });
    expect(result.findings.map(({ text }) => text)).toContain('1 server and the API server agree on 2 names');
  });

  it('takes the addresses behind a slice of type FQDN for no wrong ones', async () => {
    const namespace = await cluster.newNamespace();
    const named = (label: string) => `${label}.${namespace}.svc.cluster.local`;
    const members = [{ addresses: [named('web')], hostname: 'one' }];
    await cluster.api.createAll(service(namespace, 'web'), headlessService(namespace, 'far'), {
      ...slice(namespace, 'far', members),
      addressType: 'FQDN',
    });
    const server = await start(TRUENAME, corefile(namespace));
    expect(await examine([server], '--name', named('one.far'))).toMatchObject({ status: 0, complaints: [] });
  });

  it('incident 1: sees CoreDNS deny a live pod, where truename does not', async () => {
    const namespace = await cluster.newNamespace();
    const first = endpoint(cluster.newPodAddress(), { pod: 'worker-0' });
    const late = endpoint(cluster.newPodAddress(), { pod: 'worker-1' });
    await cluster.api.createAll(
      headlessService(namespace, 'job', { ports: [] }),
      slice(namespace, 'job', [first], { ports: [] }),
    );
    const [theirs, ours] = [
      await start(COREDNS, corefile(namespace)),
      await start(TRUENAME, corefile(namespace)),
    ];
    const healthy = await examine([theirs]);
    expect(healthy).toMatchObject({
      status: 0,
      program: 'CoreDNS',
      complaints: [],
      verdicts: { denial: 'possible', stale: 'possible' },
    });

    const name = `worker-1.job.${namespace}.svc.cluster.local.`;
    for (const server of [theirs, ours]) expect(await lookUp(server, name)).toBe('NXDOMAIN');
    await cluster.api.create(slice(namespace, 'job', [late], { name: 'job-1', ports: [] }));
    const [sick, well] = await Promise.all([examine([theirs]), examine([ours])]);
    expect(sick).toMatchObject({ status: 1, seen: ['denial'] });
    expect(sick.about('denial')).toContain(
      `${name}: the API server has ${late.addresses[0]}; ${addressOf(theirs)} gives NXDOMAIN`,
    );
    expect(sick.about('denial')).toContain(`${namespace}/job has no port and several slices`);
    expect(well).toMatchObject({ status: 0, verdicts: ALL_PREVENTED });
  });

  it('incident 2: sees one CoreDNS replica keep the old address, with or without the API server', async () => {
    const namespace = await cluster.newNamespace();
    const [old, fresh] = [cluster.newClusterIP(), cluster.newClusterIP()];
    const web = await cluster.api.create(service(namespace, 'web', { clusterIP: old }));
    const [stale, ours] = [
      await start(COREDNS, corefile(namespace)),
      await start(TRUENAME, corefile(namespace)),
    ];
    const name = `web.${namespace}.svc.cluster.local.`;
    for (const server of [stale, ours]) expect(await lookUp(server, name)).toBe(old);
    await cluster.api.delete(web);
    await cluster.api.create(service(namespace, 'web', { clusterIP: fresh }));
    const current = await start(COREDNS, corefile(namespace));

    const [informed, blind, well] = await Promise.all([
      examine([stale, current]),
      doctor([
        '--server',
        addressOf(stale),
        '--server',
        addressOf(current),
        '--name',
        name,
        '--timeout',
        '20s',
      ]),
      examine([ours]),
    ]);
    expect(informed).toMatchObject({ status: 1, seen: ['stale'] });
    expect(informed.about('stale')).toContain(
      `${name}: the API server has ${fresh}; ${addressOf(stale)} gives ${old}\n`,
    );
    expect(blind).toMatchObject({ status: 1, program: 'unknown', seen: ['stale'], sent: { apiRequests: 0 } });
    expect(blind.about('stale')).toContain(
      `${addressOf(stale)} gives ${old}; ${addressOf(current)} gives ${fresh}`,
    );
    expect(well).toMatchObject({ status: 0, verdicts: ALL_PREVENTED });
  });

  it('incident 4: sees a DNS pod that was killed for memory, and CoreDNS on every node', async () => {
    const owner = {
      apiVersion: 'apps/v1',
      kind: 'DaemonSet',
      name: 'coredns',
      uid: 'e0c5f1de-0000-4000-8000-000000000000',
    };
    const spec = { containers: [{ name: 'main', image: 'registry.example/coredns:1.8.4' }] };
    const killed = pod('kube-system', 'coredns-killed', [cluster.newPodAddress()], {
      labels: { 'k8s-app': 'kube-dns' },
      spec,
    });
    Object.assign(killed.metadata ?? {}, { ownerReferences: [owner] });
    const lastState = { terminated: { reason: 'OOMKilled', exitCode: 137 } };
    await cluster.api.create(killed);
    try {
      await cluster.api.patchStatus(killed, {
        containerStatuses: [
          { name: 'main', image: 'none', imageID: '', ready: true, restartCount: 1, lastState },
        ],
      });
      const result = await doctor(['--kubeconfig', cluster.kubeconfig()]);
      expect(result).toMatchObject({ status: 1, seen: ['flood'] });
      expect(result.about('flood')).toMatch(/OOMKilled: coredns-killed\n.*DaemonSet/);
    } finally {
      await cluster.api.delete(killed);
    }
  });

  it('finds the replicas behind a Service', async () => {
    const namespace = await cluster.newNamespace();
    const ports = [{ name: 'dns', port: 53, protocol: 'UDP' }];
    const dnsPod = await startDnsPod(cluster.dns, {
      command: COREDNS,
      corefile: kubeadmCorefile({ option: `namespaces ${namespace}` }),
    });
    await cluster.api.createAll(
      service(namespace, 'dns', { ports }),
      slice(namespace, 'dns', [endpoint(POD_ADDRESS), endpoint(NODE_ADDRESS, { ready: false })], { ports }),
    );
    // Every pod of the lab has this address, and would take the Service for its own.
    onTestFinished(() => cluster.api.delete(service(namespace, 'dns')));
    const conf = join(dnsPod.server.directory, 'Corefile');
    const result = await doctor(['--conf', conf, '--replicas-of', `${namespace}/dns`, '--timeout', '20s'], {
      namespace: dnsPod.namespace,
    });
    expect(result).toMatchObject({ status: 0, seen: [] });
    expect(result.findings.filter(({ area }) => area === 'server').map(({ text }) => text)).toEqual([
      `${POD_ADDRESS}:53 answers over UDP and TCP`,
    ]);
  });

  it('names a missing right, a bad token and an API server that is gone', async () => {
    const admin = writeKubeconfig(cluster.admin);
    const allowed = await doctor([
      '--kubeconfig',
      admin,
      '--as',
      'system:serviceaccount:kube-system:coredns',
    ]);
    expect(allowed.complaints).toEqual([]);
    const nobody = await doctor(['--kubeconfig', admin, '--as', 'nobody']);
    expect(nobody.complaints).toHaveLength(3);

    const proxy = await FaultProxy.start(cluster);
    proxy.inject(({ isWatch, resource }) => isWatch && resource === 'endpointslices', { status: 403 });
    const unwatched = await doctor(['--kubeconfig', proxy.kubeconfig()]);
    expect(unwatched.complaints).toEqual([
      expect.stringContaining('> allow "list" and "watch" on endpointslices'),
    ]);
    expect(unwatched.sent.apiRequests).toBe(proxy.requests.length);

    const expired = await doctor(['--kubeconfig', writeKubeconfig({ ...cluster.dns, token: 'expired' })]);
    expect(expired.complaints).toEqual([expect.stringContaining('> renew the token')]);
    proxy.refuse();
    expect(await doctor(['--kubeconfig', proxy.kubeconfig()])).toMatchObject({
      status: 1,
      complaints: [expect.stringContaining('> check the address')],
    });
  });
});
