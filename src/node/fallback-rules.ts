import { type Address, formatHostPort, type HostPort, inPrefix, parseAddress } from '../base/address.ts';
import type { IpFamily } from './iptables.ts';

/**
 * The nftables rules that take a tracked query to the central servers, as text.
 *
 * A connection is translated only once, so a DNAT to their Service would leave kube-proxy no turn.
 * Instead, a NAT chain ahead of kube-proxy's overwrites the first packet's destination with the
 * Service's address. kube-proxy translates that as it would for any pod, by rules that it keeps
 * fresh while this process is gone, and conntrack still has the address that the client asked.
 * A chain behind kube-proxy's takes what nobody has translated.
 */

export interface FallbackPlan {
  readonly family: IpFamily;
  readonly localAddresses: readonly string[];
  readonly nodeAddresses: readonly string[];
  /** The interface by which other nodes reach `nodeAddresses`. */
  readonly uplink: string | undefined;
  /** A client on another node then has no fallback here, since it would have to borrow this node's address. */
  readonly hasPolicy?: boolean;
  readonly clients: readonly string[];
  readonly port: number;
  /** The cluster IP of the central servers' Service. */
  readonly service: string | undefined;
  /** For where no service proxy translates `service`. */
  readonly servers: readonly HostPort[];
  /** Set for the rules that outlive the last process: when those that could come to harm stop applying. */
  readonly expiresAt?: number;
}

/** What the node itself sends to this UDP port of its first address takes the fallback, even while it listens. */
export const PROBE_PORT = 9;

const PROTOCOLS = ['udp', 'tcp'];
const HOOKS = ['prerouting', 'output'];
/** Just before the raw table, and on either side of everyone's destination NAT. */
const STAGES = { track: ['filter', -301], before: ['nat', -101], after: ['nat', -99] } as const;
const MAX_CONNECTIONS = 65_535;
/** The largest range of Services that an API server accepts at its start. */
const SERVICE_RANGE_BITS = { 4: 12, 6: 64 } as const;

export const TABLE = 'truename';
export const familyWord = (family: IpFamily): string => (family === 4 ? 'ip' : 'ip6');

/** kube-proxy has rules of its own for such an address, which hold even after our Service is deleted. */
function mayBeClusterIp(address: string, { service, family }: FallbackPlan): boolean {
  if (service === undefined) return false;
  const range = { address: parseAddress(service) as Address, bits: SERVICE_RANGE_BITS[family] };
  return inPrefix(parseAddress(address) as Address, range);
}

/** Pairs of a chain and a rule. */
function rulesOf(plan: FallbackPlan): (readonly [string, string])[] {
  const { localAddresses, nodeAddresses, uplink, clients, port, service, servers, expiresAt } = plan;
  const ip = familyWord(plan.family);
  const rules: (readonly [string, string])[] = [];
  const add = (chain: string, ...words: string[]): void =>
    void rules.push([chain, words.filter(Boolean).join(' ')]);
  const isLeft = expiresAt !== undefined;
  const unexpired = isLeft ? `meta time < ${Math.round(expiresAt / 1000)}` : '';
  const asked = (address: string, protocol: string, to = port): string =>
    `meta l4proto ${protocol} ct original ${ip} daddr ${address} ct original proto-dst ${to}`;
  const fromHere = plan.hasPolicy && uplink ? `iifname != "${uplink}" ` : '';
  const connection = `${ip} saddr . tcp sport . ${ip} daddr`;

  for (const address of [...localAddresses, ...nodeAddresses]) {
    const isOwn = nodeAddresses.includes(address);
    const isProxied = !isOwn && mayBeClusterIp(address, plan);
    if (isProxied && isLeft) continue;
    for (const hook of HOOKS) {
      add(`track-${hook}`, `${ip} daddr ${address} tcp dport ${port} goto track`);
      const sources =
        isOwn && hook === 'prerouting' ? clients.map((net) => `${fromHere}${ip} saddr ${net}`) : [''];
      // Whoever puts a local address back on an interface means to serve it.
      const condition = isOwn ? unexpired : isLeft ? 'fib daddr type != local' : '';
      add(`before-${hook}`, asked(address, 'tcp'), `update @diverted { ${connection} }`);
      for (const source of sources) {
        for (const protocol of PROTOCOLS) {
          const match = `${source} ${asked(address, protocol)}`.trim();
          if (isProxied || service === undefined) add(`after-${hook}`, match, condition, 'goto translate');
          else {
            add(`before-${hook}`, match, condition, 'goto overwrite');
            add(`after-${hook}`, match, `${ip} daddr ${service} goto translate`);
          }
        }
      }
    }
    const masquerade = `${ip} daddr != ${address} ct status dnat masquerade fully-random`;
    // No other node can route to a host-network client's source, the very address that it asks.
    if (!isOwn) add('masquerading', `${ip} saddr ${address}`, masquerade);
    // The reply to a client on another node must come back through this one.
    for (const protocol of isOwn && uplink && !plan.hasPolicy ? PROTOCOLS : [])
      add('masquerading', `iifname "${uplink}"`, asked(address, protocol), unexpired, masquerade);
  }
  const [first] = [...localAddresses, ...nodeAddresses];
  if (!isLeft && first !== undefined) {
    const probe = asked(first, 'udp', PROBE_PORT);
    add('before-output', probe, 'goto overwrite');
    add('after-output', probe, 'goto translate');
  }

  // A connection that began with a central server stays with it: the raw table leaves alone what has a zone.
  add('track', `tcp flags & syn == syn delete @diverted { ${connection} }`);
  add(
    'track',
    `tcp flags & syn == 0 ${connection} @diverted update @diverted { ${connection} } ct zone set 0`,
  );

  const translate = (target: HostPort, ...conditions: string[]): void =>
    add('translate', ...conditions, `meta l4proto { udp, tcp } dnat to ${formatHostPort(target)}`);
  if (service !== undefined) {
    for (const protocol of PROTOCOLS) add('overwrite', `${protocol} dport set 53 ${ip} daddr set ${service}`);
    // IPVS holds every cluster IP on an interface, and translates after NAT.
    translate({ host: service, port: 53 }, `${ip} daddr set ${service} fib daddr type local`);
  }
  servers.forEach((server, at) => {
    const left = servers.length - at;
    translate(server, unexpired, left > 1 ? `numgen random mod ${left} == 0` : '');
  });
  if (service !== undefined) translate({ host: service, port: 53 }, `${ip} daddr ${service}`);
  return rules;
}

/** One transaction, which replaces the rules and keeps the list of connections. */
export function fallbackScript(plan: FallbackPlan): string {
  const table = `${familyWord(plan.family)} ${TABLE}`;
  const key = `ipv${plan.family}_addr . inet_service . ipv${plan.family}_addr`;
  return [
    `add table ${table}`,
    `add set ${table} diverted { type ${key}; flags dynamic, timeout; timeout 1m; size ${MAX_CONNECTIONS}; }`,
    ...['track', 'overwrite', 'translate'].map((chain) => `add chain ${table} ${chain}`),
    ...Object.entries(STAGES).flatMap(([stage, [type, priority]]) =>
      HOOKS.map(
        (hook) => `add chain ${table} ${stage}-${hook} { type ${type} hook ${hook} priority ${priority}; }`,
      ),
    ),
    `add chain ${table} masquerading { type nat hook postrouting priority 99; }`,
    `flush table ${table}`,
    ...rulesOf(plan).map(([chain, rule]) => `add rule ${table} ${chain} ${rule}`),
    '',
  ].join('\n');
}
