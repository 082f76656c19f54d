import type { HostPort } from '../base/address.ts';
import type { ObjectName } from '../cluster/objects.ts';
import type { LowerName } from '../wire/name.ts';
import type { BackEnd } from './iptables.ts';

/** Addresses are text in their usual form. Times are in milliseconds. */
export interface NetworkSettings {
  /** Put on the interface. */
  readonly localAddresses: readonly string[];
  /** Already the node's. */
  readonly nodeAddresses: readonly string[];
  /** The networks that may ask `nodeAddresses`. */
  readonly clients: readonly string[];
  /** Undefined if someone else provides the addresses. */
  readonly interfaceName: string | undefined;
  readonly setUpRules: boolean;
  /** Undefined to detect it. */
  readonly backEnd: BackEnd | undefined;
  /** That of `-dns.port`. */
  readonly port: number;
  readonly healthPort: number;
  readonly syncInterval: number;
  readonly skipTeardown: boolean;
  /** The central servers' cluster IP, if kubelet passed it on. */
  readonly centralAddress: string | undefined;
  /** Central servers that the operator named, in place of finding them. */
  readonly fallback: readonly HostPort[];
}

export interface CorefileSettings {
  readonly templatePath: string;
  /** Where the rendered Corefile is written; without a template, where the Corefile is read. */
  readonly corefilePath: string;
  readonly kubeDnsDirectory: string;
  readonly localAddresses: readonly string[];
  readonly nodeAddresses: readonly string[];
  readonly centralAddress: string | undefined;
  /** Undefined to take it from the Corefile. */
  readonly clusterDomain: LowerName | undefined;
  readonly fallback: readonly HostPort[];
  readonly hasRelay: boolean;
}

export interface NodeSettings extends NetworkSettings, CorefileSettings {
  readonly centralService: ObjectName;
  readonly metricsAddress: HostPort | undefined;
  readonly completeSearchPath: boolean;
  readonly probeDirectory: string | undefined;
}
