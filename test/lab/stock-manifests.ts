import type { Cluster } from './cluster.ts';
import { kubeadmCorefile } from './dns-pod.ts';
import type { Workload } from './kubelet.ts';
import { type Service, service } from './objects.ts';

/** The pods of kubeadm's CoreDNS and of NodeLocal DNSCache, with nothing changed but the image. */

const cachingBlock = (zone: string, forward: string, more = ''): string => `${zone}:53 {
    errors
    cache 30
    reload
    loop
    bind __PILLAR__LOCAL__DNS__ __PILLAR__DNS__SERVER__
    forward . ${forward}
    prometheus :9253${more}
    }
`;
const CENTRAL = '__PILLAR__CLUSTER__DNS__ {\n            force_tcp\n    }';

export const NODE_CACHE_TEMPLATE: string = [
  cachingBlock('cluster.local', CENTRAL, '\n    health 169.254.20.10:8080'),
  cachingBlock('in-addr.arpa', CENTRAL),
  cachingBlock('ip6.arpa', CENTRAL),
  cachingBlock('.', '__PILLAR__UPSTREAM__SERVERS__'),
].join('');

export interface StockDns {
  /** That of kube-dns, which pods ask. */
  readonly clusterIp: string;
  readonly coredns: Workload;
  readonly nodeCache: Workload;
}

export async function installStockDns({ api }: Cluster, namespace: string): Promise<StockDns> {
  const object = (kind: string, name: string, rest: object = {}): object => ({
    apiVersion: 'v1',
    kind,
    metadata: { namespace, name },
    ...rest,
  });
  const labels = { 'k8s-app': 'kube-dns' };
  const dnsService = (name: string): Promise<Service> => {
    const ports = [
      { name: 'dns', port: 53, protocol: 'UDP' },
      { name: 'dns-tcp', port: 53, protocol: 'TCP' },
    ];
    return api.create(service(namespace, name, { selector: labels, ports }));
  };
  const clusterIp = (await dnsService('kube-dns')).spec?.clusterIP ?? '';
  await dnsService('kube-dns-upstream');
  const binding = {
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'ClusterRoleBinding',
    metadata: { name: `${namespace}:coredns` },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'system:coredns' },
    subjects: [{ kind: 'ServiceAccount', namespace, name: 'coredns' }],
  };
  await api.createAll(
    binding,
    object('ServiceAccount', 'coredns'),
    object('ServiceAccount', 'node-local-dns'),
    object('ConfigMap', 'coredns', { data: { Corefile: kubeadmCorefile() } }),
    object('ConfigMap', 'node-local-dns', { data: { Corefile: NODE_CACHE_TEMPLATE } }),
  );

  const coredns = {
    serviceAccountName: 'coredns',
    containers: [
      {
        name: 'coredns',
        image: 'truename',
        args: ['-conf', '/etc/coredns/Corefile'],
        livenessProbe: { httpGet: { path: '/health', port: 8080 } },
        readinessProbe: { httpGet: { path: '/ready', port: 8181 } },
        securityContext: {
          allowPrivilegeEscalation: false,
          capabilities: { add: ['NET_BIND_SERVICE'], drop: ['ALL'] },
          readOnlyRootFilesystem: true,
        },
        volumeMounts: [{ name: 'config', mountPath: '/etc/coredns' }],
      },
    ],
    volumes: [{ name: 'config', configMap: { name: 'coredns' } }],
  };
  const nodeCache = {
    serviceAccountName: 'node-local-dns',
    hostNetwork: true,
    containers: [
      {
        name: 'node-cache',
        image: 'truename-node',
        args: `-localip 169.254.20.10,${clusterIp} -conf /etc/Corefile -upstreamsvc kube-dns-upstream -pidfile /tmp/node-cache.pid`.split(
          ' ',
        ),
        livenessProbe: { httpGet: { host: '169.254.20.10', path: '/health', port: 8080 } },
        securityContext: { capabilities: { add: ['NET_ADMIN'] } },
        volumeMounts: [
          { name: 'config', mountPath: '/etc/coredns' },
          { name: 'kube-dns', mountPath: '/etc/kube-dns' },
        ],
      },
    ],
    volumes: [
      {
        name: 'config',
        configMap: { name: 'node-local-dns', items: [{ key: 'Corefile', path: 'Corefile.base' }] },
      },
      { name: 'kube-dns', configMap: { name: 'kube-dns', optional: true } },
    ],
  };
  return {
    clusterIp,
    coredns: {
      metadata: { namespace, name: 'coredns' },
      spec: { template: { metadata: { labels }, spec: coredns } },
    },
    nodeCache: { metadata: { namespace, name: 'node-local-dns' }, spec: { template: { spec: nodeCache } } },
  };
}
