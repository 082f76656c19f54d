import { formatHostPort, parseAddress, parseHostPort } from '../base/address.ts';
import { isReverse } from '../cluster/names/name-parts.ts';
import type { ServerBlock } from '../corefile/corefile.ts';
import type { Directive, Place } from '../corefile/directive.ts';
import { plainUpstream } from '../relay/portable.ts';
import { isWithin, type LowerName, ROOT, toName } from '../wire/name.ts';
import { IPV4_REVERSE_ZONE, IPV6_REVERSE_ZONE } from '../wire/reverse-name.ts';
import type { CorefileSettings } from './settings.ts';

/**
 * Makes a Corefile that was written for a cache fit for a node. Such a file forwards the cluster's
 * zones to the central servers behind `cache`, which is where stale cluster names come from.
 */

export type AdaptSettings = Pick<
  CorefileSettings,
  'localAddresses' | 'nodeAddresses' | 'centralAddress' | 'clusterDomain' | 'fallback'
>;

export interface Adapted {
  readonly blocks: readonly ServerBlock[];
  /** The `forward` lines of `blocks` that lead to the central servers and nowhere else. */
  readonly centralLines: ReadonlySet<Directive>;
  /** The words that name the central servers in a `forward`. None is an address of this node. */
  readonly centralServers: readonly string[];
  /** The cluster's domain, if some block forwards it and has no `kubernetes` of its own. */
  readonly forwardedDomain: LowerName | undefined;
}

export const USUAL_DOMAIN = toName('cluster.local');
const REVERSE_ZONES = [IPV4_REVERSE_ZONE, IPV6_REVERSE_ZONE];

export function makeDirective(
  { file, line }: Place,
  [name = '', ...args]: readonly string[],
  plugin: string = name,
): Directive {
  return { file, line, name, args, options: [], plugin };
}

export const named = (block: ServerBlock, name: string): Directive[] =>
  block.directives.filter((directive) => directive.name === name);
export const zonesOf = (block: ServerBlock): LowerName[] => block.keys.map(({ zone }) => zone);
/** Equal for every spelling of one address. */
const identity = (server: string): string => parseAddress(plainUpstream(server) ?? '') ?? server;
const upstreamsOf = (block: ServerBlock): string[] =>
  named(block, 'forward').flatMap(({ args }) => args.slice(1).map(identity));

/** Whether a query to this upstream of a `forward` would come back to the node. */
export function isOwnAddress(server: string, { localAddresses, nodeAddresses }: AdaptSettings): boolean {
  const port = parseHostPort(server.replace(/^dns:\/\//, ''), 53)?.port ?? 53;
  return (
    port === 53 && [...localAddresses, ...nodeAddresses].some((own) => identity(own) === identity(server))
  );
}

/** The stock template and its relatives begin with the cluster's domain. */
function findClusterDomain(blocks: readonly ServerBlock[], { centralAddress }: AdaptSettings): LowerName {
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
      makeDirective(directive, ['disable', kind, ...clusterZones], 'cache'),
    );
    return { ...directive, options: [...directive.options, ...disabled] };
  });
}

/** The node's own addresses get what the first local address gets. */
function withNodeAddresses(
  block: ServerBlock,
  { localAddresses, nodeAddresses }: AdaptSettings,
): ServerBlock {
  const binds = named(block, 'bind');
  const bound = binds.flatMap(({ args }) => args.map(identity));
  const missing = nodeAddresses.filter((address) => !bound.includes(identity(address)));
  const [bind] = binds;
  if (!bind || missing.length === 0 || !bound.includes(identity(localAddresses[0] ?? ''))) return block;
  return { ...block, directives: [...block.directives, makeDirective(bind, ['bind', ...missing])] };
}

export function adaptCorefile(blocks: readonly ServerBlock[], settings: AdaptSettings): Adapted {
  const domain = settings.clusterDomain ?? findClusterDomain(blocks, settings);
  const clusterZones = [domain, ...REVERSE_ZONES];
  const service = settings.centralAddress === undefined ? [] : [settings.centralAddress];
  const isCache = (block: ServerBlock): boolean => named(block, 'kubernetes').length === 0;
  const central = new Set([
    ...blocks.filter((block) => isCache(block) && zonesOf(block).includes(domain)).flatMap(upstreamsOf),
    ...service.map(identity),
  ]);
  const isForeign = (server: string): boolean => !isOwnAddress(server, settings);
  const firstForeign = (...choices: (readonly string[])[]): readonly string[] =>
    choices.map((servers) => servers.filter(isForeign)).find(({ length }) => length > 0) ?? [];
  const otherWays = firstForeign(service, settings.fallback.map(formatHostPort));
  const forwardsCluster = (block: ServerBlock): boolean =>
    isCache(block) &&
    upstreamsOf(block).some((server) => central.has(server)) &&
    zonesOf(block).some((zone) =>
      clusterZones.some((other) => isWithin(zone, other) || isWithin(other, zone)),
    );
  const centralLines = new Set<Directive>();

  function noteIfCentral(directive: Directive): Directive {
    const [from = '', ...servers] = directive.args;
    const passesOn = directive.options.some(({ name }) => name.startsWith('next'));
    const isCentral = servers.length > 0 && servers.every((server) => central.has(identity(server)));
    if (directive.name !== 'forward' || passesOn || !isCentral) return directive;
    const foreign = firstForeign(servers, otherWays);
    const line = foreign.length > 0 ? { ...directive, args: [from, ...foreign] } : directive;
    centralLines.add(line);
    return line;
  }

  function adapt(block: ServerBlock): ServerBlock {
    const directives = forwardsCluster(block) ? withoutCache(block, clusterZones) : block.directives;
    return { ...block, directives: isCache(block) ? directives.map(noteIfCentral) : directives };
  }

  const adapted = blocks.map((block) => withNodeAddresses(adapt(block), settings));
  return {
    blocks: adapted,
    centralLines,
    centralServers: firstForeign([...centralLines][0]?.args.slice(1) ?? [], otherWays),
    forwardedDomain: blocks.some(forwardsCluster) ? domain : undefined,
  };
}
