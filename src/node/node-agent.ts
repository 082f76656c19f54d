import { sleep } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Host } from '../chain/plugin.ts';
import type { ParseSettings } from '../corefile/corefile.ts';
import type { RelayProvider } from '../relay/provider.ts';
import type { Server } from '../server/server.ts';
import { NodeNetwork } from './node-network.ts';
import { NodeServer } from './node-server.ts';
import { Peers } from './peers.ts';
import type { NodeSettings } from './settings.ts';
import { SetupErrors } from './setup-errors.ts';
import { startWatchdog } from './watchdog.ts';

const WAIT_POLL = 20;
const WAIT_NOTICE = 5000;
/** Well inside a pod's usual 30 s of grace. */
const MAX_SUCCESSOR_WAIT = 20_000;

/** The server on a node, with everything around it. */
export class NodeAgent {
  readonly #settings: NodeSettings;
  readonly #runtime: Runtime;
  readonly #errors: SetupErrors;
  readonly #peers: Peers;
  readonly #dns: NodeServer;
  readonly #network: NodeNetwork;
  #hasServed = false;

  constructor(
    settings: NodeSettings,
    parsing: ParseSettings,
    runtime: Runtime,
    relay: RelayProvider | undefined,
  ) {
    const errors = new SetupErrors(runtime);
    const peers = new Peers(runtime.clock);
    this.#settings = settings;
    this.#runtime = runtime;
    this.#errors = errors;
    this.#peers = peers;
    this.#dns = new NodeServer(settings, {
      parsing,
      runtime,
      errors,
      relay,
      extend: (host) => this.#servePages(host),
    });
    this.#network = new NodeNetwork(settings, { runtime, errors, peers, facts: () => this.#dns.facts });
  }

  get hasServed(): boolean {
    return this.#hasServed;
  }

  /** If it fails, the rules stay: they keep sending queries to the central servers. */
  async start(): Promise<Server> {
    const runtime = this.#runtime;
    await this.#network.setUp();
    const server = await this.#dns.start();
    await this.#untilSynced();
    await server.listen();
    this.#hasServed = true;
    // Only now: a slow start harms nobody while no socket is bound.
    await startWatchdog(runtime).catch((error) =>
      runtime.log.warning(`node: no watchdog: ${messageOf(error)}`),
    );
    this.#dns.onChange(() => void this.#network.sync());
    await this.#network.beginServing();
    return server;
  }

  async shutDown(): Promise<void> {
    if (this.#hasServed) await this.#awaitSuccessor();
    await this.#network.endServing();
    await this.#dns.shutDown();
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

  async #servePages(host: Host): Promise<void> {
    const { metricsAddress } = this.#settings;
    if (!metricsAddress) return;
    const contentType = 'text/plain; version=0.0.4; charset=utf-8';
    await host.serveHttp(metricsAddress, '/metrics', () => ({
      status: 200,
      body: this.#errors.page(),
      contentType,
    }));
  }

  /** A bound socket takes queries from the central servers, so none is bound until it can answer them all. */
  async #untilSynced(): Promise<void> {
    const { clock, log } = this.#runtime;
    const notice = clock.after(WAIT_NOTICE, () =>
      log.warning(
        'node: not listening until the cluster has been read; the central servers answer meanwhile',
      ),
    );
    while (this.#dns.state === 'unsynced') await new Promise<void>((resolve) => this.#dns.onChange(resolve));
    notice.cancel();
  }
}
