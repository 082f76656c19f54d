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
const UPSTREAM_ADDRESS = '10.0.0.2';

export interface DnsPod {
  readonly server: DnsServer;
  /** The resolver that the pod's resolv.conf names. */
  readonly upstream: MockUpstream;
  readonly namespace: NetworkNamespace;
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

/**
 * Starts the server as the kubelet would: on port 53, with in-cluster credentials and the node's
 * resolv.conf. Resolves once it is ready. Start pods one after the other.
 */
export async function startDnsPod(access: ApiAccess, options: DnsPodOptions = {}): Promise<DnsPod> {
  const namespace = await NetworkNamespace.create({
    resolvConf: `nameserver ${UPSTREAM_ADDRESS}\n`,
    addresses: [POD_ADDRESS, UPSTREAM_ADDRESS],
  });
  await namespace.joinCluster(access);
  const upstream = await startUpstreamIn(namespace, UPSTREAM_ADDRESS, options.upstream ?? denying);
  const corefile = options.corefile ?? kubeadmCorefile();
  const server = await DnsServer.start(corefile, { host: POD_ADDRESS, ...options, namespace });
  await server.untilReady();
  return { server, upstream, namespace };
}
