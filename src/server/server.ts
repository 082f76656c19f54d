import { setImmediate as nextTurn } from 'node:timers/promises';
import { waitAtMost } from '../base/clock.ts';
import type { TextKeeper } from '../base/data-files.ts';
import { messageOf } from '../base/errors.ts';
import type { Cell } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Capability } from '../chain/plugin.ts';
import type { Corefile } from '../corefile/corefile.ts';
import { ConfigurationError } from '../corefile/problems.ts';
import { AnswerTable } from '../table/answer-table.ts';
import { Configuration, type Provision, type ServerResources, SharedResources } from './configuration.ts';
import { type CustomPlugin, Directives } from './directives.ts';
import { DnsPort } from './dns-port.ts';
import { HttpPages } from './http-pages.ts';
import { LastGood, MAX_SAVED_TEXT } from './last-good.ts';
import { type ListenerPlan, socketKey } from './listener-plan.ts';
import { Network } from './network.ts';
import { lostFiles, makePlan } from './plan.ts';
import { Responder } from './responder.ts';
import type { Tap } from './tap.ts';

export interface ServerSettings {
  /** Called at the start and for each reload. It may throw. `lastGood` takes the place of what the file holds. */
  readCorefile(lastGood?: Corefile): Corefile;
  readonly runtime: Runtime;
  /** The base of relative paths where a block has no `root`. */
  readonly workingDirectory?: string;
  /** Shares every port with another process, for an upgrade without loss. */
  readonly reusePort?: boolean;
  /** False serves UDP through `node:dgram`. */
  readonly batched?: boolean;
  /** False sends every query through the chain. Nothing but speed may change. */
  readonly table?: boolean;
  /** What plugins find through `host.provided(capability, 'server')`. */
  readonly provisions?: readonly Provision[];
  readonly plugins?: readonly CustomPlugin[];
  readonly role?: ServerResources['role'];
  /** False binds no DNS port until `listen` is called, and no HTTP port until that or `servePages` is. */
  readonly listen?: boolean;
  /** Told when another configuration serves. */
  onSwitch?(configuration: Configuration): void;
  /** Told when a directive has taken up a data file. With it, the plan keeps the files' text. */
  readonly onDataChange?: () => void;
}

/** However short `startup_timeout` is, a reload gets this long to read what it needs. */
const RELOAD_PATIENCE = 5000;

const portKey = (listener: ListenerPlan): string => `${listener.scheme} ${socketKey(listener)}`;

/** Owns what outlives a configuration (sockets, the answer table, shared resources) and swaps one for the next. */
export class Server {
  readonly #options: ServerSettings;
  readonly #directives: Directives;
  readonly #network: Network;
  readonly #pages: HttpPages;
  readonly #responder: Responder;
  readonly #resources: ServerResources;
  readonly #failedReloads: Cell;
  readonly #lastGood: LastGood | undefined;
  /** Replaced configurations that still answer their last queries, with the ports that went with them. */
  readonly #retiring = new Map<Configuration, readonly DnsPort[]>();
  #ports = new Map<string, DnsPort>();
  #current!: Configuration;
  /** Changes of configuration happen one at a time. */
  #changes: Promise<unknown> = Promise.resolve();
  #queuedReload: Promise<boolean> | undefined;
  /** One that failed for lack of data. Its stores go on filling, so that the next attempt need not begin anew. */
  #unfinished: Configuration | undefined;
  /** Ends the wait of a reload, which a newer one or the shutdown must not queue behind. */
  #interrupt: () => void = () => {};
  #listening: boolean;
  #ending = false;
  #closed = false;

  private constructor(options: ServerSettings) {
    const { runtime } = options;
    this.#options = options;
    this.#listening = options.listen ?? true;
    this.#directives = new Directives(options.plugins);
    this.#network = new Network(runtime, options.batched ?? true, options.reusePort ?? false);
    this.#responder = new Responder(
      runtime,
      options.table === false ? undefined : new AnswerTable(runtime.versions),
    );
    this.#pages = new HttpPages(this.#network, runtime.log, !this.#listening);
    this.#resources = {
      runtime,
      shared: new SharedResources(),
      provisions: options.provisions ?? [],
      role: options.role,
      serveHttp: (...page) => this.#pages.serve(...page),
      reloadIfChanged: async () => void (await this.#inTurn(() => this.#reload(false, RELOAD_PATIENCE))),
    };
    this.#lastGood = runtime.state && new LastGood(runtime.state, runtime);
    this.#failedReloads = runtime.metrics
      .counter({
        name: 'coredns_reload_failed_total',
        help: 'Reloads that left the old configuration serving.',
      })
      .with();
  }

  /** Resolves once it takes queries. @throws ConfigurationError, or an Error if a port cannot be bound. */
  static async start(options: ServerSettings): Promise<Server> {
    const server = new Server(options);
    await server.#inTurn(() => server.#begin());
    return server;
  }

  /** The last reload failed only for lack of data, and is tried again when that arrives. */
  get awaitsData(): boolean {
    return this.#unfinished !== undefined;
  }

  get configuration(): Configuration {
    return this.#current;
  }

  /** What the plugins of the serving configuration offer. */
  provided<T>(capability: Capability<T>): readonly T[] {
    return this.#current.provided(capability);
  }

  /** Shows every query to `tap`, whether the table or the chain answers it. Undefined ends that. */
  setTap(tap: Tap | undefined): void {
    this.#responder.tap = tap;
  }

  /** The listeners whose TCP port another program holds. Only a server with `reusePort` goes on then. */
  get udpOnly(): ListenerPlan[] {
    return this.#current.plan.listeners.filter((listener) => this.#ports.get(portKey(listener))?.isUdpOnly);
  }

  /** For a server that was started without. @throws Error if a port cannot be bound. */
  servePages(): Promise<void> {
    return this.#inTurn(() => this.#pages.release());
  }

  /** For a server that was started without. @throws Error if a port cannot be bound, and then none is. */
  listen(): Promise<void> {
    return this.#inTurn(async () => {
      if (this.#listening || this.#ending) return;
      await this.#pages.release();
      this.#adopt(this.#current, await this.#openPorts(this.#current));
      this.#listening = true;
    });
  }

  /**
   * Tells whether the new configuration serves. If not, the reason is logged and the old one goes on.
   * One that only lacked data for longer than `patience` is tried again when that arrives.
   */
  reload(patience: number = RELOAD_PATIENCE): Promise<boolean> {
    this.#interrupt();
    this.#queuedReload ??= this.#inTurn(() => {
      this.#queuedReload = undefined;
      return this.#reload(true, patience);
    });
    return this.#queuedReload;
  }

  /** Serves through `lameduck`, answers the queries that have arrived, and closes. */
  async shutDown(): Promise<void> {
    this.#ending = true;
    this.#interrupt();
    await this.#changes;
    const all = [this.#current, ...this.#retiring.keys()];
    await Promise.all(all.map((configuration) => configuration.shutDown()));
    await Promise.all([...this.#ports.values()].map((port) => port.stopReceiving()));
    await Promise.all(all.map((configuration) => configuration.drain(() => this.#closed)));
    // The last replies leave in the next turn.
    await nextTurn();
    await this.close();
  }

  /** Closes at once. */
  async close(): Promise<void> {
    this.#ending = true;
    this.#closed = true;
    this.#interrupt();
    await this.#changes;
    await this.#setUnfinished(undefined);
    for (const [configuration, ports] of this.#retiring) await this.#stop(configuration, ports);
    await this.#stop(this.#current, [...this.#ports.values()]);
    await this.#lastGood?.close();
  }

  #inTurn<T>(change: () => Promise<T>): Promise<T> {
    const result = this.#changes.then(change);
    this.#changes = result.catch(() => undefined);
    return result;
  }

  async #begin(): Promise<void> {
    const { readCorefile, runtime } = this.#options;
    const lastGood = await this.#lastGood?.recall();
    try {
      const corefile = readCorefile();
      if (lastGood && !corefile.source) throw new Error('the Corefile is missing or has no server block');
      await this.#switchTo(corefile, 0);
    } catch (error) {
      if (!lastGood) throw error;
      this.#noteFailure(error);
      runtime.log.error('the Corefile cannot start, so the last good one serves; a new pod would not start');
      await this.#switchTo(readCorefile(lastGood), 0);
    }
  }

  #noteFailure(error: unknown): void {
    this.#failedReloads.value++;
    for (const problem of error instanceof ConfigurationError ? error.problems : [messageOf(error)])
      this.#options.runtime.log.error(`Restart failed: ${problem}`);
  }

  get #keeper(): TextKeeper | undefined {
    const { onDataChange } = this.#options;
    if (!onDataChange && !this.#lastGood) return undefined;
    return {
      longest: onDataChange ? Infinity : MAX_SAVED_TEXT,
      onChange: () => {
        onDataChange?.();
        this.#lastGood?.filesChanged();
      },
    };
  }

  async #reload(evenIfUnchanged: boolean, patience: number): Promise<boolean> {
    if (this.#ending) return false;
    const { log } = this.#options.runtime;
    const awaited = this.#unfinished;
    try {
      const corefile = this.#options.readCorefile();
      const isServed = corefile.hash === this.#current.plan.hash && !this.#lastGood?.isInUse;
      if (!evenIfUnchanged && corefile.errors.length === 0 && isServed) {
        await this.#setUnfinished(undefined);
        return true;
      }
      log.info('Reloading');
      const switched = await this.#switchTo(corefile, patience);
      if (switched) log.info('Reloading complete');
      return switched;
    } catch (error) {
      this.#noteFailure(error);
      // The Corefile that waited for data has been written over.
      if (this.#unfinished === awaited) await this.#setUnfinished(undefined);
      return false;
    }
  }

  /** False if a newer reload or the shutdown took its place. */
  async #switchTo(corefile: Corefile, patience: number): Promise<boolean> {
    const { runtime, workingDirectory = process.cwd() } = this.#options;
    const previous: Configuration | undefined = this.#current;
    const plan = await makePlan(corefile, this.#directives, workingDirectory, this.#keeper);
    const errors = [...plan.errors, ...(previous ? lostFiles(previous.plan, plan) : [])];
    if (errors.length > 0) throw new ConfigurationError(errors);
    for (const warning of plan.warnings) runtime.log.warning(warning);

    const next = new Configuration(plan, this.#resources);
    let ports = new Map<string, DnsPort>();
    let lacksData: boolean;
    try {
      await next.start();
      await this.#awaitNeeds(next, patience);
      // What the old configuration waits for as well is no loss.
      const awaited = new Set([...(previous ?? next).unmetNeeds].map(({ met }) => met));
      lacksData = [...next.unmetNeeds].some(({ met }) => !awaited.has(met));
      if (this.#listening && !lacksData) ports = await this.#openPorts(next);
    } catch (error) {
      await this.#stop(next, []);
      throw error;
    }
    await this.#setUnfinished(lacksData ? next : undefined);
    if (lacksData) {
      if (this.#ending || this.#queuedReload) return false;
      const missing = new Set([...next.unmetNeeds].map((need) => need.describe()));
      throw new ConfigurationError(
        [...missing].map((what) => `still waiting for ${what}; the old configuration serves until then`),
      );
    }

    const leaving = portsNotIn(this.#ports, ports);
    this.#adopt(next, ports);
    this.#current = next;
    this.#responder.forgetAnswers();
    next.beginServing();
    this.#options.onSwitch?.(next);
    // Not awaited: a disk that hangs must not hold up a start.
    void this.#lastGood?.serving(corefile, plan);
    if (previous) await this.#retire(previous, leaving);
    return true;
  }

  #adopt({ routers }: Configuration, ports: Map<string, DnsPort>): void {
    for (const [listener, router] of routers) ports.get(portKey(listener))?.adopt(listener, router);
    this.#options.runtime.metrics
      .gauge({ name: 'truename_workers', help: 'Threads that may help to send replies.' })
      .with().value = Math.max(0, ...[...ports.values()].map(({ workers }) => workers));
    this.#ports = ports;
  }

  async #awaitNeeds(configuration: Configuration, least: number): Promise<void> {
    const needs = [...configuration.unmetNeeds];
    if (needs.length === 0 || this.#ending || this.#queuedReload) return;
    const limit = Math.max(least, ...needs.map(({ patience }) => patience));
    const waiting = new Promise<void>((resolve) => {
      this.#interrupt = resolve;
      void configuration.whenNeedsMet().then(resolve);
    });
    if (limit > 0) await waitAtMost(this.#options.runtime.clock, limit, waiting);
  }

  async #setUnfinished(configuration: Configuration | undefined): Promise<void> {
    const earlier = this.#unfinished;
    this.#unfinished = configuration;
    await earlier?.release();
    await configuration?.stop();
    void configuration?.whenNeedsMet().then(() => this.#unfinished === configuration && this.reload());
  }

  /** Keeps what is open already. If it fails, it closes what it has opened. */
  async #openPorts({ routers }: Configuration): Promise<Map<string, DnsPort>> {
    const ports = new Map<string, DnsPort>();
    try {
      for (const [listener, router] of routers) {
        const key = portKey(listener);
        ports.set(
          key,
          this.#ports.get(key) ??
            (await DnsPort.open(listener, router, this.#responder, this.#network, this.#options.runtime)),
        );
      }
      return ports;
    } catch (error) {
      for (const port of portsNotIn(ports, this.#ports)) port.close();
      throw error;
    }
  }

  async #retire(configuration: Configuration, ports: readonly DnsPort[]): Promise<void> {
    this.#retiring.set(configuration, ports);
    await Promise.all(ports.map((port) => port.stopReceiving()));
    const { isIdle } = configuration;
    const stopped = configuration.drain(() => this.#closed).then(() => this.#stop(configuration, ports));
    // A slow upstream must not hold up the next reload.
    if (isIdle) await stopped;
  }

  async #stop(configuration: Configuration, ports: readonly DnsPort[]): Promise<void> {
    this.#retiring.delete(configuration);
    for (const port of ports) port.close();
    await configuration.stop();
    await configuration.release();
  }
}

function portsNotIn(ports: ReadonlyMap<string, DnsPort>, others: ReadonlyMap<string, DnsPort>): DnsPort[] {
  return [...ports].filter(([key]) => !others.has(key)).map(([, port]) => port);
}
