import { expect, it } from 'vitest';
import { chartNodeTemplate } from '../lab/chart.ts';
import { startUpstreamIn } from '../lab/dns-pod.ts';
import { Fleet, RESOLVER_ADDRESS } from '../lab/fleet.ts';
import {
  balancer,
  createWithStatus,
  gateway,
  ingress,
  installGatewayKind,
  route,
  routeStatus,
  withMetadata,
} from '../lab/gateway-objects.ts';
import { service } from '../lab/objects.ts';
import { CONTROL_PLANE } from '../lab/programs.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { describeWith } from '../lab/suite.ts';
import { gistOf } from '../support/fed-cluster.ts';
import { answering } from '../support/mock-upstream.ts';

const RBAC = 'rbac.authorization.k8s.io';
const [OUTSIDE, LB, OTHER_LB] = ['192.0.2.99', '198.51.100.201', '198.51.100.202'];
const SOON = { timeout: 30_000 };

const head = { apiVersion: `${RBAC}/v1`, metadata: { name: 'k8s-gateway' } };
const ROLE = [
  {
    ...head,
    kind: 'ClusterRole',
    rules: [
      {
        apiGroups: ['networking.k8s.io', 'gateway.networking.k8s.io'],
        resources: ['*'],
        verbs: ['list', 'watch'],
      },
    ],
  },
  {
    ...head,
    kind: 'ClusterRoleBinding',
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: head.metadata.name },
    subjects: [{ apiGroup: RBAC, kind: 'Group', name: 'system:serviceaccounts' }],
  },
];

describeWith([...CONTROL_PLANE, 'namespaces', 'ip', 'helm'], 'k8s_gateway on a real API server', () => {
  it('answers alike on the central server and on a node, as role, definitions and objects arrive', async () => {
    const cluster = await sharedCluster();
    const { api } = cluster;
    const [shop, blog] = [await cluster.newNamespace(), await cluster.newNamespace('zblog')];
    const create = (object) => createWithStatus(api, object);
    const controller = await create(balancer(shop, 'controller', [LB]));
    const alias = withMetadata(service(shop, 'db'), {
      annotations: { 'coredns.io/hostname': 'db.example.com' },
    });
    const { clusterIP } = (await api.create(alias)).spec;
    const first = await create(ingress(shop, 'web', ['web.example.com', 'web.both.test'], [LB]));
    await create(ingress(blog, 'web', ['web.example.com', 'web.both.test'], [OTHER_LB, '2001:db8::2']));
    const inside = controller.spec.clusterIP;

    const fleet = await Fleet.create(cluster);
    await startUpstreamIn(fleet.hub, RESOLVER_ADDRESS, answering(OUTSIDE));
    fleet.write({
      Corefile: `. {
        bind {$BIND}
        k8s_gateway example.com both.test {
          resources HTTPRoute TLSRoute GRPCRoute Ingress Service
          cluster_ips
          grant ${shop} example.com both.test
          grant ${blog} both.test
          fallthrough example.com
        }
        kubernetes cluster.local {
          kubeconfig {$KUBECONFIG}
        }
        cache
        forward . /etc/resolv.conf
      }`,
    });
    const [central, relay] = await Promise.all([fleet.startCentral(), fleet.startRelay()]);
    const node = await fleet.startNode(await chartNodeTemplate());
    async function expectOnBoth(expected) {
      const found = async (server) => {
        const gists = {};
        for (const key of Object.keys(expected)) gists[key] = gistOf(await server.ask(...key.split(' ')));
        return gists;
      };
      for (const server of [central, node]) await expect.poll(() => found(server), SOON).toEqual(expected);
    }

    await expectOnBoth({
      [`db.${shop}.svc.cluster.local`]: clusterIP,
      'db.example.com': clusterIP,
      'web.example.com': OUTSIDE,
      'web.both.test': 'SERVFAIL',
    });
    for (const { process } of [central, node])
      await expect
        .poll(() => process.output, SOON)
        .toContain("on ingresses.networking.k8s.io in the server's ClusterRole");

    await api.createAll(...ROLE);
    await expectOnBoth({
      'web.example.com': inside,
      'web.example.com AAAA': 'NODATA',
      'web.both.test': inside,
      'web.both.test AAAA': 'NODATA',
      'missing.both.test': 'NXDOMAIN',
      'http.example.com': OUTSIDE,
    });
    for (const { process } of [central, relay])
      expect(process.output).toContain('install the API for httproutes.gateway.networking.k8s.io');

    const parent = { name: 'edge' };
    await installGatewayKind(api, 'Gateway');
    await create(gateway(shop, 'edge', [LB]));
    const routes = [];
    for (const kind of ['HTTPRoute', 'TLSRoute', 'GRPCRoute'] as const) {
      const hosts = [`${kind.slice(0, -5).toLowerCase()}.example.com`];
      const apiVersion = await installGatewayKind(api, kind);
      routes.push(await create({ ...route(kind, shop, 'web', hosts, parent), apiVersion }));
    }
    await expectOnBoth({ 'http.example.com': inside, 'tls.example.com': inside, 'grpc.example.com': inside });

    await api.patchStatus(routes[0], routeStatus(parent, false));
    await api.delete(first);
    await expectOnBoth({
      'http.example.com': OUTSIDE,
      'web.example.com': OUTSIDE,
      'web.both.test': OTHER_LB,
      'web.both.test AAAA': '2001:db8::2',
    });
    const left = { reason: 'not_reproducible' };
    expect(await node.metric('truename_node_central_queries_total', left)).toBe(0);
  }, 120_000);
});
