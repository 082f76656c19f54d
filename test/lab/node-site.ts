import { symlinkSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { join } from 'node:path';
import { PROBE_PORT } from '../../src/node/fallback-rules.ts';
import { writeKubeconfig } from './api-access.ts';
import type { Cluster } from './cluster.ts';
import { NetworkNamespace } from './namespace.ts';
import { node } from './objects.ts';
import { NAMESPACES, type Need, programPath } from './programs.ts';
import { scratchDirectory } from './resources.ts';

export type BackEnd = 'nft' | 'legacy';

export const NODE_SITE: readonly Need[] = [
  ...NAMESPACES,
  'iptables-nft',
  'iptables-legacy',
  'conntrack',
  'nft',
];

/** The resolver that every node's resolv.conf names. It lives on the router. */
export const RESOLVER = '192.0.2.53';

export interface Host {
  readonly namespace: NetworkNamespace;
  /** IPv4, then IPv6. */
  readonly addresses: readonly [string, string];
}

const FORWARDING = 'echo 1 > /proc/sys/net/ipv4/ip_forward; echo 1 > /proc/sys/net/ipv6/conf/all/forwarding';
/** Links can then carry IPv6 at once. */
const NO_DUPLICATE_CHECK = 'echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad';

async function createHost(resolvConf: string): Promise<NetworkNamespace> {
  const namespace = await NetworkNamespace.create({ resolvConf });
  await namespace.run(['sh', '-ec', `${FORWARDING}; ${NO_DUPLICATE_CHECK}`]);
  return namespace;
}

/** A point-to-point link, as routed pod networks make them. */
async function attach(host: Host, to: Host, device: string): Promise<void> {
  const [ipv4] = to.addresses;
  await NetworkNamespace.link(
    { namespace: to.namespace, device, addresses: [`${ipv4}/32`, 'fe80::1/64'] },
    { namespace: host.namespace, device: 'eth0', addresses: host.addresses, gateways: [ipv4, 'fe80::1'] },
  );
  await to.namespace.ip(...host.addresses.map((address) => `route add ${address} dev ${device}`));
}

export class SiteNode implements Host {
  readonly name: string;
  readonly namespace: NetworkNamespace;
  readonly addresses: readonly [string, string];
  /** Holds the volumes of its pods. */
  readonly disk: string = scratchDirectory();
  readonly #number: number;
  #pods = 0;

  constructor(name: string, namespace: NetworkNamespace, number: number) {
    this.name = name;
    this.namespace = namespace;
    this.addresses = [`10.0.0.${number}`, `fd00::${number}`];
    this.#number = number;
  }

  async addPod(resolvConf = `nameserver ${RESOLVER}\n`): Promise<Host> {
    const serial = ++this.#pods;
    const addresses = [`10.64.${this.#number}.${serial}`, `fd00:64:${this.#number}::${serial}`] as const;
    const pod = { namespace: await createHost(resolvConf), addresses };
    await attach(pod, this, `pod${serial}`);
    return pod;
  }

  /** Every rule of both address families in one back end. */
  async rules(backEnd: BackEnd = 'nft'): Promise<string> {
    return this.namespace.run(['sh', '-ec', `iptables-${backEnd}-save; ip6tables-${backEnd}-save`]);
  }

  /** Those of nftables and of both back ends. */
  async allRules(): Promise<string> {
    return (
      (await this.namespace.run(['nft', '--stateless', 'list', 'ruleset'])) + (await this.rules('legacy'))
    );
  }

  /** The conntrack entries of DNS traffic that these addresses began. */
  async trackedQueries(sources: readonly string[]): Promise<string[]> {
    const lines = (await this.namespace.run(['cat', '/proc/net/nf_conntrack'])).split('\n');
    const spelt = sources.map((address) => (isIPv6(address) ? spellOut(address) : address));
    return lines.filter((line) =>
      spelt.includes(/src=(\S+) dst=\S+ sport=\d+ dport=53 /.exec(line)?.[1] ?? ''),
    );
  }

  /** Gives the function that tells how many packets have left the node for a port 53 since this call, but for checks of the fallback. */
  async countQueriesLeaving(): Promise<() => Promise<number>> {
    const table = `table inet census
      delete table inet census
      table inet census {
        chain leaving { type filter hook postrouting priority 1000; meta l4proto udp ct original proto-dst ${PROBE_PORT} return; oifname eth0 meta l4proto { tcp, udp } th dport 53 counter; }
      }`;
    await this.namespace.run(['nft', '--file', '-'], { input: `${table}\n` });
    return async () =>
      Number(/packets (\d+)/.exec(await this.namespace.run(['nft', 'list table inet census']))?.[1]);
  }

  async register(cluster: Cluster, taints: readonly string[] = []): Promise<void> {
    const spec = { taints: taints.map((key) => ({ key, effect: 'NoSchedule' })) };
    const addresses = this.addresses.map((address) => ({ type: 'InternalIP', address }));
    const metadata = { name: this.name, labels: { 'kubernetes.io/os': 'linux' } };
    await cluster.api.create({ ...node(this.name, spec), metadata, status: { addresses } });
  }

  /** The real one, in nftables mode or in iptables mode on a back end. The node must be registered. */
  async startKubeProxy(cluster: Cluster, mode: BackEnd | 'nftables' = 'nft'): Promise<void> {
    const backEnd = mode === 'nftables' ? 'nft' : mode;
    await this.namespace.forwardTcp('127.0.0.1', cluster.admin.port, cluster.admin.port);
    const programs = scratchDirectory();
    for (const program of ['iptables', 'ip6tables']) {
      for (const suffix of ['', '-save', '-restore']) {
        symlinkSync(programPath(`xtables-${backEnd}-multi`), join(programs, program + suffix));
      }
    }
    const command = [
      'kube-proxy',
      `--kubeconfig=${writeKubeconfig(cluster.admin)}`,
      `--hostname-override=${this.name}`,
      '--cluster-cidr=10.64.0.0/16,fd00:64::/32',
      `--proxy-mode=${mode === 'nftables' ? mode : 'iptables'}`,
      '--iptables-min-sync-period=200ms',
      // These settings belong to the whole machine.
      '--conntrack-max-per-core=0',
      '--conntrack-tcp-timeout-established=0',
      '--conntrack-tcp-timeout-close-wait=0',
      '--oom-score-adj=0',
    ];
    const proxy = this.namespace.spawn(command, { env: { PATH: `${programs}:${process.env.PATH}` } });
    await proxy.waitFor('rules', async () => /KUBE-SERVICES|chain services/.test(await this.allRules()), {
      interval: 200,
    });
  }
}

/** As the kernel prints it. */
function spellOut(address: string): string {
  const [left = [], right = []] = address.split('::').map((half) => half.split(':').filter(Boolean));
  const groups = [...left, ...Array<string>(8 - left.length - right.length).fill('0'), ...right];
  return groups.map((group) => group.padStart(4, '0')).join(':');
}

/** Nodes around a router, each with its pods, all of them network namespaces and dual-stack. */
export class Site {
  readonly router: Host;
  readonly #name: string;
  #nodes = 0;

  private constructor(router: Host, name: string) {
    this.router = router;
    this.#name = name;
  }

  /** Sites that share a control plane need different names. */
  static async create(name = 'site'): Promise<Site> {
    const namespace = await createHost(`nameserver ${RESOLVER}\n`);
    await namespace.addAddresses([RESOLVER, '10.0.0.254', 'fd00::254']);
    return new Site({ namespace, addresses: ['10.0.0.254', 'fd00::254'] }, name);
  }

  async addNode(resolvConf = `nameserver ${RESOLVER}\n`): Promise<SiteNode> {
    const number = ++this.#nodes;
    const added = new SiteNode(`${this.#name}-node-${number}`, await createHost(resolvConf), number);
    await attach(added, this.router, `node${number}`);
    await this.router.namespace.ip(
      `route add 10.64.${number}.0/24 via ${added.addresses[0]} dev node${number} onlink`,
      `route add fd00:64:${number}::/64 via ${added.addresses[1]} dev node${number}`,
    );
    return added;
  }
}
