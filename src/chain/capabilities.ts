import type { Directive } from '../corefile/directive.ts';
import type { ResourceRecord } from '../wire/message.ts';
import type { LowerName } from '../wire/name.ts';
import type { ClientUse } from './order.ts';
import type { Capability, Fact } from './plugin.ts';
import type { Query } from './query.ts';
import type { Trail, Viewer } from './trail.ts';

/** From a directive whose use of the client depends on its lines. Read by a relay and by a node. */
export const CLIENT_USE: Fact<ClientUse> = { name: 'client use' };

/** The lines that decide what upstreams are asked. `cache` keeps its entries over a reload that leaves them alone. */
export const UPSTREAM_RULES: Fact<readonly Directive[]> = { name: 'upstream rules' };

/** Read by `autopath`. */
export const WATCHES_PODS: Fact<boolean> = { name: 'watches pods' };

export interface Readiness {
  readonly plugin: string;
  isReady(): boolean;
}

/** Read by `ready`. */
export const READINESS: Capability<Readiness> = { name: 'readiness' };

export interface ZoneSource {
  /** The zone's SOA and, read lazily, all its other records. Undefined unless `zone` is an apex that it serves. */
  read(
    zone: LowerName,
    viewer?: Viewer,
  ): { soa: ResourceRecord; records: Iterable<ResourceRecord> } | undefined;
  /** Lets `transfer` announce changes to zones that its own line does not name. */
  apexes?(): Iterable<LowerName>;
}

/** Read by `transfer`. */
export const ZONE_SOURCE: Capability<ZoneSource> = { name: 'zone source' };

/** Calls `trail.setLabel` for each label that it offers. */
export type LabelProvider = (query: Query, trail: Trail) => void;

/** Read by `metadata`. */
export const LABEL_PROVIDER: Capability<LabelProvider> = { name: 'label provider' };

/** Read by `health`. It gives the reason while clients get no answers. */
export const HEALTH: Capability<() => string | undefined> = { name: 'health' };

/** Runs all of a block's label providers. `view` reads it, since it decides before the chain begins. */
export const LABEL_COLLECTOR: Capability<LabelProvider> = { name: 'label collector' };
