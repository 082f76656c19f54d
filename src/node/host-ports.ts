import { type Address, inPrefix, parseAddress, parsePrefix } from '../base/address.ts';
import { familyWord } from './fallback-rules.ts';
import type { IpFamily, Iptables } from './iptables.ts';
import { runProgram } from './run-program.ts';
import { SetupError } from './setup-errors.ts';

/** Those of the portmap plugin, CRI-O and Docker, for where iptables cannot list PREROUTING, which leads to them. */
const KNOWN_CHAINS = ['CNI-HOSTPORT-DNAT', 'KUBE-HOSTPORTS', 'DOCKER'];
/** kube-proxy's list of Services is long and holds no host port. */
const SKIPPED = /^(KUBE-SERVICES|TRUENAME-.*|ACCEPT|RETURN|DROP|MARK|CONNMARK|LOG|NFLOG)$/;
const MAX_DEPTH = 4;

/** Whether a rule in either program's syntax can match `address`. */
function covers(rule: string, address: Address): boolean {
  const [, not, text = ''] = /(! )?(?:-d|daddr) ([\da-f.:/]+) /.exec(rule) ?? [];
  const prefix = parsePrefix(text);
  return prefix === undefined || inPrefix(address, prefix) !== Boolean(not);
}

/** Undefined if the rule names no destination port. */
function namesPort(rule: string, port: number): boolean | undefined {
  return /(?<!! --)dports? (\S+)/
    .exec(rule)?.[1]
    ?.split(',')
    .some((range) => {
      const [first = 0, last = first] = range.split(/[:-]/).map(Number);
      return first <= port && port <= last;
    });
}

/** Empty if it does not exist, or if a newer nft made it and ours crashes on it. @throws if nft does not finish. */
async function listTable(family: IpFamily, name: string): Promise<string> {
  const { wasCut, output, complaint } = await runProgram('nft', ['list', 'table', familyWord(family), name]);
  if (wasCut && !complaint.includes('SIGSEGV'))
    throw new SetupError('iptables', `cannot list the table ${name}: ${complaint}`);
  return output;
}

async function isTranslatedByNft(family: IpFamily, address: Address, port: number): Promise<boolean> {
  const rules = (await listTable(family, 'cni_hostport')).split('\n');
  if (rules.some((rule) => rule.includes(' dnat ') && namesPort(rule, port) && covers(rule, address)))
    return true;
  // CRI-O has maps, whose keys are a protocol and a port, with or without an address before them.
  const key = new RegExp(`(?:(\\S+) \\. )?(?:udp|tcp) \\. ${port} `, 'g');
  const keys = [...(await listTable(family, 'crio-hostports')).matchAll(key)];
  return keys.some(([, host]) => host === undefined || parseAddress(host) === address);
}

async function firstRules(iptables: Iptables): Promise<string[]> {
  if (!iptables.mayHave('nat')) return [];
  const rules = await iptables.list('nat', ['PREROUTING']);
  if (rules.length > 0) return rules;
  for (const chain of KNOWN_CHAINS) rules.push(...(await iptables.list('nat', [chain])));
  return rules;
}

async function isTranslatedByIptables(iptables: Iptables, address: Address, port: number): Promise<boolean> {
  let rules = await firstRules(iptables);
  /** For each chain that `rules` belong to, whether a jump on the way there named the port. */
  let chains = new Map<string, boolean>();
  for (let depth = 1; rules.length > 0; depth++) {
    const next = new Map<string, boolean>();
    for (const rule of rules) {
      const [, chain = '', target] = /^-A (\S+).* -[jg] (\S+)/.exec(rule) ?? [];
      const named = namesPort(rule, port);
      if (!target || named === false || !covers(rule, address)) continue;
      const isForPort = named ?? chains.get(chain) ?? false;
      if (target === 'DNAT' || target === 'REDIRECT') {
        if (isForPort) return true;
      } else if (!SKIPPED.test(target)) next.set(target, isForPort || next.get(target) === true);
    }
    chains = next;
    rules = depth < MAX_DEPTH ? await iptables.list('nat', [...chains.keys()]) : [];
  }
  return false;
}

/** Those of `addresses` whose `port` is translated, as a pod's host port or a container engine's published port is. */
export async function withHostPort(
  iptables: Iptables,
  addresses: readonly string[],
  port: number,
): Promise<string[]> {
  const found: string[] = [];
  for (const text of addresses) {
    const address = parseAddress(text) as Address;
    const isTranslated =
      (await isTranslatedByIptables(iptables, address, port)) ||
      (await isTranslatedByNft(iptables.family, address, port));
    if (isTranslated) found.push(text);
  }
  return found;
}
