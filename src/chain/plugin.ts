import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import type { SecureContextOptions, TLSSocket, TlsOptions } from 'node:tls';
import type { HostPort } from '../base/address.ts';
import type { DataFiles } from '../base/data-files.ts';
import type { Runtime } from '../base/runtime.ts';
import type { ServerKey } from '../corefile/corefile.ts';
import type { Directive } from '../corefile/directive.ts';
import type { LowerName } from '../wire/name.ts';
import type { Observer } from './exchange.ts';
import type { Slot } from './order.ts';
import type { Query } from './query.ts';
import type { Reply } from './reply.ts';
import type { Handler, Route, Trail } from './trail.ts';

/**
 * The export `configure` of `plugins/<directive>/plugin.ts`. It gets every use of its directive in one
 * server block, in written order, and checks them. It may read files, but binds nothing and contacts
 * nothing: `truename check` stops here. Directives are configured in chain order.
 * @throws CorefileError, or an AggregateError of several.
 */
export type Configure = (
  directives: readonly Directive[],
  block: Block,
) => Start | undefined | Promise<Start | undefined>;

/**
 * Brings the plugin to life in one configuration. A block's plugins start from the end of the chain,
 * so each finds what later ones provide. On a reload the new configuration starts before the old one
 * stops; if starting fails, the new one is stopped and the old one goes on.
 */
export type Start = (host: Host) => void | Promise<void>;

export interface Block {
  readonly keys: readonly ServerKey[];
  readonly zones: readonly LowerName[];
  readonly settings: BlockSettings;
  /** The names of its directives, in chain order. */
  readonly directives: readonly string[];
  /** Tells other directives, and the roles, what this one has read from its lines. */
  publish<T>(fact: Fact<T>, value: T): void;
  /** What has been published so far. In `whenConfigured` and in a `Start`, that is all. */
  facts<T>(fact: Fact<T>): readonly T[];
  /** Runs a check once every directive of the block is configured. */
  whenConfigured(check: () => void): void;
  /** Another directive's `configure`, for one that runs an instance of it on lines of its own. */
  load(directive: string): Promise<Configure>;
  /** What follows `prefix` in the `metadata` labels that the block's lines name. */
  labelsUnder(prefix: string): string[];
  /** Makes a path absolute, against `root` or else the working directory. */
  resolvePath(path: string): string;
  /** The one way to read what answers are made from. On a node the files come from a relay. */
  readonly files: DataFiles;
  warn(line: Directive, problem: string, remedy: string): void;
}

export type Middleware = (next: Handler) => Handler;

/** Sees the client's query and the final reply, once the chain is done. It cannot change the reply. */
export type Reporter = (query: Query, reply: Reply, trail: Trail) => Observer | undefined;

export interface HttpReply {
  readonly status: number;
  readonly body: string;
  readonly contentType?: string;
}

export type HttpHandler = () => HttpReply | Promise<HttpReply>;

export interface Closable {
  close(): void | Promise<void>;
}

/** Names something that one plugin offers to others, and carries its type. */
export interface Capability<T> {
  readonly name: string;
  readonly type?: T;
}

/** Names something that is known from the Corefile alone, before anything has started. */
export type Fact<T> = Capability<T>;

/** Data that a plugin cannot answer without. */
export interface Need {
  /** Resolves once the data is there. */
  readonly met: Promise<unknown>;
  /** How many milliseconds a first start waits before it serves without the data. */
  readonly patience: number;
  /** What is still missing, in words. */
  describe(): string;
}

/** A plugin's view of the server. Its `log` already says `plugin/<name>`. */
export interface Host extends Runtime {
  /** Every route that leads to this block. */
  readonly routes: readonly Route[];

  /** Adds a step to the directive's own slot, or to `slot`. A role's steps come first in a slot, and in the chain without one. */
  use(middleware: Middleware, slot?: Slot): void;
  report(reporter: Reporter): void;
  /** Reports queries that no block takes. One reporter per directive is kept, however many blocks offer one. */
  reportUnrouted(reporter: Reporter): void;

  provide<T>(capability: Capability<T>, value: T): void;
  /** What the plugins of this block, or of every block, have provided so far. */
  provided<T>(capability: Capability<T>, scope?: 'block' | 'server'): readonly T[];

  /**
   * One instance per key, for every block and across reloads. It closes when no configuration uses it
   * any more, so it must hold on to the `Runtime` that `open` gets, not to this host.
   */
  share<T extends Closable>(key: string, open: (runtime: Runtime) => T | Promise<T>): Promise<T>;
  /** Serves a path. The socket carries over a reload. If blocks share address and path, the first one answers. */
  serveHttp(address: HostPort, path: string, handler: HttpHandler, tls?: ListenerTls): Promise<void>;

  /** On a reload, the old configuration serves until this is met. */
  need(need: Need): void;
  /** Every block's plugins have started, and the server-wide ones come next. If the action fails, so does the start. */
  onStarted(action: () => Promise<void>): void;
  /** The configuration has begun to take queries. */
  onServing(action: () => void): void;
  /** The process was told to end. DNS is served until every such action has finished. */
  onShutdown(action: () => void | Promise<void>): void;
  /** The configuration is replaced, failed to start, or the process ends. Release timers and sockets here. */
  onStop(action: () => void | Promise<void>): void;

  /** The hash of the Corefile that this configuration came from. */
  readonly corefileHash: string;
  /** Reads the Corefile again and, if its hash differs, reloads. Failures are logged and counted. */
  reloadIfChanged(): Promise<void>;
}

/** For a path to which CoreDNS does not apply `root`: the working directory comes first. */
export function locate(path: string, block: Block): string {
  return existsSync(path) ? resolve(path) : block.resolvePath(path);
}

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
  /** Threads that help to send datagrams. Where blocks share a listener, the largest number decides. */
  workers: number;
  tls: ListenerTls | undefined;
  view: View | undefined;
  /** The base of relative paths. */
  root: string;
  /** Lets classes other than IN into every block of the listener. */
  allowsAnyClass: boolean;
}
