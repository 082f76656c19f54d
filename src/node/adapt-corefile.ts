import { parseAddress, parseHostPort } from '../base/address.ts';
import type { ServerBlock } from '../corefile/corefile.ts';
import type { Directive, Place } from '../corefile/directive.ts';
import { isWithin, type LowerName, ROOT, toName } from '../wire/name.ts';
import { IPV4_REVERSE_ZONE, IPV6_REVERSE_ZONE } from '../wire/reverse-name.ts';
import type { CorefileSettings } from './settings.ts';

/**
 * Makes a Corefile that was written for a cache fit for a node. Such a file forwards the cluster's
 * zones to the central servers behind `cache`, which is where stale cluster names come from.
 */

type Settings = Pick<
  CorefileSettings,
  'localAddresses' | 'nodeAddresses' | 'centralAddress' | 'clusterDomain' | 'hasRelay'
>;

export interface Adapted {
  readonly blocks: readonly ServerBlock[];
  /** The cluster's domain, if some block forwards it and has no `kubernetes` of its own. */
  readonly forwardedDomain: LowerName | undefined;
  /** Some block listens on every address. */
  readonly wildcard: boolean;
}

export const USUAL_DOMAIN = toName('cluster.local');
const REVERSE_ZONES = [IPV4_REVERSE_ZONE, IPV6_REVERSE_ZONE];

export function makeDirective(
  { file, line }: Place,
  [name = '', ...args]: readonly string[],
  options: readonly (readonly string[])[] = [],
  plugin: string = name,
): Directive {
  const lines = options.map((words) => makeDirective({ file, line }, words, [], plugin));
  return { file, line, name, args, options: lines, plugin };
}

const named = (block: ServerBlock, name: string): Directive[] =>
  block.directives.filter((directive) => directive.name === name);
const zonesOf = (block: ServerBlock): LowerName[] => block.keys.map(({ zone }) => zone);
const isReverse = (zone: LowerName): boolean => REVERSE_ZONES.some((reverse) => isWithin(zone, reverse));
/** Equal for every spelling of one address. */
const identity = (server: string): string => parseAddress(parseHostPort(server, 53)?.host ?? '') ?? server;
const upstreamsOf = (block: ServerBlock): string[] =>
  named(block, 'forward').flatMap(({ args }) => args.slice(1).map(identity));

/** The stock template and its relatives begin with the cluster's domain. */
function findClusterDomain(blocks: readonly ServerBlock[], { centralAddress }: Settings): LowerName {
  const [first] = blocks;
  if (!first || blocks.some((block) => zonesOf(block).includes(USUAL_DOMAIN))) return USUAL_DOMAIN;
  const central = new Set(centralAddress === undefined ? [] : [identity(centralAddress)]);
  for (const block of blocks) {
    if (zonesOf(block).includes(IPV4_REVERSE_ZONE))
      for (const server of upstreamsOf(block)) central.add(server);
  }
  const goesToCentral = upstreamsOf(first).some((server) => central.has(server));
  return (goesToCentral && zonesOf(first).find((zone) => zone !== ROOT && !isReverse(zone))) || USUAL_DOMAIN;
}

function withoutCache(block: ServerBlock, clusterZones: readonly LowerName[]): Directive[] {
  const onlyCluster = zonesOf(block).every((zone) => clusterZones.some((outer) => isWithin(zone, outer)));
  return block.directives.flatMap((directive) => {
    if (directive.name !== 'cache') return directive;
    if (onlyCluster) return [];
    const disabled = ['success', 'denial'].map((kind) =>
      makeDirective(directive, ['disable', kind, ...clusterZones], [], 'cache'),
    );
    return { ...directive, options: [...directive.options, ...disabled] };
  });
}

/** What kubeadm's Corefile says, and so most likely the central servers'. */
function kubernetesDirective(place: Place, domain: LowerName): Directive {
  return makeDirective(
    place,
    ['kubernetes', domain, ...REVERSE_ZONES],
    [
      ['pods', 'insecure'],
      ['fallthrough', ...REVERSE_ZONES],
    ],
  );
}

/** The node's own addresses get what the first local address gets. */
function withNodeAddresses(block: ServerBlock, { localAddresses, nodeAddresses }: Settings): ServerBlock {
  const binds = named(block, 'bind');
  const bound = binds.flatMap(({ args }) => args.map(identity));
  const missing = nodeAddresses.filter((address) => !bound.includes(identity(address)));
  const [bind] = binds;
  if (!bind || missing.length === 0 || !bound.includes(identity(localAddresses[0] ?? ''))) return block;
  return { ...block, directives: [...block.directives, makeDirective(bind, ['bind', ...missing])] };
}

function bindsWildcard(block: ServerBlock): boolean {
  const bound = named(block, 'bind').flatMap(({ args }) => args);
  const everywhere = bound.length === 0 || bound.includes('0.0.0.0') || bound.includes('::');
  return everywhere && block.keys.some(({ port }) => port === 53);
}

export function adaptCorefile(blocks: readonly ServerBlock[], settings: Settings): Adapted {
  const domain = settings.clusterDomain ?? findClusterDomain(blocks, settings);
  const clusterZones = [domain, ...REVERSE_ZONES];
  const central = new Set([
    ...blocks.filter((block) => zonesOf(block).includes(domain)).flatMap(upstreamsOf),
    ...(settings.centralAddress === undefined ? [] : [identity(settings.centralAddress)]),
  ]);
  const forwardsCluster = (block: ServerBlock): boolean =>
    named(block, 'kubernetes').length === 0 &&
    upstreamsOf(block).some((server) => central.has(server)) &&
    zonesOf(block).some((zone) =>
      clusterZones.some((other) => isWithin(zone, other) || isWithin(other, zone)),
    );

  function adapt(block: ServerBlock): ServerBlock {
    if (!forwardsCluster(block)) return block;
    const directives = withoutCache(block, clusterZones);
    // A block for a part of the domain is an exception that the operator made, so it is still forwarded.
    const isException = zonesOf(block).every((zone) => zone !== domain && isWithin(zone, domain));
    if (settings.hasRelay && !isException) directives.push(kubernetesDirective(block, domain));
    return { ...block, directives };
  }

  return {
    blocks: blocks.map((block) => withNodeAddresses(adapt(block), settings)),
    forwardedDomain: blocks.some(forwardsCluster) ? domain : undefined,
    wildcard: blocks.some(bindsWildcard),
  };
}
