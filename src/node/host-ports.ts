import { type Address, inPrefix, parseAddress, parsePrefix } from '../base/address.ts';
import { listNftTable } from './fallback-table.ts';
import type { Iptables } from './iptables.ts';

/** The portmap plugin's chain is reached from PREROUTING, but iptables cannot always list that. */
const FIRST_CHAINS = ['PREROUTING', 'CNI-HOSTPORT-DNAT'];
/** kube-proxy's list of Services is long and holds no host port. */
const SKIPPED = /^(KUBE-SERVICES|TRUENAME-.*|ACCEPT|RETURN|DROP|MARK|CONNMARK|LOG|NFLOG)$/;
const MAX_DEPTH = 4;

/** Whether a rule in either program's syntax can match `address`. */
function covers(rule: string, address: Address): boolean {
  const prefix = parsePrefix(/(?:(?<!!) -d|daddr) (\S+)/.exec(rule)?.[1] ?? '');
  return prefix === undefined || inPrefix(address, prefix);
}

/** Undefined if the rule names no destination port. */
function namesPort(rule: string, port: number): boolean | undefined {
  return /(?<!! --)dports? (\S+)/.exec(rule)?.[1]?.split(',').includes(String(port));
}

/** The rules that translate `port` of some address, as a pod's host port or a container engine's published port does. */
async function translationsOf(
  iptables: Iptables,
  port: number,
  addresses: readonly Address[],
): Promise<string[]> {
  const nft = (await listNftTable(iptables.family, 'cni_hostport')).split('\n');
  const found = nft.filter((rule) => rule.includes(' dnat ') && namesPort(rule, port));
  let chains = iptables.mayHave('nat') ? FIRST_CHAINS : [];
  for (let depth = 0; depth < MAX_DEPTH && chains.length > 0; depth++) {
    const next = new Set<string>();
    for (const rule of await iptables.list('nat', chains)) {
      const [, target] = / -[jg] (\S+)/.exec(rule) ?? [];
      const named = namesPort(rule, port);
      if (!target || named === false || !addresses.some((address) => covers(rule, address))) continue;
      if (target === 'DNAT' || target === 'REDIRECT') found.push(...(named ? [rule] : []));
      else if (!SKIPPED.test(target) && !FIRST_CHAINS.includes(target)) next.add(target);
    }
    chains = [...next];
  }
  return found;
}

/** Those of `addresses` whose `port` is someone's host port. */
export async function withHostPort(
  iptables: Iptables,
  addresses: readonly string[],
  port: number,
): Promise<string[]> {
  if (addresses.length === 0) return [];
  const parsed = addresses.map((address) => parseAddress(address) as Address);
  const rules = await translationsOf(iptables, port, parsed);
  return addresses.filter((_, at) => rules.some((rule) => covers(rule, parsed[at] as Address)));
}
