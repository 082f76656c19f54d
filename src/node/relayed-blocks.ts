import { isLoopback } from '../base/address.ts';
import { copiesOf, DISK, type FileSource } from '../base/data-files.ts';
import { isSlot, type Slot } from '../chain/order.ts';
import type { Query } from '../chain/query.ts';
import type { ServerBlock } from '../corefile/corefile.ts';
import type { Directive, Place } from '../corefile/directive.ts';
import type { OfferedBlock, OfferedCorefile, Withheld } from '../relay/offer.ts';
import { plainUpstream, portable, RESOLV_CONF, upstreamsOf, withhold, zonesIn } from '../relay/portable.ts';
import { RecordType } from '../wire/constants.ts';
import { closestZone, type LowerName, ROOT, toName } from '../wire/name.ts';
import { type AdaptSettings, isOwnAddress } from './adapt-corefile.ts';

/** The inner server that runs the central Corefile. */
export const RELAYED = 'central Corefile';

/** Queries that a node cannot answer exactly, once they have come as far as the directive `before`. */
export interface Gap extends Place {
  readonly before: Slot;
  readonly reason: string;
  takes(query: Query): boolean;
}

export interface RelayedBlock {
  readonly block: ServerBlock;
  readonly gaps: readonly Gap[];
}

export interface RelayedSettings extends AdaptSettings {
  /** The relay runs in this network namespace, so a loopback upstream means the same to both. */
  readonly sharesLoopback: boolean;
}

function filesOf(offer: OfferedCorefile): FileSource {
  const copies = copiesOf(new Map(Object.entries(offer.files)), 'the relay has not read it');
  return { ...copies, read: (path, maxBytes) => (path === RESOLV_CONF ? DISK : copies).read(path, maxBytes) };
}

/** The node's template may well have the same path as the central Corefile. */
const centralPlace = ({ file, line }: Place): Place => ({ file: `central:${file}`, line });
export const asCentral = (directive: Directive): Directive => ({
  ...directive,
  ...centralPlace(directive),
  options: directive.options.map(asCentral),
});

function objectionTo(line: Directive, settings: RelayedSettings): string | undefined {
  for (const server of upstreamsOf(line)) {
    if (isOwnAddress(server, settings)) return `the upstream ${server} is this node itself`;
    if (isLoopback(plainUpstream(server) ?? '') && !settings.sharesLoopback)
      return `the upstream ${server} is on the central servers' loopback`;
  }
  return undefined;
}

function gapOf(withheld: Withheld, kept: readonly Directive[]): Gap {
  const { name, types, reason } = withheld;
  const keeps = (other: string): boolean => kept.some((line) => line.name === other);
  // Without the `forward` behind them, these would take themselves for the block's end and refuse other names.
  const isWide = name === 'forward' && !keeps('forward') && ['file', 'auto'].some(keeps);
  const zones = isWide ? [ROOT] : withheld.zones.map(toName);
  return {
    ...centralPlace(withheld),
    // The node's cache stands just ahead of `forward`, and must not see these. A newer relay may know more directives.
    before: name === 'forward' || name === 'alternate' ? 'loop' : isSlot(name) ? name : 'root',
    reason,
    takes: (query) => closestZone(query.name, zones) !== undefined && (types?.includes(query.type) ?? true),
  };
}

/** A zone's name server is whichever server is asked, and for pods that is not the node. */
function nameServerGaps(directive: Directive, blockZones: readonly LowerName[]): Gap[] {
  const { name, args, options } = directive;
  if (name !== 'kubernetes' && name !== 'k8s_external' && name !== 'multicluster') return [];
  const zones = args.length > 0 ? zonesIn(args) : blockZones;
  const apex = options.findLast((option) => option.name === 'apex')?.args[0] ?? 'dns';
  const prefix = name === 'k8s_external' ? `ns1.${apex}` : 'ns.dns';
  const hosts = zonesIn(zones.map((zone) => `${prefix}.${zone.slice(0, -1)}`));
  return [
    {
      ...centralPlace(directive),
      before: name,
      reason: "the zone's name server is the central server itself",
      takes: (query) =>
        hosts.includes(query.name) || (query.type === RecordType.NS && zones.includes(query.name)),
    },
  ];
}

/** @throws if the offer is malformed. */
export function relayedBlocks(offer: OfferedCorefile, settings: RelayedSettings): RelayedBlock[] {
  const files = filesOf(offer);
  return offer.blocks.map((offered: OfferedBlock): RelayedBlock => {
    const { directives, withheld, root } = withhold(portable(offered), (line) => objectionTo(line, settings));
    const place = centralPlace(offered);
    const zones = offered.zones.map(toName);
    const keys = zones.map((zone) => ({ ...place, scheme: 'dns' as const, zone, port: 53 }));
    return {
      block: {
        ...place,
        keys,
        directives: directives.map(asCentral),
        inner: RELAYED,
        remote: { files, root },
      },
      gaps: [
        ...withheld.map((line) => gapOf(line, directives)),
        ...directives.flatMap((directive) => nameServerGaps(directive, zones)),
      ],
    };
  });
}
