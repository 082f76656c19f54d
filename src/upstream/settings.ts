import type { OnReadOpts, Socket } from 'node:net';
import type { HostPort } from '../base/address.ts';
import type { Runtime } from '../base/runtime.ts';
import type { OpenLink } from '../transport/datagram-link.ts';
import type { LowerName } from '../wire/name.ts';
import type { RateLimits } from './admission/rate-limits.ts';
import type { UpstreamChannel } from './exchange/channel.ts';
import type { UpstreamMetrics } from './metrics.ts';

/** To an upstream that speaks TLS or HTTPS, both mean that. */
export type Transport = 'udp' | 'tcp';

export type UpstreamPolicy = 'random' | 'round_robin' | 'sequential';

export type DohMethod = 'GET' | 'POST';

/** `host` is an IP address, perhaps with an IPv6 zone. */
export interface Target extends HostPort {
  /** Set for DNS over TLS or HTTPS: the name, or the address, that the certificate must hold. */
  readonly tlsName: string | undefined;
  /** Set for DNS over HTTPS. */
  readonly httpPath?: string | undefined;
  /** The resolv.conf that named it, if any. */
  readonly file: string | undefined;
}

/** Emits `secureConnect` once the peer has proved its name, and `error` if it cannot. */
export type ConnectTls = (target: Target, sourceAddress: string | undefined, onread?: OnReadOpts) => Socket;

/** Plain data, so two equal sets have equal JSON. Times are in milliseconds; no limit is infinity. */
export interface ForwardSettings {
  readonly policy: UpstreamPolicy;
  /** Undefined follows the client. */
  readonly transport: Transport | undefined;
  readonly maxConcurrent: number;
  /** Packets in any second. */
  readonly maxRate: number;
  readonly healthInterval: number;
  readonly healthName: LowerName;
  readonly healthRecursion: boolean;
  /** Zero turns health checks off. */
  readonly maxFails: number;
  readonly failFast: boolean;
  readonly readTimeout: number;
  /** Undefined is twice the number of upstreams. */
  readonly maxAttempts: number | undefined;
  readonly idleTimeout: number;
  readonly maxAge: number;
  readonly maxIdleConnections: number;
  readonly failoverRcodes: readonly number[];
  readonly sourceAddress: string | undefined;
  readonly dohMethod: DohMethod;
}

/** What the upstreams of one `forward` have in common. */
export interface UpstreamContext {
  readonly runtime: Runtime;
  readonly settings: ForwardSettings;
  readonly openLink: OpenLink;
  /** The open connections of the whole server. */
  readonly connections: { weight: number };
  readonly rateLimits: RateLimits;
  /** Required if any upstream speaks TLS. It is passed in so that TLS is loaded only then. */
  readonly connectTls: ConnectTls | undefined;
  /** Likewise for HTTPS. */
  readonly HttpsChannel: ChannelClass | undefined;
}

export type ChannelClass = new (
  target: Target,
  context: UpstreamContext,
  metrics: UpstreamMetrics,
) => UpstreamChannel;
