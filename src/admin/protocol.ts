import type { Findings, FleetFindings, Inquiry } from '../chain/findings.ts';
import type { ServerBlock } from '../corefile/corefile.ts';
import type { ForwardStatus } from '../upstream/status.ts';
import type { NodeStatus } from './node-status.ts';
import type { CacheEntry, ExplainRequest, Explanation, Traffic } from './reports.ts';

/**
 * A command connects, sends one line of JSON, and reads lines of JSON until `end` or `error`. An empty
 * line says that the server is still at work. Everything here is plain data.
 */
export interface Requests {
  /** One item. A digest takes a walk over the whole cluster, so it is made only on request. */
  readonly status: { readonly input: { readonly digest?: boolean }; readonly item: Status };
  /** Each name of the cluster, with each type that it has records of. */
  readonly names: { readonly input: object; readonly item: NamedQuestion };
  /** One item. */
  readonly explain: { readonly input: ExplainRequest; readonly item: Explanation };
  /** One item for each interval, in milliseconds, until the command hangs up. */
  readonly top: {
    readonly input: { readonly interval: number; readonly rows: number };
    readonly item: Traffic;
  };
  /** One item: what this server remembers or, on a relay with `fleet`, what all of them do. */
  readonly findings: {
    readonly input: Inquiry & { readonly fleet: boolean };
    readonly item: Findings & Partial<FleetFindings>;
  };
  /** The entries at and below a name. */
  readonly cacheDump: { readonly input: { readonly name: string }; readonly item: CacheEntry };
  readonly cacheFlush: {
    readonly input: { readonly name: string; readonly subtree: boolean };
    readonly item: { readonly name: string; readonly flushed: number; readonly isClusterName: boolean };
  };
}

export type RequestName = keyof Requests;
export type InputOf<Name extends RequestName> = Requests[Name]['input'];
export type ItemOf<Name extends RequestName> = Requests[Name]['item'];

export type ResponseLine<Item> =
  { readonly item: Item } | { readonly error: string } | { readonly end: true };

export const MAX_REQUEST_BYTES = 16 * 1024;

export interface NamedQuestion {
  readonly name: string;
  /** Such as `AAAA`. */
  readonly type: string;
}

export interface ListenerStatus {
  /** Such as `dns://:53`. */
  readonly server: string;
  readonly scheme: 'dns' | 'tls';
  /** Empty for every local address. */
  readonly host: string;
  readonly port: number;
  readonly zones: readonly string[];
}

export interface ClusterStatus {
  readonly zones: readonly string[];
  readonly primaryZone: string;
  /** Where the data comes from, in words. */
  readonly origin: string;
  readonly synced: boolean;
  readonly ageSeconds: number;
  /** The server's own, by which the Service in front of it and its replicas can be found. */
  readonly localAddresses: readonly string[];
  /** Equal for servers that hold the same Services and ready endpoints. Absent before the first sync. */
  readonly digest?: { readonly value: string; readonly services: number; readonly endpoints: number };
}

export interface Sample {
  readonly name: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly value: number;
}

export interface Status {
  readonly version: string;
  readonly pid: number;
  readonly uptimeSeconds: number;
  readonly corefile: {
    /** Absolute, or `stdin`. */
    readonly path: string;
    readonly hash: string;
    readonly warnings: readonly string[];
    /** As they are served, whatever the file says by now. */
    readonly blocks: readonly ServerBlock[];
  };
  readonly listeners: readonly ListenerStatus[];
  /** One for each `forward` line. */
  readonly forwards: readonly ForwardStatus[];
  /** One for each `kubernetes` directive. */
  readonly clusters: readonly ClusterStatus[];
  readonly node?: NodeStatus;
  /** Every counter and gauge, with or without `prometheus`. Only the counts of queries need that directive. */
  readonly metrics: readonly Sample[];
}
