import type { HostPort } from '../base/address.ts';
import type { Timer } from '../base/clock.ts';
import type { Runtime } from '../base/runtime.ts';
import { READINESS } from '../chain/capabilities.ts';
import type { Host } from '../chain/plugin.ts';
import { CLUSTER_SOURCE } from '../cluster/feed.ts';
import { CLUSTER_VIEW } from '../cluster/view.ts';
import type { ParseSettings } from '../corefile/corefile.ts';
import type { RelayProvider } from '../relay/provider.ts';
import type { Configuration } from '../server/configuration.ts';
import { Server } from '../server/server.ts';
import { centralServers } from './central-servers.ts';
import { NodeCorefile } from './node-corefile.ts';
import type { NodeSettings } from './settings.ts';
import type { SetupErrors } from './setup-errors.ts';

/**
 * - `unsynced`: it lacks the central Corefile or the cluster. It is not ready, and asks the central servers.
 * - `forwarding`: it is ready, but all that it can do with any name is to ask the central servers.
 * - `answering`: it answers by itself.
 */
export type NodeState = 'unsynced' | 'forwarding' | 'answering';

export interface NodeServerParts {
  readonly parsing: ParseSettings;
  readonly runtime: Runtime;
  readonly errors: SetupErrors;
  readonly relay: RelayProvider | undefined;
  /** Adds to each block of each configuration, before the block's directives start. */
  extend?(host: Host): void | Promise<void>;
}

/** As in node-cache. */
const FILE_POLL = 10_000;

/** The DNS side of a node: its Corefile, its connection to a relay, and the server that runs on them. */
export class NodeServer {
  readonly #settings: NodeSettings;
  readonly #parts: NodeServerParts;
  readonly #corefile: NodeCorefile;
  readonly #listeners: (() => void)[] = [];
  readonly #timers: Timer[] = [];
  #server: Server | undefined;
  #state: NodeState = 'unsynced';

  /** @throws if there is no Corefile to read. */
  constructor(settings: NodeSettings, parts: NodeServerParts) {
    this.#settings = settings;
    this.#parts = parts;
    this.#corefile = new NodeCorefile(settings, parts.parsing, parts.runtime.log, parts.errors);
    this.#corefile.read();
  }

  get state(): NodeState {
    return this.#state;
  }

  /** Whether it binds every address, and the ready central servers as far as a relay has told. */
  get facts(): { readonly wildcard: boolean; readonly central: readonly HostPort[] } {
    const [view] = this.#server?.provided(CLUSTER_VIEW) ?? [];
    const central = view ? centralServers(view, this.#settings.centralService) : [];
    return { wildcard: this.#corefile.wildcard, central };
  }

  /** `listener` is told when `state` or `facts` may have changed. */
  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  /** Serves the HTTP pages. No DNS port is bound until the server's `listen` is called. */
  async start(): Promise<Server> {
    const { runtime, relay } = this.#parts;
    const server = await Server.start({
      readCorefile: () => this.#corefile.read(),
      runtime,
      reusePort: true,
      listen: false,
      provisions: relay ? [[CLUSTER_SOURCE, relay]] : [],
      role: { name: 'node', extend: (host) => this.#extend(host) },
      onSwitch: (configuration) => void this.#follow(configuration),
    });
    this.#server = server;
    let known = '';
    this.#timers.push(
      runtime.clock.every(FILE_POLL, () => void (this.#corefile.hasChanged() && server.reload())),
      runtime.clock.every(500, () => {
        const facts = JSON.stringify(this.facts);
        if (facts !== known) this.#announce();
        known = facts;
      }),
    );
    return server;
  }

  async shutDown(): Promise<void> {
    for (const timer of this.#timers) timer.cancel();
    await this.#server?.shutDown();
  }

  async #follow(configuration: Configuration): Promise<void> {
    await configuration.whenNeedsMet();
    this.#state = 'answering';
    this.#announce();
  }

  #announce(): void {
    for (const listener of this.#listeners) listener();
  }

  async #extend(host: Host): Promise<void> {
    host.provide(READINESS, { plugin: 'node', isReady: () => this.#state !== 'unsynced' });
    await this.#parts.extend?.(host);
    if (!this.#settings.completeSearchPath) return;
    const { startSearchCompletion } = await import('./search-sources.ts');
    await startSearchCompletion(host);
  }
}
