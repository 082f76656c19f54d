import { sleep } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Capability, Closable, Host, Need, Reporter } from '../chain/plugin.ts';
import type { ServerBlock } from '../corefile/corefile.ts';
import { describeProblem } from '../corefile/directive.ts';
import { ConfigurationError } from '../corefile/problems.ts';
import type { BlockPlan } from './block-plan.ts';
import { ChainBuilder } from './chain-builder.ts';
import type { ListenerPlan } from './listener-plan.ts';
import { pacer } from './pacing.ts';
import type { Plan } from './plan.ts';
import { type ChainRoute, Router } from './router.ts';

export type Provision = readonly [capability: Capability<unknown>, value: unknown];

/** Adds a role's own steps and provisions to a block, before the block's directives start. */
export type Extension = (
  host: Host,
  block: ServerBlock,
  configuration: Configuration,
) => void | Promise<void>;

/** What a configuration borrows from the server that outlives it. */
export interface ServerResources {
  readonly runtime: Runtime;
  readonly shared: SharedResources;
  readonly provisions: readonly Provision[];
  readonly role: { readonly name: string; readonly extend: Extension } | undefined;
  /** Gives the function that stops serving the path. */
  serveHttp(...page: Parameters<Host['serveHttp']>): Promise<() => Promise<void>>;
  reloadIfChanged(): Promise<void>;
}

type Action = () => void | Promise<void>;

const DRAIN_LIMIT = 5000;
const DRAIN_POLL_INTERVAL = 10;

/** One Corefile, running: its plugins, their chains and a router for each listener. */
export class Configuration {
  plan: Plan;
  readonly routers = new Map<ListenerPlan, Router>();
  /** Of the servers without a socket, by name. */
  readonly innerRouters = new Map<string, Router>();
  readonly unmetNeeds = new Set<Need>();
  readonly #resources: ServerResources;
  readonly #provisions: { readonly provision: Provision; readonly block: BlockPlan | undefined }[];
  readonly #unroutedReporters = new Map<string, Reporter>();
  readonly #sharedKeys: string[] = [];
  readonly #onStarted: Action[] = [];
  readonly #onServing: Action[] = [];
  readonly #onShutdown: Action[] = [];
  readonly #onStop: Action[] = [];

  constructor(plan: Plan, resources: ServerResources) {
    this.plan = plan;
    this.#resources = resources;
    this.#provisions = resources.provisions.map((provision) => ({ provision, block: undefined }));
  }

  /** Resolves once every plugin has started. If it fails, `stop` and `release` undo what did start. */
  async start(): Promise<void> {
    const { blocks, serverWide, inner, slots } = this.plan;
    const { role, runtime } = this.#resources;
    const listeners = [...this.plan.listeners, ...inner.values()];
    const chains: ChainBuilder[] = [];
    const routes = new Map<ListenerPlan, ChainRoute[]>(listeners.map((listener) => [listener, []]));
    const pace = pacer();
    for (const block of blocks) {
      await pace(block.directives.length + block.source.keys.length);
      const chain = new ChainBuilder(slots);
      const filter = block.settings.view;
      const own = listeners.flatMap((listener) => {
        const made = listener.routes
          .filter((route) => route.block === block)
          .map(({ key }) => ({
            server: listener.server,
            zone: key.zone,
            view: filter?.name ?? '',
            chain,
            filter,
          }));
        routes.get(listener)?.push(...made);
        return made;
      });
      await role?.extend(this.#hostFor(role.name, block, [chain], own), block.source, this);
      await this.#startPlugins(block, [chain], own);
      chains.push(chain);
    }
    // A block may get its only step this late, and an empty one is left without a policy.
    for (const action of this.#onStarted.splice(0)) await action();
    await this.#startPlugins(
      serverWide,
      chains.filter(({ isEmpty }) => !isEmpty),
      [...routes.values()].flat(),
    );
    for (const chain of chains) chain.build();
    const unrouted = [...this.#unroutedReporters.values()];
    const routerOf = (listener: ListenerPlan, reporters: Reporter[]): Router =>
      new Router(runtime.versions, listener, routes.get(listener) ?? [], reporters);
    for (const listener of this.plan.listeners) this.routers.set(listener, routerOf(listener, unrouted));
    for (const [name, listener] of inner) this.innerRouters.set(name, routerOf(listener, []));
  }

  /** Never resolves for a configuration that is released first. */
  async whenNeedsMet(): Promise<void> {
    await Promise.all([...this.unmetNeeds].map(({ met }) => met));
  }

  provided<T>(capability: Capability<T>, block?: BlockPlan): T[] {
    const scope = [block, this.plan.serverWide];
    return this.#provisions
      .filter((entry) => entry.provision[0] === capability && (!block || scope.includes(entry.block)))
      .map(({ provision }) => provision[1] as T);
  }

  beginServing(): void {
    for (const action of this.#onServing) void this.#attempt(action);
  }

  async shutDown(): Promise<void> {
    await Promise.all(this.#onShutdown.splice(0).map((action) => this.#attempt(action)));
  }

  get isIdle(): boolean {
    return [...this.routers.values()].every(({ pending }) => pending === 0);
  }

  /** Waits, for a bounded time, until its waiting queries are answered. */
  async drain(cancelled: () => boolean): Promise<void> {
    const { clock } = this.#resources.runtime;
    const deadline = clock.now() + DRAIN_LIMIT;
    while (!this.isIdle && clock.now() < deadline && !cancelled()) await sleep(clock, DRAIN_POLL_INTERVAL);
  }

  async stop(): Promise<void> {
    for (let action = this.#onStop.pop(); action; action = this.#onStop.pop()) await this.#attempt(action);
  }

  /** After `stop`. Lets go of what it shares with other configurations. */
  async release(): Promise<void> {
    for (const key of this.#sharedKeys.splice(0).reverse())
      await this.#attempt(() => this.#resources.shared.release(key));
    // A shared resource may keep the host that opened it, and with it this object.
    this.plan = { ...this.plan, blocks: [], listeners: [], inner: new Map() };
    this.routers.clear();
    this.innerRouters.clear();
    for (const list of [this.#provisions, this.#onServing, this.#onShutdown]) list.length = 0;
  }

  async #startPlugins(
    block: BlockPlan,
    chains: readonly ChainBuilder[],
    routes: readonly ChainRoute[],
  ): Promise<void> {
    for (const { name, directive, start } of block.plugins.toReversed()) {
      try {
        await start(this.#hostFor(name, block, chains, routes));
      } catch (error) {
        const problem = messageOf(error);
        const isPlaced = problem.startsWith(`${directive.file}:`);
        throw new ConfigurationError([
          isPlaced ? problem : describeProblem(directive, 'cannot start', problem),
        ]);
      }
    }
  }

  async #attempt(action: Action): Promise<void> {
    try {
      await action();
    } catch (error) {
      this.#resources.runtime.log.error(`a plugin failed as the server changed state: ${messageOf(error)}`);
    }
  }

  #hostFor(
    plugin: string,
    block: BlockPlan,
    chains: readonly ChainBuilder[],
    routes: readonly ChainRoute[],
  ): Host {
    const { shared, serveHttp, reloadIfChanged } = this.#resources;
    const runtime = runtimeFor(plugin, this.#resources.runtime);
    return {
      // Spelled out: with a spread, each of these objects would take several times the memory.
      clock: runtime.clock,
      random: runtime.random,
      log: runtime.log,
      metrics: runtime.metrics,
      versions: runtime.versions,
      state: runtime.state,
      routes,
      corefileHash: this.plan.hash,
      reloadIfChanged,
      use: (middleware, slot) => {
        for (const chain of chains) chain.add(slot ?? plugin, middleware);
      },
      report: (reporter) => {
        for (const chain of chains) chain.reporters.push(reporter);
      },
      reportUnrouted: (reporter) => void this.#unroutedReporters.set(plugin, reporter),
      provide: (capability, value) => void this.#provisions.push({ provision: [capability, value], block }),
      provided: (capability, scope) => this.provided(capability, scope === 'server' ? undefined : block),
      share: <T extends Closable>(key: string, open: (runtime: Runtime) => T | Promise<T>): Promise<T> => {
        this.#sharedKeys.push(key);
        return shared.acquire(key, () => open(runtime));
      },
      serveHttp: async (...page) => void this.#onStop.push(await serveHttp(...page)),
      need: (need) => {
        this.unmetNeeds.add(need);
        void need.met.then(() => this.unmetNeeds.delete(need));
      },
      onStarted: (action) => void this.#onStarted.push(action),
      onServing: (action) => void this.#onServing.push(action),
      onShutdown: (action) => void this.#onShutdown.push(action),
      onStop: (action) => void this.#onStop.push(action),
    };
  }
}

function runtimeFor(plugin: string, { clock, random, log, metrics, versions, state }: Runtime): Runtime {
  return { clock, random, log: log.forPlugin(plugin), metrics, versions, state };
}

interface SharedResource {
  readonly resource: Promise<Closable>;
  users: number;
}

/** Things that outlive a configuration, such as the cluster store. Each closes when its last user lets go. */
export class SharedResources {
  readonly #entries = new Map<string, SharedResource>();

  /** Every call needs its `release`, even if opening fails. */
  acquire<T extends Closable>(key: string, open: () => T | Promise<T>): Promise<T> {
    const entry = this.#entries.get(key) ?? { resource: (async () => open())(), users: 0 };
    this.#entries.set(key, entry);
    entry.users++;
    return entry.resource as Promise<T>;
  }

  async release(key: string): Promise<void> {
    const entry = this.#entries.get(key);
    if (!entry || --entry.users > 0) return;
    this.#entries.delete(key);
    const resource = await entry.resource.catch(() => undefined);
    await resource?.close();
  }
}
