import { sleep, waitAtMost } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import { HEALTH } from '../chain/capabilities.ts';
import type { Host } from '../chain/plugin.ts';
import type { ParseSettings } from '../corefile/corefile.ts';
import { startWatchdog } from '../platform/watchdog.ts';
import type { RelayProvider } from '../relay/provider.ts';
import type { Server } from '../server/server.ts';
import { isWildcard } from '../transport/channel.ts';
import type { ServerFacts } from './family-rules.ts';
import { NodeNetwork } from './node-network.ts';
import { NodeServer } from './node-server.ts';
import { withoutTakenAddresses } from './other-listeners.ts';
import { Peers } from './peers.ts';
import { ping, resolvesRoot } from './ping.ts';
import { serveProbeFiles } from './probe-files.ts';
import type { NodeSettings } from './settings.ts';
import { SetupErrors } from './setup-errors.ts';

/** How often the central servers are tried while this one depends on them or has no fallback. */
const REVIEW_INTERVAL = 2000;
/** A process that dies of its first queries must not have been ready, since that ends its predecessor. */
const PROBATION = 5000;
const SUCCESSOR_POLL = 100;
/** Well inside a pod's usual 30 s of grace. */
const MAX_SUCCESSOR_WAIT = 20_000;

/** The server on a node, with everything around it. It decides when the server takes queries, and says how it fares. */
export class NodeAgent {
  readonly #settings: NodeSettings;
  readonly #runtime: Runtime;
  readonly #errors: SetupErrors;
  readonly #peers: Peers;
  readonly #dns: NodeServer;
  readonly #network: NodeNetwork;
  #server: Server | undefined;
  #hasKnownCentral = false;
  #isListening = false;
  #readyAt = Number.POSITIVE_INFINITY;
  /** Whether passing a query on leads anywhere, as of the last review that had to know. */
  #canForward = false;
  #ending = false;
  #wake: () => void = () => {};

  private constructor(
    settings: NodeSettings,
    parsing: ParseSettings,
    runtime: Runtime,
    relay: RelayProvider | undefined,
    peers: Peers,
  ) {
    const errors = new SetupErrors(runtime);
    this.#settings = settings;
    this.#runtime = runtime;
    this.#errors = errors;
    this.#peers = peers;
    this.#dns = new NodeServer(settings, {
      parsing,
      runtime,
      errors,
      relay,
      extend: (host) => this.#extend(host),
      isCovered: () => this.#hasPredecessor || this.#network.fallbacks.includes(true),
    });
    this.#network = new NodeNetwork(settings, {
      runtime,
      errors,
      peers,
      facts: () => this.#facts(),
      isAnswering: () => this.#isAnswering,
    });
  }

  /** Changes nothing on the node. @throws if there is no Corefile to read or no address to serve. */
  static async create(
    settings: NodeSettings,
    parsing: ParseSettings,
    runtime: Runtime,
    relay: RelayProvider | undefined,
  ): Promise<NodeAgent> {
    const peers = new Peers(runtime.clock);
    return new NodeAgent(
      await withoutTakenAddresses(settings, peers, runtime.log),
      parsing,
      runtime,
      relay,
      peers,
    );
  }

  /** Resolves once it listens. Call `shutDown` even if it has failed or is still under way. */
  async start(): Promise<Server> {
    const runtime = this.#runtime;
    const { probeDirectory } = this.#settings;
    if (probeDirectory) serveProbeFiles(probeDirectory, () => this.#isReady, runtime);
    await this.#network.setUp();
    const server = await this.#dns.start();
    this.#server = server;
    let known = '';
    const follow = (): void => {
      const facts = JSON.stringify(this.#facts());
      if (facts !== known) void this.#network.sync();
      known = facts;
      this.#wake();
    };
    this.#dns.onChange(follow);
    const hasPredecessor = await this.#untilNeeded(server);
    await this.#network.beginServing(() => server.listen());
    this.#isListening = true;
    this.#readyAt = runtime.clock.now() + (hasPredecessor ? PROBATION : 0);
    // Only now: a slow start harms nobody while no socket is bound.
    try {
      startWatchdog(runtime);
    } catch (error) {
      runtime.log.warning(`node: no watchdog: ${messageOf(error)}`);
    }
    void this.#keepReviewing();
    return server;
  }

  async shutDown(): Promise<void> {
    this.#ending = true;
    if (this.#isListening) await this.#awaitSuccessor();
    await this.#network.endServing();
    await this.#dns.shutDown();
    await this.#network.leave(!this.#settings.skipTeardown);
  }

  get #isAnswering(): boolean {
    return this.#dns.state === 'answering';
  }

  get #hasPredecessor(): boolean {
    return this.#peers.others().some(({ serving }) => serving);
  }

  /** Whether pods get answers, from this server or through the rules. */
  get #isHealthy(): boolean {
    return this.#isAnswering || this.#network.fallbacks.includes(true) || this.#canForward;
  }

  get #isReady(): boolean {
    return this.#runtime.clock.now() >= this.#readyAt && this.#dns.state !== 'unsynced' && this.#isHealthy;
  }

  /** Waits until its sockets do pods more good than harm. Tells whether another process serves then. */
  async #untilNeeded(server: Server): Promise<boolean> {
    const { log } = this.#runtime;
    const answering = new Promise<void>((resolve) =>
      this.#dns.onChange(() => this.#isAnswering && resolve()),
    );
    let hadPredecessor: boolean | undefined;
    for (; ; await this.#pause()) {
      if (this.#ending) continue;
      const hasPredecessor = this.#hasPredecessor;
      if (this.#isAnswering) return hasPredecessor;
      // The two would share the ports, and this one's bad news would be taken for the other's.
      if (!hasPredecessor) await server.servePages();
      if (hadPredecessor && !hasPredecessor) await this.#network.sync();
      // Central servers that are gone take seconds to show it.
      await Promise.race([this.#review(), answering]);
      const isUnsynced = this.#dns.state === 'unsynced';
      const isNeeded = hasPredecessor
        ? !isUnsynced && this.#isHealthy
        : !isUnsynced || (this.#network.fallbacks.includes(false) && !this.#dns.lacksPolicy);
      if (isNeeded && !this.#ending) return hasPredecessor;
      if (hasPredecessor !== hadPredecessor) {
        const other = this.#network.fallbacks.includes(false)
          ? 'nobody answers'
          : 'the central servers answer';
        const who = hasPredecessor ? 'the earlier process answers' : other;
        log.info(`node: not listening until the cluster has been read; ${who} meanwhile`);
      }
      hadPredecessor = hasPredecessor;
    }
  }

  async #keepReviewing(): Promise<void> {
    for (; !this.#ending; await this.#pause()) {
      if (!this.#isAnswering || this.#network.fallbacks.includes(false)) await this.#review();
    }
  }

  async #review(): Promise<void> {
    const { centralAddress, localAddresses, nodeAddresses } = this.#settings;
    await this.#network.checkFallbacks();
    if (this.#isAnswering || this.#network.fallbacks.includes(true)) {
      this.#canForward = false;
      return;
    }
    const [host = ''] = [...localAddresses, ...nodeAddresses];
    this.#canForward =
      (centralAddress !== undefined &&
        (await ping({ host: centralAddress, port: 53 }, this.#runtime.clock))) ||
      (this.#isListening && (await resolvesRoot({ host, port: this.#facts().port })));
  }

  #pause(): Promise<unknown> {
    const woken = new Promise<void>((resolve) => {
      this.#wake = resolve;
    });
    return waitAtMost(this.#runtime.clock, REVIEW_INTERVAL, woken);
  }

  /** The central servers would do, but a node that has begun to start will soon do better. */
  async #awaitSuccessor(): Promise<void> {
    const { clock, log } = this.#runtime;
    const isStarting = (): boolean => {
      const others = this.#peers.others();
      return others.some(({ newer }) => newer) && !others.some(({ serving }) => serving);
    };
    if (isStarting()) log.info('node: serving on until the new process does');
    const deadline = clock.now() + MAX_SUCCESSOR_WAIT;
    while (isStarting() && clock.now() < deadline) await sleep(clock, SUCCESSOR_POLL);
  }

  #facts(): ServerFacts {
    const { central, hasPolicy } = this.#dns.facts;
    const listeners = this.#server?.configuration.plan.listeners.filter(({ scheme }) => scheme === 'dns');
    // A key that names port 53 overrides -dns.port.
    const isMoved = listeners?.some(({ port }) => port === this.#settings.port) ?? true;
    const port = isMoved ? this.#settings.port : 53;
    this.#hasKnownCentral ||= central.length > 0;
    return {
      port,
      wildcard:
        listeners?.some((one) => one.port === port && (one.host === '' || isWildcard(one.host))) ?? false,
      udpOnly: this.#server?.udpOnly.filter((one) => one.port === port).map(({ host }) => host) ?? [],
      hasPolicy,
      central: this.#hasKnownCentral ? central : undefined,
    };
  }

  async #extend(host: Host): Promise<void> {
    host.provide(HEALTH, () => (this.#isHealthy ? undefined : 'not synced, and no other server replies'));
    const { metricsAddress } = this.#settings;
    if (!metricsAddress) return;
    const contentType = 'text/plain; version=0.0.4; charset=utf-8';
    await host.serveHttp(metricsAddress, '/metrics', () => ({
      status: 200,
      body: this.#errors.page(),
      contentType,
    }));
  }
}
