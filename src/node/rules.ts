import { formatHostPort, type HostPort } from '../base/address.ts';
import type { IpFamily } from './iptables.ts';

/**
 * The rules for one address family, as text.
 *
 * A pod's query skips conntrack only while a socket is bound to the address that it asks. The moment
 * the socket is gone, the query is tracked again and NAT sends it to a central server. The kernel
 * decides this for each packet, so it holds however the process ends.
 *
 * A host-network client's query passes OUTPUT, where no socket can be looked up. It skips conntrack
 * while the address is on a `recent` list. The server puts it there once it listens, and the first
 * query from anyone that finds no socket takes it off.
 */

export interface RulePlan {
  readonly family: IpFamily;
  /** Addresses that exist on every node and can only be reached from that node. */
  readonly localAddresses: readonly string[];
  /** The node's own addresses, which the world may be able to reach. */
  readonly nodeAddresses: readonly string[];
  /** The networks that may ask the node's own addresses. */
  readonly clients: readonly string[];
  readonly central: readonly HostPort[];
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

export interface TableLayout {
  readonly name: 'raw' | 'filter' | 'nat';
  /** Whether our jumps go ahead of everyone else's. */
  readonly first: boolean;
  readonly hooks: readonly Hook[];
  readonly chains: readonly string[];
}

const IN = 'TRUENAME-IN';
const OUT = 'TRUENAME-OUT';
const UNTRACK = 'TRUENAME-UNTRACK';
const FALLBACK = 'TRUENAME-FALLBACK';
const MASQUERADE = 'TRUENAME-MASQUERADE';
export const CENTRAL = 'TRUENAME-CENTRAL';

/** In the order of installation: the way out and the permissions exist before anything skips conntrack. */
export const TABLES: readonly TableLayout[] = [
  {
    name: 'nat',
    // For an address that kube-proxy knows, its rules are better: it keeps them fresh while we are gone.
    first: false,
    hooks: [
      { from: 'PREROUTING', to: FALLBACK },
      { from: 'OUTPUT', to: FALLBACK },
      { from: 'POSTROUTING', to: MASQUERADE },
    ],
    chains: [FALLBACK, MASQUERADE, CENTRAL],
  },
  {
    name: 'filter',
    first: true,
    hooks: [
      { from: 'INPUT', to: IN },
      { from: 'OUTPUT', to: OUT },
    ],
    chains: [IN, OUT],
  },
  {
    name: 'raw',
    first: true,
    hooks: [
      { from: 'PREROUTING', to: IN },
      { from: 'OUTPUT', to: OUT },
    ],
    chains: [IN, OUT, UNTRACK],
  },
];

const PROTOCOLS = ['udp', 'tcp'];
const NOTRACK = '-j CT --notrack';

/** The `recent` list of the addresses on which a server listens. */
export function listeningList(family: IpFamily): string {
  return `truename-listening-${family}`;
}

/** Calls `rules` with the matches for queries to, and replies from, each address in each protocol. */
function eachFlow(
  addresses: readonly string[],
  rules: (queries: string, replies: string) => readonly string[],
): string[] {
  return addresses.flatMap((address) =>
    PROTOCOLS.flatMap((protocol) =>
      rules(`-d ${address} -p ${protocol} --dport 53`, `-s ${address} -p ${protocol} --sport 53`),
    ),
  );
}

function rawRules(plan: RulePlan, matches: Matches): string[] {
  // A socket outlives its address, and a query for an address that was removed would be routed away.
  const isLocal = '-m addrtype --dst-type LOCAL';
  const bound = matches.socket ? ` -m socket${plan.wildcard ? ' --nowildcard' : ''}` : '';
  const list = `-m recent --name ${listeningList(plan.family)} --rdest`;
  return [
    `-A ${UNTRACK} ${NOTRACK}`,
    ...eachFlow([...plan.localAddresses, ...plan.nodeAddresses], (queries, replies) => [
      `-A ${IN} ${queries}${bound} ${isLocal} -g ${UNTRACK}`,
      ...(matches.recent ? [`-A ${IN} ${queries} ${list} --remove`] : []),
      `-A ${OUT} ${queries} ${matches.recent ? `${list} --rcheck ` : ''}${isLocal} ${NOTRACK}`,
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
    ...eachFlow(plan.localAddresses, (queries) => [`-A ${IN} ${queries} -j ACCEPT`]),
    ...eachFlow(plan.nodeAddresses, (queries) => [
      `-A ${IN} ${queries} -i lo -j ACCEPT`,
      ...plan.clients.map((network) => `-A ${IN} -s ${network} ${queries} -j ACCEPT`),
      // Otherwise a node with a public address would be an open resolver.
      `-A ${IN} ${queries} -j REJECT`,
    ]),
    ...eachFlow([...plan.localAddresses, ...plan.nodeAddresses], (_, replies) => [
      `-A ${OUT} ${replies} -j ACCEPT`,
    ]),
  ];
}

function natRules(plan: RulePlan): string[] {
  const { central } = plan;
  return [
    ...eachFlow(plan.localAddresses, (queries) => [`-A ${FALLBACK} ${queries} -j ${CENTRAL}`]),
    ...eachFlow(plan.nodeAddresses, (queries) => [
      `-A ${FALLBACK} ${queries} -m addrtype --src-type LOCAL -j ${CENTRAL}`,
      ...plan.clients.map((network) => `-A ${FALLBACK} -s ${network} ${queries} -j ${CENTRAL}`),
    ]),
    ...PROTOCOLS.flatMap((protocol) =>
      central.map((server, index) => {
        const left = central.length - index;
        const share = left > 1 ? ` -m statistic --mode random --probability ${(1 / left).toFixed(5)}` : '';
        return `-A ${CENTRAL} -p ${protocol}${share} -j DNAT --to-destination ${formatHostPort(server)}`;
      }),
    ),
    // A host-network client's source is the very address that it asks, which no other node can route to.
    ...[...plan.localAddresses, ...plan.nodeAddresses].map(
      (address) =>
        `-A ${MASQUERADE} -m conntrack --ctstate DNAT --ctorigdst ${address} --ctorigdstport 53 ` +
        '-j MASQUERADE --random-fully',
    ),
  ];
}

/** The contents of our own chains in one table. */
export function rulesFor(table: TableLayout, plan: RulePlan, matches: Matches): string[] {
  if (table.name === 'raw') return rawRules(plan, matches);
  return table.name === 'filter' ? filterRules(plan) : natRules(plan);
}
