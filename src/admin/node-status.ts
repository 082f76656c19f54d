import type { HostPort } from '../base/address.ts';
import type { Capability } from '../chain/plugin.ts';
import type { LowerName } from '../wire/name.ts';

/** How a node stands to the central servers. */
export interface NodeStatus {
  /** Where they can be asked. None is an address of the node. */
  readonly central: readonly HostPort[];
  /** Why it does not run their Corefile, although its template sends names to them. */
  readonly absence?: string | undefined;
  /** The relay has a newer Corefile than the node runs. */
  readonly isBehind: boolean;
  /** Lines of the central Corefile that the template keeps pods from meeting, in words. */
  readonly bypassed: readonly string[];
  /** Lines of it whose queries go to the central servers, in words. */
  readonly leftToCentral: readonly string[];
  /** Names that the central Corefile mentions. */
  readonly mentioned: readonly LowerName[];
  /** Zones that the template gives to the central servers, and zones that it keeps. The closest one decides. */
  readonly zones: Readonly<Record<LowerName, boolean>>;
}

/** Provided by `truename node`. */
export const NODE_STATUS: Capability<() => NodeStatus> = { name: 'node status' };
