import { sleep, type Timer } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Host } from '../chain/plugin.ts';
import { CLUSTER_VIEW, type ClusterView, UNTRACKED } from '../cluster/view.ts';
import type { Corefile, ParseSettings } from '../corefile/corefile.ts';
import type { CustomPlugin } from '../server/directives.ts';
import { Server, type ServerOptions } from '../server/server.ts';
import { makeDirective } from './adapt-corefile.ts';
import { centralServers } from './central-servers.ts';
import type { ServerFacts } from './family-rules.ts';
import { NodeCorefile } from './node-corefile.ts';
import { NodeNetwork } from './node-network.ts';
import { Peers } from './peers.ts';
import type { NodeSettings } from './settings.ts';
import { SetupErrors } from './setup-errors.ts';
import { startWatchdog } from './watchdog.ts';

/** As in node-cache. */
const FILE_POLL = 10_000;
const FACT_POLL = 500;
const WAIT_POLL = 20;
const WAIT_NOTICE = 5000;
/** Well inside a pod's usual 30 s of grace. */
const MAX_SUCCESSOR_WAIT = 20_000;

/** The server on a node, with everything around it. It is itself a directive, which every block is given. */
export class NodeAgent {
  readonly #settings: NodeSettings;
  readonly #runtime: Runtime;
  readonly #errors: SetupErrors;
  readonly #peers: Peers;
  readonly #corefile: NodeCorefile;
  readonly #network: NodeNetwork;
  readonly #timers: Timer[] = [];
  #server: Server | undefined;
  #ending = false;

  constructor(settings: NodeSettings, parsing: ParseSettings, runtime: Runtime) {
    const errors = new SetupErrors(runtime);
    const peers = new Peers(runtime.clock);
    this.#settings = settings;
    this.#runtime = runtime;
    this.#errors = errors;
    this.#peers = peers;
    this.#corefile = new NodeCorefile(settings, parsing, runtime.log, errors);
    this.#network = new NodeNetwork(settings, { runtime, errors, peers, facts: () => this.#facts() });
  }

  get hasServed(): boolean {
    return this.#server !== undefined;
  }

  /** If it fails, the rules stay: they keep sending queries to the central servers. */
  async start(provisions: ServerOptions['provisions']): Promise<Server> {
    const runtime = this.#runtime;
    const { clock, log } = runtime;
    // The rules depend on what the Corefile binds.
    this.#readCorefile();
    await this.#network.setUp();
    const server = await Server.start({
      readCorefile: () => this.#readCorefile(),
      runtime,
      reusePort: true,
      provisions,
      plugins: [this.#plugin()],
    });
    this.#server = server;
    // Only now: a slow start harms nobody while no socket is bound.
    await startWatchdog(runtime).catch((error) => log.warning(`node: no watchdog: ${messageOf(error)}`));
    let known = JSON.stringify(this.#facts());
    await this.#network.beginServing();
    this.#timers.push(
      clock.every(FILE_POLL, () => void (this.#corefile.hasChanged() && server.reload())),
      clock.every(FACT_POLL, () => {
        const facts = JSON.stringify(this.#facts());
        if (facts !== known) void this.#network.sync();
        known = facts;
      }),
    );
    return server;
  }

  async shutDown(): Promise<void> {
    this.#ending = true;
    if (this.#server) await this.#awaitSuccessor();
    for (const timer of this.#timers) timer.cancel();
    await this.#network.endServing();
    await this.#server?.shutDown();
    await this.#network.leave(!this.#settings.skipTeardown);
  }

  /** The two share their probes' ports, so kubelet may take this process's answer for the new one's. */
  async #awaitSuccessor(): Promise<void> {
    const { clock, log } = this.#runtime;
    const isStarting = (): boolean => {
      const others = this.#peers.others();
      return others.some(({ newer }) => newer) && !others.some(({ serving }) => serving);
    };
    if (isStarting()) log.info('node: serving on until the new process does');
    const deadline = clock.now() + MAX_SUCCESSOR_WAIT;
    while (isStarting() && clock.now() < deadline) await sleep(clock, 5 * WAIT_POLL);
  }

  #facts(): ServerFacts {
    const [view] = this.#server?.provided(CLUSTER_VIEW) ?? [];
    const central = view ? centralServers(view, this.#settings.centralService) : [];
    return { wildcard: this.#corefile.wildcard, central };
  }

  #readCorefile(): Corefile {
    const corefile = this.#corefile.read();
    const last = corefile.blocks.at(-1);
    const blocks = corefile.blocks.map((block) => ({
      ...block,
      directives: [...block.directives, makeDirective(block, block === last ? ['node', 'last'] : ['node'])],
    }));
    return { ...corefile, blocks };
  }

  #plugin(): CustomPlugin {
    return {
      name: 'node',
      // A search is completed for the name as the client wrote it.
      before: 'rewrite',
      configure: (directives) => async (host) => {
        if (directives.at(-1)?.args[0] === 'last') await this.#startOnce(host);
        if (!this.#settings.completeSearchPath) return;
        const { startSearchCompletion } = await import('./search-sources.ts');
        await startSearchCompletion(host);
      },
    };
  }

  /** What each configuration needs once. In the last block, every `kubernetes` directive has started. */
  async #startOnce(host: Host): Promise<void> {
    const { metricsAddress } = this.#settings;
    if (metricsAddress) {
      const contentType = 'text/plain; version=0.0.4; charset=utf-8';
      await host.serveHttp(metricsAddress, '/metrics', () => ({
        status: 200,
        body: this.#errors.page(),
        contentType,
      }));
    }
    host.delayServing(this.#awaitCluster(host));
  }

  /** A bound socket takes queries from the central servers, so none is bound until it can answer them all. */
  async #awaitCluster(host: Host): Promise<void> {
    const { clock, log } = this.#runtime;
    let stopped = false;
    host.onStop(() => {
      stopped = true;
    });
    const notice = clock.after(WAIT_NOTICE, () =>
      log.warning(
        'node: not listening until the cluster has been read; the central servers answer meanwhile',
      ),
    );
    const isSynced = (view: ClusterView): boolean => view.isSynced(UNTRACKED);
    // A reload that still waits would hold up the shutdown.
    const isAbandoned = (): boolean => this.#ending && this.hasServed;
    while (!stopped && !isAbandoned() && !host.provided(CLUSTER_VIEW, 'server').every(isSynced)) {
      await sleep(clock, WAIT_POLL);
    }
    notice.cancel();
    if (isAbandoned()) throw new Error('the server is ending');
  }
}
