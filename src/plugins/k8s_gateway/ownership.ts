import { inZone } from '../../cluster/names/name-parts.ts';
import type { DependencyTracker } from '../../cluster/view.ts';
import { closestZone, isWithin, type LowerName, parentOf, ROOT } from '../../wire/name.ts';
import { type Claim, joinTargets, type Targets, titleOf } from './claim.ts';
import { type GatewayOptions, PLUGIN } from './options.ts';
import type { Resources } from './resources.ts';

const MAX_EXPLAINED = 10;

export interface Records extends Targets {
  readonly texts: readonly string[];
}

const hasTargets = ({ addresses, aliases }: Targets): boolean => addresses.length + aliases.length > 0;

/** A Node has no namespace. The object is left open, so that none passes for `kubernetes.default`. */
const isSeen = (namespace: string, { viewer }: DependencyTracker): boolean =>
  namespace === '' || !viewer?.hides(namespace, '*');

/** Creation times are in whole seconds. Names settle a tie, so that every replica decides alike. */
const olderOf = (one: Claim, other: Claim): Claim =>
  (one.created - other.created || (one.object.namespace <= other.object.namespace ? -1 : 1)) < 0
    ? one
    : other;

/** Many objects with one host read the same things, and a trail takes only so many. */
function onceEach(trail: DependencyTracker): DependencyTracker {
  const keys = new Set<string>();
  return {
    explain: trail.explain,
    viewer: trail.viewer,
    dependOn(key): void {
      if (!keys.has(key)) trail.dependOn(key);
      keys.add(key);
    },
  };
}

/** An object may leave out the zone. */
function spellingsOf(name: LowerName, zone: LowerName): LowerName[] {
  const short = name.slice(0, -zone.length) as LowerName;
  return zone === ROOT || name === zone || short === '*.' || isWithin(short, zone) ? [name] : [name, short];
}

/** Decides whose a name is, and what it then resolves to. */
export class Ownership {
  readonly #resources: Resources;
  readonly #options: GatewayOptions;

  constructor(resources: Resources, options: GatewayOptions) {
    this.#resources = resources;
    this.#options = options;
  }

  /** The kinds that have not been read, so that a missing name may yet exist. */
  awaited(reader: DependencyTracker): string[] {
    const { all, balancers } = this.#resources;
    return [...new Set([...all, ...(balancers ? [balancers] : [])].flatMap((each) => each.awaited(reader)))];
  }

  /** Undefined if no object has the name. A wildcard stands for one label. */
  recordsOf(name: LowerName, zone: LowerName, trail: DependencyTracker): Records | undefined {
    const reader = onceEach(trail);
    let claims = this.#winners(spellingsOf(name, zone), name, zone, reader);
    if (claims.length === 0 && name !== zone)
      claims = this.#winners(spellingsOf(inZone('*', parentOf(name)), zone), name, zone, reader);
    if (claims.length === 0) return undefined;
    const texts = [...new Set(claims.flatMap((claim) => claim.texts ?? []))];
    return { ...this.#targetsOf(claims, reader), texts };
  }

  /** After `recordsOf`, whose reads cover this one. */
  hasBelow(name: LowerName, zone: LowerName, reader: DependencyTracker): boolean {
    const [, short] = spellingsOf(name, zone);
    // Without the zone only a namespace counts, or every outside host would put its parents into the zone.
    const names = short && parentOf(short) === ROOT ? [name, short] : [name];
    for (const resource of this.#resources.all) {
      for (const each of names)
        for (const namespace of resource.namespacesBelow(each)) if (isSeen(namespace, reader)) return true;
    }
    return false;
  }

  #winners(
    hosts: readonly LowerName[],
    name: LowerName,
    zone: LowerName,
    reader: DependencyTracker,
  ): Claim[] {
    const claims: Claim[] = [];
    for (const host of hosts) reader.dependOn(host);
    for (const resource of this.#resources.all) {
      // Half of a list could give the name to the wrong namespace.
      if (resource.awaited(reader).length > 0) continue;
      for (const host of hosts) {
        for (const claim of resource.claimsOf(host, name, reader))
          if (isSeen(claim.object.namespace, reader)) claims.push(claim);
      }
    }
    if (claims.length === 0) return claims;
    const valid = claims.filter((claim) => this.#objectionTo(claim, name, zone) === undefined);
    const oldest = valid.length > 0 ? valid.reduce(olderOf) : undefined;
    const own = valid.filter(({ object }) => object.namespace === oldest?.object.namespace);
    // Text does not hide another resource's addresses.
    const first = own.find(hasTargets)?.resource;
    const winners = own.filter((claim) => claim.resource === first || !hasTargets(claim));
    if (reader.explain) {
      const losers = claims.filter((claim) => !valid.includes(claim) || !own.includes(claim));
      for (const claim of winners.slice(0, MAX_EXPLAINED))
        reader.explain(PLUGIN, `${titleOf(claim)} has ${hosts[0]}`);
      for (const claim of losers.slice(0, MAX_EXPLAINED)) {
        const reason = this.#objectionTo(claim, name, zone) ?? `${titleOf(oldest as Claim)} is older`;
        reader.explain(PLUGIN, `${titleOf(claim)} claims ${hosts[0]} in vain, since ${reason}`);
      }
    }
    return winners;
  }

  #objectionTo(claim: Claim, name: LowerName, zone: LowerName): string | undefined {
    const { grants, apex, secondary } = this.#options;
    const { namespace } = claim.object;
    // The Corefile itself names these Services, and a Node has no namespace.
    const isNameServer = (labels: string | undefined): boolean =>
      labels === `${claim.object.name}.${namespace}` && name === inZone(labels, zone);
    const isExempt = grants.size === 0 || namespace === '' || isNameServer(apex) || isNameServer(secondary);
    if (!isExempt && closestZone(name, grants.get(namespace) ?? []) === undefined)
      return `no "grant" gives the name to the namespace ${namespace}`;
    return hasTargets(claim) || claim.texts?.length ? undefined : (claim.obstacle ?? 'it has no address');
  }

  #targetsOf(claims: readonly Claim[], reader: DependencyTracker): Targets {
    const { balancers } = this.#resources;
    const targets = joinTargets(claims);
    const ports = claims.flatMap((claim) => claim.ports ?? []);
    if (!balancers || ports.length === 0 || balancers.awaited(reader).length > 0) return targets;
    return balancers.behind(targets, ports, reader, ({ namespace, name }, target) =>
      reader.explain?.(PLUGIN, `the Service ${namespace}/${name} is behind ${target}`),
    );
  }
}
