import { isLoopback, parseHostPort } from '../base/address.ts';
import { traitsOf } from '../chain/order.ts';
import { type Directive, wordsOf } from '../corefile/directive.ts';
import { parseZones } from '../corefile/zones.ts';
import { isIpWithZone } from '../net/resolv-conf.ts';
import { RecordType } from '../wire/constants.ts';
import { type LowerName, ROOT } from '../wire/name.ts';
import type { OfferedBlock, Withheld } from './offer.ts';

/**
 * What of a Corefile may leave the central servers. A relay applies these rules so that no secret travels.
 * A node applies them again, so that nothing that arrives opens a file, listens or runs a program.
 */

/** The one file that a node reads for the central Corefile, and there it is the node's own. */
export const RESOLV_CONF = '/etc/resolv.conf';

/** They answer the zones that they name, from the server's cluster unless they have a `kubeconfig`. */
const BY_ZONE = ['k8s_gateway', 'multicluster'];

/** The rest of a block works without it, for the queries that do not come so far. */
function isSeparable(name: string): boolean {
  const { origin } = traitsOf(name);
  return origin === 'local data' || origin === 'upstream' || name === 'transfer' || BY_ZONE.includes(name);
}

const API_OPTION = /^(?:endpoint|tls|kubeconfig|transfer|apiserver_\w+)$/;
/** How many words these options of `kubernetes` take, where it is not one. The next word begins another option. */
const OPTION_WORDS: Readonly<Record<string, number>> = {
  ...{ kubeconfig: 2, tls: 3, noendpoints: 0, endpoint_pod_names: 0, zonal: 0 },
  ...{ endpoint: Infinity, namespaces: Infinity, namespace_labels: Infinity, labels: Infinity },
  ...{ fallthrough: Infinity, multicluster: Infinity, upstream: Infinity, transfer: Infinity },
};
/** A node is not the server whose address these give. */
const SERVER_ADDRESS = /server_(?:ip|port)/;

export const zonesIn = (words: readonly string[]): LowerName[] =>
  words.flatMap((word) => parseZones(word) ?? []);

/** The address that a word of `forward` names, if it is a plain one. */
export function plainUpstream(word: string): string | undefined {
  const text = word.replace(/^dns:\/\//, '');
  const host = isIpWithZone(text) ? text : parseHostPort(text, 53)?.host;
  return host !== undefined && isIpWithZone(host) && !host.includes('%') ? host : undefined;
}

/** The words of a line that name upstreams. */
export function upstreamsOf({ name, args }: Directive): readonly string[] {
  if (name === 'alternate') return args.slice(args[0] === 'original' ? 3 : 2);
  return name === 'forward' ? args.slice(1) : [];
}

/** Whether a node can write to the same reader of `dnstap` as the central servers. */
function isRemoteReader(endpoint = ''): boolean {
  const host = parseHostPort(/^(?:tcp|tls):\/\/([^/]*)/.exec(endpoint)?.[1] ?? '')?.host;
  return host !== undefined && !isLoopback(host) && !['', 'localhost', '0.0.0.0', '::'].includes(host);
}

function objectionTo(directive: Directive): string | undefined {
  const { name, args, options } = directive;
  const has = (option: string): boolean => options.some((line) => line.name === option);
  if (name === 'transfer') return 'zone transfers are served by the central servers alone';
  if (traitsOf(name).onNode !== 'runs') return `"${name}" does not run on nodes`;
  if (name === 'kubernetes' && has('manifests')) return 'its objects come from files on the central servers';
  if (!traitsOf(name).client && wordsOf(directive).some((word) => SERVER_ADDRESS.test(word)))
    return "it reads the server's own address";
  // A second option on a line would slip past the rules that go by its name.
  if (name === 'kubernetes' && options.some((line) => line.args.length > (OPTION_WORDS[line.name] ?? 1)))
    return 'one of its lines holds several options';
  if (BY_ZONE.includes(name) && options.flatMap(wordsOf).includes('kubeconfig'))
    return 'it may read another cluster than the relay does';
  if (name === 'dnstap' && !isRemoteReader(args[0])) return 'only the central servers can reach its reader';
  if (name === 'forward' && options.flatMap(wordsOf).includes('source_address'))
    return 'it sends from an address of the central servers';
  const odd = upstreamsOf(directive).find(
    (word) => word !== RESOLV_CONF && plainUpstream(word) === undefined,
  );
  if (odd !== undefined) return `the upstream ${odd} takes the central servers' files, keys or resolver`;
  return undefined;
}

function withheldOf({ file, line, name, args }: Directive, reason: string): Withheld {
  const types = name === 'transfer' ? { types: [RecordType.AXFR, RecordType.IXFR] } : {};
  return {
    file,
    line,
    name,
    zones:
      name === 'forward'
        ? zonesIn(args.slice(0, 1))
        : BY_ZONE.includes(name) && args.length > 0
          ? zonesIn(args)
          : [ROOT],
    ...types,
    reason,
  };
}

/** Takes out each directive for which `objection` gives a reason. */
export function withhold(
  block: OfferedBlock,
  objection: (directive: Directive) => string | undefined,
): OfferedBlock {
  const directives: Directive[] = [];
  const withheld = [...block.withheld];
  for (const directive of block.directives) {
    const reason = objection(directive);
    if (reason === undefined) directives.push(directive);
    else if (isSeparable(directive.name)) withheld.push(withheldOf(directive, reason));
    else {
      // Even the choice of the block may lean on this line, so the block takes every query and passes it on.
      const views = block.directives
        .filter(({ name }) => name === 'view')
        .map((view) => ({ ...view, options: [] }));
      return { ...block, directives: views, withheld: [{ ...withheldOf(directive, reason), name: 'root' }] };
    }
  }
  return { ...block, directives, withheld };
}

/** Plain data, with nothing but what a line says. */
function copyOf({ file, line, name, args, options, plugin }: Directive): Directive {
  const isAccess = (option: Directive): boolean =>
    (name === 'kubernetes' && API_OPTION.test(option.name)) ||
    (name === 'forward' && option.name === 'tls' && option.args.length <= 3);
  return {
    file,
    line,
    name,
    args,
    plugin,
    options: options.filter((option) => !isAccess(option)).map(copyOf),
  };
}

export function portable(block: OfferedBlock): OfferedBlock {
  const shaping = block.directives.filter(({ name }) => traitsOf(name).onNode !== 'omitted');
  const { directives, ...rest } = withhold({ ...block, directives: shaping }, objectionTo);
  return { ...rest, directives: directives.map(copyOf) };
}

/** None of them reads a file or holds a secret. */
export function portableServerWide(lines: readonly Directive[] = []): Directive[] {
  return lines.filter(({ name }) => traitsOf(name).isServerWide).map(copyOf);
}
