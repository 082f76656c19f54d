import { type Address, parseAddress, unmapped } from '../../base/address.ts';
import type { ObjectName } from '../../cluster/objects.ts';
import type { DependencyTracker } from '../../cluster/view.ts';
import type { LowerName } from '../../wire/name.ts';
import type { ResourceName } from './options.ts';

export interface Targets {
  readonly addresses: readonly Address[];
  /** Names whose addresses count too. */
  readonly aliases: readonly LowerName[];
}

/** What one object says of one name. */
export interface Claim extends Targets {
  readonly resource: ResourceName;
  readonly object: ObjectName;
  readonly created: number;
  readonly texts?: readonly string[];
  /** Set if the targets are those of a load balancer in front of some Service: the ports that clients go to. */
  readonly ports?: readonly number[];
  /** Why it has no targets, where that is not for lack of an address. */
  readonly obstacle?: string;
}

export interface Resource {
  /** The kinds that it has yet to read. */
  awaited(reader: DependencyTracker): readonly string[];
  namespacesBelow(name: LowerName): Iterable<string>;
  /** `host` is how objects spell `name`: it may be a wildcard, or lack the zone. The caller depends on `host`. */
  claimsOf(host: LowerName, name: LowerName, reader: DependencyTracker): Claim[];
}

export const NO_TARGETS: Targets = { addresses: [], aliases: [] };

/** Reads what `targetsOf` wrote. */
export function parseTargets(items: readonly string[]): Targets {
  return {
    addresses: items.flatMap((item) => parseAddress(item) ?? []).map(unmapped),
    aliases: items.filter((item) => item.endsWith('.')) as LowerName[],
  };
}

export function joinTargets(parts: readonly Targets[]): Targets {
  return {
    addresses: [...new Set(parts.flatMap(({ addresses }) => addresses))],
    aliases: [...new Set(parts.flatMap(({ aliases }) => aliases))],
  };
}

export const titleOf = ({ resource, object: { namespace, name } }: Claim): string =>
  `${resource} ${namespace}${namespace && '/'}${name}`;
