import type { SecureContextOptions, TLSSocket, TlsOptions } from 'node:tls';
import type { Query } from './query.ts';
import type { Trail } from './trail.ts';

export interface TcpLimits {
  /** Milliseconds that a new connection has for its first query, and any query has to arrive whole. */
  readTimeout: number;
  /** Milliseconds that replies may wait for the client to read them. */
  writeTimeout: number;
  idleTimeout: number;
  /** Per connection. */
  maxQueries: number;
}

export interface ListenerTls
  extends SecureContextOptions,
    Pick<TlsOptions, 'requestCert' | 'rejectUnauthorized'> {
  /** Asked after the handshake. A client that it turns down is disconnected before any query is read. */
  readonly admits?: (client: TLSSocket) => boolean;
}

export interface View {
  readonly name: string;
  matches(query: Query, trail: Trail): boolean;
}

/** What directives decide about a block apart from its chain. They fill it in while they are configured. */
export interface BlockSettings {
  /** IP addresses as text. A block without `bind` has none, and listens on all. */
  readonly bindAddresses: string[];
  /** Where blocks share a listener, the last one that sets a limit decides. */
  readonly tcpLimits: Partial<TcpLimits>;
  /** Where blocks share a listener, the largest number decides. */
  udpSockets: number;
  tls: ListenerTls | undefined;
  view: View | undefined;
  /** The base of relative paths. */
  root: string;
  /** Lets classes other than IN into every block of the listener. */
  allowsAnyClass: boolean;
}
