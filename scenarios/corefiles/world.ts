import { RecordClass, RecordType } from '../../src/wire/constants.ts';
import type { Cluster } from '../../test/lab/cluster.ts';
import { createPodNetwork, NODE_ADDRESS, POD_ADDRESS, type PodNetwork } from '../../test/lab/dns-pod.ts';
import {
  endpoint,
  externalNameService,
  headlessService,
  pod,
  service,
  slice,
} from '../../test/lab/objects.ts';
import { releaseLater } from '../../test/lab/resources.ts';
import { createAuthority } from '../../test/support/certificates.ts';
import { address, denying, MockUpstream, type Script, soa } from '../../test/support/mock-upstream.ts';
import type { Survey } from './survey.ts';

/** Under each cluster domain. Some exist and some do not. */
export const CLUSTER_NAMES: readonly string[] = [
  ...['web', '_http._tcp.web', '_tcp.web', 'db', 'db-0.db', 'db-1.db', 'db-2.db', '_http._tcp.db', 'none.db'],
  ...['outside', 'alias', 'none', 'www.example.net', 'web.default.svc.cluster.local'],
]
  .map((name) => `${name}.default.svc`)
  .concat(
    'default.svc',
    'svc',
    'none.svc',
    '10-244-0-1.default.pod',
    '10-9-9-9.default.pod',
    'dns-version',
    'ns.dns',
  );

export const CLUSTER_ADDRESSES: readonly string[] = [
  '10.96.0.80',
  'fd00:96::80',
  '10.244.1.6',
  '10.244.1.99',
];

export async function fillCluster({ api }: Cluster): Promise<void> {
  const dualStack = { ipFamilyPolicy: 'RequireDualStack', clusterIPs: ['10.96.0.80', 'fd00:96::80'] };
  await api.createAll(
    service('default', 'web', { ...dualStack, clusterIP: '10.96.0.80', externalIPs: ['198.51.100.80'] }),
    service('default', 'ws-service'),
    service('kube-system', 'nginx-ingress-lb'),
    headlessService('default', 'db'),
    slice('default', 'db', [
      endpoint('10.244.1.6', { hostname: 'db-0', pod: 'db-0' }),
      endpoint('10.244.1.7', { pod: 'db-1' }),
      endpoint('10.244.1.8', { hostname: 'db-2', ready: false }),
    ]),
    externalNameService('default', 'outside', 'www.target.example'),
    externalNameService('default', 'alias', 'web.default.svc.cluster.local'),
    // The queries come from this address.
    pod('default', 'client', [NODE_ADDRESS]),
  );
}

/** Each group of upstreams gives an address of its own, so that a reply shows where the query went. */
function resolver(group: number): Script {
  return ({ name, type, message }) => {
    if (message.questions[0]?.class !== RecordClass.IN) return {};
    if (/^none\.|\.arpa\.$|\.local\.$/.test(name) && !name.startsWith('web.')) return denying();
    if (type === RecordType.A) return { answer: [address(name, `203.0.113.${group % 256}`, 20)] };
    if (type === RecordType.AAAA && name.startsWith('www.'))
      return { answer: [address(name, '2001:db8::80', 20)] };
    return { authority: [soa('.', 20)] };
  };
}

/** A pod that holds the addresses which the Corefile binds, beside a node that holds its upstreams'. */
export async function buildWorld(cluster: Cluster, survey: Survey): Promise<PodNetwork> {
  const { namespace, node } = await createPodNetwork(cluster.dns);
  const bound = survey.listeners
    .map(({ host }) => host)
    .filter((host) => host !== '' && !host.startsWith('127.'));
  await namespace.addAddresses(bound);
  await node.ip(...[...new Set(bound)].map((host) => `route add ${host} via ${POD_ADDRESS}`));
  await node.addAddresses(survey.upstreams.map(({ host }) => host));

  const authority = survey.upstreams.some(({ tlsName }) => tlsName) ? createAuthority() : undefined;
  if (authority) {
    Object.assign(namespace.environment, {
      SSL_CERT_FILE: authority.certFile,
      NODE_EXTRA_CA_CERTS: authority.certFile,
    });
  }
  const inResolvConf = { host: NODE_ADDRESS, port: 53, tlsName: undefined, group: 0 };
  for (const { host, port, tlsName, group } of [inResolvConf, ...survey.upstreams]) {
    const settings = { host, port, record: false, tls: tlsName ? authority?.issue([tlsName]) : undefined };
    const upstream = await node.during(() => MockUpstream.start(resolver(group), settings));
    releaseLater(() => upstream.close());
  }
  return { namespace, node };
}
