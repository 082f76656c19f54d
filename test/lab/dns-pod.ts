import { denying, MockUpstream, type Script } from '../support/mock-upstream.ts';
import type { ApiAccess } from './api-access.ts';
import { DnsServer, type DnsServerOptions } from './dns-server.ts';
import { NetworkNamespace } from './namespace.ts';
import { releaseLater } from './resources.ts';

export interface KubeadmChanges {
  readonly domain?: string;
  /** Replaces `pods insecure`. */
  readonly pods?: string;
  /** One more line inside `kubernetes`. */
  readonly option?: string;
  /** Replaces `cache 30`. */
  readonly cache?: string;
}

/** kubeadm's Corefile, in the form without `cache { disable }` that every CoreDNS can read. */
export function kubeadmCorefile(changes: KubeadmChanges = {}): string {
  const { domain = 'cluster.local', pods = 'pods insecure', option = '', cache = 'cache 30' } = changes;
  return `.:53 {
    errors
    health {
       lameduck 5s
    }
    ready
    kubernetes ${domain} in-addr.arpa ip6.arpa {
       ${pods}
       fallthrough in-addr.arpa ip6.arpa
       ttl 30
       ${option}
    }
    prometheus :9153
    forward . /etc/resolv.conf {
       max_concurrent 1000
    }
    ${cache}
    loop
    reload
    loadbalance
}
`;
}

export const POD_ADDRESS = '10.244.0.53';
export const NODE_ADDRESS = '10.244.0.1';

export interface PodNetwork {
  readonly namespace: NetworkNamespace;
  /** The pod's gateway. Resolvers live here, since a server's wildcard bind leaves no port 53 in the pod. */
  readonly node: NetworkNamespace;
}

export interface DnsPod extends PodNetwork {
  readonly server: DnsServer;
  /** The resolver that the pod's resolv.conf names. */
  readonly upstream: MockUpstream;
}

export interface DnsPodOptions extends Omit<DnsServerOptions, 'namespace'> {
  readonly corefile?: string;
  /** By default the upstream denies every name. */
  readonly upstream?: Script;
}

/** A mock resolver on port 53 (or another) of an address inside a namespace. */
export async function startUpstreamIn(
  namespace: NetworkNamespace,
  host: string,
  script: Script,
  port = 53,
): Promise<MockUpstream> {
  const upstream = await namespace.during(() => MockUpstream.start(script, { host, port }));
  releaseLater(() => upstream.close());
  return upstream;
}

/** A pod whose resolv.conf names its node. With `access`, it has in-cluster credentials. */
export async function createPodNetwork(access?: ApiAccess): Promise<PodNetwork> {
  const [namespace, node] = await Promise.all([
    NetworkNamespace.create({ resolvConf: `nameserver ${NODE_ADDRESS}\n` }),
    NetworkNamespace.create(),
  ]);
  await NetworkNamespace.link(
    { namespace: node, device: 'pod0', addresses: [`${NODE_ADDRESS}/24`, 'fd00:244::1/64'] },
    {
      namespace,
      device: 'eth0',
      addresses: [`${POD_ADDRESS}/24`, 'fd00:244::53/64'],
      gateways: [NODE_ADDRESS, 'fd00:244::1'],
    },
  );
  if (access) await namespace.joinCluster(access);
  return { namespace, node };
}

/**
 * Starts the server as the kubelet would: on port 53, with in-cluster credentials and the node's
 * resolv.conf. Resolves once it is ready. Start pods one after the other.
 */
export async function startDnsPod(access: ApiAccess, options: DnsPodOptions = {}): Promise<DnsPod> {
  const { namespace, node } = await createPodNetwork(access);
  const upstream = await startUpstreamIn(node, NODE_ADDRESS, options.upstream ?? denying);
  const corefile = options.corefile ?? kubeadmCorefile();
  const server = await DnsServer.start(corefile, { host: POD_ADDRESS, ...options, namespace });
  await server.untilReady();
  return { server, upstream, namespace, node };
}
