import { isIP } from 'node:net';
import type { Timer } from '../base/clock.ts';
import type { Cell, Family } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import { FamilyRules, type ServerFacts } from './family-rules.ts';
import type { IpFamily } from './iptables.ts';
import { ensureInterface, removeInterface } from './local-interface.ts';
import type { Peers } from './peers.ts';
import type { NetworkSettings } from './settings.ts';
import type { SetupErrors, SetupErrorType } from './setup-errors.ts';

/** Sooner than the usual repair, since a failure is often only another program holding the lock. */
const RETRY_DELAY = 5000;

export interface NetworkParts {
  readonly runtime: Runtime;
  readonly errors: SetupErrors;
  readonly peers: Peers;
  facts(): ServerFacts;
}

/** Keeps the node's interface and rules in place. A failure is reported and tried again, never thrown. */
export class NodeNetwork {
  readonly #settings: NetworkSettings;
  readonly #parts: NetworkParts;
  readonly #rules = new Map<IpFamily, FamilyRules>();
  readonly #repairs: Family<Cell>;
  #listening = false;
  #hadInterface = false;
  #failed = false;
  #leaving = false;
  #timer: Timer | undefined;
  #running: Promise<void> = Promise.resolve();
  #waiting: Promise<void> | undefined;

  constructor(settings: NetworkSettings, parts: NetworkParts) {
    this.#settings = settings;
    this.#parts = parts;
    this.#repairs = parts.runtime.metrics.counter({
      name: 'truename_node_repairs_total',
      help: 'Times that the interface or the rules were found changed and were put back.',
      labels: ['part'],
    });
    for (const part of ['interface', 'rules']) this.#repairs.with(part);
  }

  /** Safe before the server listens: until then the rules send every query to the central servers. */
  async setUp(): Promise<void> {
    const { peers } = this.#parts;
    const { localAddresses, nodeAddresses } = this.#settings;
    for (const address of [...localAddresses, ...nodeAddresses]) await peers.announce(`uses/${address}`);
    await peers.announce('running');
    await this.sync();
  }

  /** Calls that come while one is running share a single further run. */
  sync(): Promise<void> {
    this.#waiting ??= this.#running.then(() => {
      this.#waiting = undefined;
      return this.#syncNow();
    });
    this.#running = this.#waiting;
    return this.#waiting;
  }

  async beginServing(): Promise<void> {
    this.#listening = true;
    await this.#attempt('iptables', () => this.#parts.peers.announce('serving'));
    await this.sync();
  }

  /** Call it before the sockets close, so that host-network clients move on without a refused query. */
  async endServing(): Promise<void> {
    const { peers } = this.#parts;
    this.#listening = false;
    peers.withdraw('serving');
    await this.#attempt('iptables', () => {
      if (peers.others().some(({ serving }) => serving)) return;
      for (const rules of this.#rules.values()) rules.markListening(false);
    });
  }

  /** With `tearDown`, it removes what no other process uses: everything, if it is the last on the node. */
  async leave(tearDown: boolean): Promise<void> {
    const { peers, runtime } = this.#parts;
    const { interfaceName, localAddresses } = this.#settings;
    this.#leaving = true;
    await this.#running;
    this.#timer?.cancel();
    await peers.exclusively(async () => {
      peers.withdraw('running');
      if (!tearDown) return;
      const kept = peers.others().flatMap(({ addresses }) => addresses);
      const unused = localAddresses.filter((address) => !kept.includes(address));
      if (interfaceName && unused.length > 0)
        await this.#attempt('interface_add', () => removeInterface(interfaceName, unused));
      for (const [family, rules] of this.#rules) {
        if (!kept.some((address) => isIP(address) === family))
          await this.#attempt('iptables', () => rules.remove());
      }
      if (kept.length === 0 && (interfaceName || this.#rules.size > 0))
        runtime.log.info("node: removed this server's set-up from the node");
    });
  }

  async #syncNow(): Promise<void> {
    if (this.#leaving) return;
    const { peers, runtime } = this.#parts;
    this.#timer?.cancel();
    this.#failed = false;
    await this.#attempt('iptables', () =>
      peers.exclusively(async () => {
        // Two versions may plan different rules, and must not undo each other's work.
        if (!peers.others().some(({ newer }) => newer)) await this.#ensureAll();
        if (this.#listening) for (const rules of this.#rules.values()) rules.markListening(true);
      }),
    );
    const delay = Math.min(
      this.#settings.syncInterval,
      this.#failed ? RETRY_DELAY : Number.POSITIVE_INFINITY,
    );
    this.#timer = runtime.clock.after(delay, () => void this.sync());
  }

  /** The rules come first, since a local address changes the source of host-network clients' queries. */
  async #ensureAll(): Promise<void> {
    const { setUpRules, interfaceName, localAddresses, nodeAddresses } = this.#settings;
    const families = new Set(
      [...localAddresses, ...nodeAddresses].map((address) => isIP(address) as IpFamily),
    );
    for (const family of setUpRules ? families : []) {
      await this.#attempt('iptables', async () => {
        const rules =
          this.#rules.get(family) ?? (await FamilyRules.open(family, this.#settings, this.#parts.runtime));
        this.#rules.set(family, rules);
        if (await rules.ensure(this.#parts.facts())) this.#noteRepair('rules', `the IPv${family} rules`);
      });
    }
    if (!interfaceName) return;
    await this.#attempt('interface_check', async () => {
      const changed = await ensureInterface(interfaceName, localAddresses);
      if (changed && this.#hadInterface) this.#noteRepair('interface', `the interface ${interfaceName}`);
      this.#hadInterface = true;
    });
  }

  #noteRepair(part: string, description: string): void {
    this.#repairs.with(part).value++;
    this.#parts.runtime.log.warning(`node: something changed ${description}; repaired`);
  }

  async #attempt(type: SetupErrorType, work: () => unknown): Promise<void> {
    try {
      await work();
    } catch (error) {
      this.#failed = true;
      this.#parts.errors.report(type, error);
    }
  }
}
