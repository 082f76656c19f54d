import type { IpFamily } from './iptables.ts';

/**
 * The iptables rules for one address family, as text. They decide which queries skip conntrack and
 * reach this node's server. All others are tracked, and so take the way in fallback-rules.ts.
 *
 * A query skips conntrack while a socket is bound to the address that it asks, and that address has a
 * fresh mark on a `recent` list. The server renews the marks for as long as it wants queries and its
 * loop turns. The kernel decides for each packet, so that holds however the process ends or stalls.
 *
 * A host-network client's query passes OUTPUT, where no socket can be looked up, so it follows the
 * mark alone. The first query from anyone that finds no socket takes the mark off.
 */

export interface RulePlan {
  readonly family: IpFamily;
  /** Addresses that exist on every node and can only be reached from that node. */
  readonly localAddresses: readonly string[];
  /** The node's own addresses, which the world may be able to reach. */
  readonly nodeAddresses: readonly string[];
  /** The networks that may ask the node's own addresses. */
  readonly clients: readonly string[];
  /** Those of `nodeAddresses` whose port is someone's host port. They keep only their guard against strangers. */
  readonly ceded: readonly string[];
  /** Addresses whose TCP port another program holds. */
  readonly udpOnly: readonly string[];
  readonly port: number;
  readonly healthPort: number;
  /** The server binds the wildcard address, so a wildcard socket counts as ours. */
  readonly wildcard: boolean;
}

/** Which optional matches the kernel has. */
export interface Matches {
  readonly socket: boolean;
  readonly recent: boolean;
}

export interface Hook {
  readonly from: string;
  readonly to: string;
}

export interface IptablesLayout {
  readonly name: 'raw' | 'filter' | 'nat';
  readonly hooks: readonly Hook[];
  readonly chains: readonly string[];
}

const IN = 'TRUENAME-IN';
const OUT = 'TRUENAME-OUT';
const UNTRACK = 'TRUENAME-UNTRACK';

/** In the order of installation: the permissions exist before anything skips conntrack. */
export const TABLES: readonly IptablesLayout[] = [
  {
    name: 'filter',
    hooks: [
      { from: 'INPUT', to: IN },
      { from: 'OUTPUT', to: OUT },
    ],
    chains: [IN, OUT],
  },
  {
    name: 'raw',
    hooks: [
      { from: 'PREROUTING', to: IN },
      { from: 'OUTPUT', to: OUT },
    ],
    chains: [IN, OUT, UNTRACK],
  },
];

/** Where version 0.1.0 has its fallback, which an upgrade removes. */
export const OLD_NAT: IptablesLayout = {
  name: 'nat',
  hooks: [
    { from: 'PREROUTING', to: 'TRUENAME-FALLBACK' },
    { from: 'OUTPUT', to: 'TRUENAME-FALLBACK' },
    { from: 'POSTROUTING', to: 'TRUENAME-MASQUERADE' },
  ],
  chains: ['TRUENAME-FALLBACK', 'TRUENAME-MASQUERADE', 'TRUENAME-CENTRAL'],
};

/** Less than the 5 s after which a resolver asks again. */
const MARK_SECONDS = 3;
const PROTOCOLS = ['udp', 'tcp'];
const NOTRACK = '-j CT --notrack';

/** The `recent` list of the addresses at which a server wants queries. */
export function listeningList(family: IpFamily): string {
  return `truename-listening-${family}`;
}

/** Calls `rules` with the matches for queries to, and replies from, each address in each protocol. */
function eachFlow(
  { port, udpOnly }: RulePlan,
  addresses: readonly string[],
  rules: (queries: string, replies: string, protocol: string) => readonly string[],
): string[] {
  return addresses.flatMap((address) =>
    (udpOnly.includes(address) ? ['udp'] : PROTOCOLS).flatMap((protocol) =>
      rules(
        `-d ${address} -p ${protocol} --dport ${port}`,
        `-s ${address} -p ${protocol} --sport ${port}`,
        protocol,
      ),
    ),
  );
}

function rawRules(plan: RulePlan, matches: Matches): string[] {
  // A socket outlives its address, and a query for an address that was removed would be routed away.
  const isLocal = '-m addrtype --dst-type LOCAL';
  const bound = matches.socket ? ` -m socket${plan.wildcard ? ' --nowildcard' : ''}` : '';
  const list = `-m recent --name ${listeningList(plan.family)} --rdest`;
  const marked = matches.recent ? ` ${list} --rcheck --seconds ${MARK_SECONDS}` : '';
  const served = [...plan.localAddresses, ...plan.nodeAddresses].filter(
    (address) => !plan.ceded.includes(address),
  );
  return [
    `-A ${UNTRACK} ${NOTRACK}`,
    ...eachFlow(plan, served, (queries, replies, protocol) => [
      // The mark decides where a connection begins, and it stays there.
      ...(protocol === 'tcp' ? [marked, ' ! --syn'] : [marked]).flatMap((condition) => [
        `-A ${IN} ${queries}${condition}${bound} ${isLocal} -g ${UNTRACK}`,
        `-A ${OUT} ${queries}${condition} ${isLocal} ${NOTRACK}`,
      ]),
      ...(matches.recent ? [`-A ${IN} ${queries} ${list} --remove`] : []),
      `-A ${OUT} ${replies} ${NOTRACK}`,
    ]),
    // kubelet's probe must pass even when the conntrack table is full.
    ...plan.localAddresses.flatMap((address) => [
      `-A ${OUT} -d ${address} -p tcp --dport ${plan.healthPort} ${NOTRACK}`,
      `-A ${OUT} -s ${address} -p tcp --sport ${plan.healthPort} ${NOTRACK}`,
    ]),
  ];
}

function filterRules(plan: RulePlan): string[] {
  return [
    ...eachFlow(plan, plan.localAddresses, (queries) => [`-A ${IN} ${queries} -j ACCEPT`]),
    ...eachFlow(plan, plan.nodeAddresses, (queries) => [
      `-A ${IN} ${queries} -i lo -j ACCEPT`,
      ...plan.clients.map((network) => `-A ${IN} -s ${network} ${queries} -j ACCEPT`),
      // Otherwise a node with a public address would be an open resolver.
      `-A ${IN} ${queries} -j REJECT`,
    ]),
    ...eachFlow(plan, [...plan.localAddresses, ...plan.nodeAddresses], (_, replies) => [
      `-A ${OUT} ${replies} -j ACCEPT`,
    ]),
  ];
}

/** The contents of our own chains in one of `TABLES`. */
export function rulesFor(table: IptablesLayout, plan: RulePlan, matches: Matches): string[] {
  return table.name === 'raw' ? rawRules(plan, matches) : filterRules(plan);
}
