import { isIP } from 'node:net';
import type { Timer } from '../base/clock.ts';
import type { Cell, Family } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import { FamilyRules, type ServerFacts } from './family-rules.ts';
import type { IpFamily } from './iptables.ts';
import { ensureInterface, removeInterface } from './local-interface.ts';
import { setMark } from './marks.ts';
import type { PeerProcess, Peers } from './peers.ts';
import type { NetworkSettings } from './settings.ts';
import type { SetupErrors, SetupErrorType } from './setup-errors.ts';

/** Sooner than the usual repair, since a failure is often only another program holding the lock. */
const RETRY_DELAY = 5000;
const MARK_RENEWAL = 1000;

export interface NetworkParts {
  readonly runtime: Runtime;
  readonly errors: SetupErrors;
  readonly peers: Peers;
  facts(): ServerFacts;
  /** Whether the server does better with a query than passing it on. */
  isAnswering(): boolean;
}

/** Keeps the node's interface and rules in place. A failure is reported and tried again, never thrown. */
export class NodeNetwork {
  readonly #settings: NetworkSettings;
  readonly #parts: NetworkParts;
  readonly #rules = new Map<IpFamily, FamilyRules>();
  readonly #repairs: Family<Cell>;
  /** Set while a socket on this node is known to take queries. */
  #marking: Timer | undefined;
  #markFailed = false;
  #serving = false;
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

  /** For each address family in use, whether a central server replied through the rules at the last check. */
  get fallbacks(): boolean[] {
    const rules = this.#families.map((family) => this.#rules.get(family));
    return rules.filter((one) => !one?.isUnused).map((one) => one?.hasFallback ?? false);
  }

  /** Safe before the server listens: until then the rules send every query to the central servers. */
  async setUp(): Promise<void> {
    const { peers } = this.#parts;
    for (const address of this.#addresses) await peers.announce(`uses/${address}`);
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

  async checkFallbacks(): Promise<void> {
    await Promise.all([...this.#rules.values()].map((rules) => rules.checkFallback()));
  }

  /** Takes the rules over from any other process, and has the server bind its sockets. @throws what `listen` throws. */
  async beginServing(listen: () => Promise<void>): Promise<void> {
    const { peers } = this.#parts;
    await this.#running;
    await peers.exclusively(async () => {
      if (peers.others().some(({ serving }) => serving)) {
        // The new rules hand that process no query without a fresh mark.
        this.#beginMarking();
        await this.#ensureAll();
      } else if (this.#rules.size === 0) await this.#ensureAll();
      await listen();
      this.#serving = true;
      this.#beginMarking();
      await this.#attempt('iptables', () => peers.announce('serving'));
    });
    await this.sync();
  }

  /** Call it before the sockets close, so that host-network clients move on without a refused query. */
  async endServing(): Promise<void> {
    const { peers } = this.#parts;
    const wasServing = this.#serving;
    this.#serving = false;
    this.#marking?.cancel();
    this.#marking = undefined;
    peers.withdraw('serving');
    await this.#attempt('iptables', () => {
      if (!wasServing || !this.#settings.setUpRules || peers.others().some(({ serving }) => serving)) return;
      for (const address of this.#addresses) setMark(address, false);
    });
  }

  /** With `tearDown`, it removes what no other process uses. The last one on the node leaves only the fallback. */
  async leave(tearDown: boolean): Promise<void> {
    const { peers, runtime } = this.#parts;
    const { interfaceName, localAddresses } = this.#settings;
    this.#leaving = true;
    await this.#running;
    this.#timer?.cancel();
    if (tearDown && peers.others().length === 0) await this.checkFallbacks();
    await peers.exclusively(async () => {
      peers.withdraw('running');
      if (!tearDown) return;
      const kept = peers.others().flatMap(({ addresses }) => addresses);
      const unused = localAddresses.filter((address) => !kept.includes(address));
      if (interfaceName && unused.length > 0)
        await this.#attempt('interface_add', () => removeInterface(interfaceName, unused));
      let isBridged = false;
      for (const [family, rules] of this.#rules) {
        if (kept.some((address) => isIP(address) === family)) continue;
        await this.#attempt('iptables', () => rules.removeFirewall());
        await this.#attempt('iptables', async () => {
          if (await rules.leaveFallback(this.#parts.facts())) isBridged = true;
        });
      }
      if (kept.length > 0 || (!interfaceName && this.#rules.size === 0)) return;
      const rest = isBridged
        ? ', but for the nftables table "truename", which sends queries to the central servers'
        : '';
      runtime.log.info(`node: removed this server's set-up from the node${rest}`);
    });
  }

  get #addresses(): string[] {
    return [...this.#settings.localAddresses, ...this.#settings.nodeAddresses];
  }

  get #families(): IpFamily[] {
    return [...new Set(this.#addresses.map((address) => isIP(address) as IpFamily))];
  }

  /** Two versions may plan different rules. One that has not served yet may be broken, and must change nothing. */
  readonly #outranksUs = ({ serving, newer }: PeerProcess): boolean =>
    serving === this.#serving ? newer : serving;

  #beginMarking(): void {
    if (!this.#settings.setUpRules) return;
    this.#marking ??= this.#parts.runtime.clock.every(MARK_RENEWAL, () => this.#renewMarks(), 'chore');
    this.#renewMarks();
  }

  /** A server that would only pass a query on leaves it to the fallback, which keeps the pod's address. */
  #renewMarks(): void {
    try {
      for (const address of this.#addresses) {
        const hasFallback = this.#rules.get(isIP(address) as IpFamily)?.hasFallback;
        if (this.#parts.isAnswering() || !hasFallback) setMark(address, true);
      }
      this.#markFailed = false;
    } catch (error) {
      if (!this.#markFailed) this.#parts.errors.report('iptables', error);
      this.#markFailed = true;
    }
  }

  async #syncNow(): Promise<void> {
    if (this.#leaving) return;
    const { peers, runtime } = this.#parts;
    this.#timer?.cancel();
    this.#failed = false;
    await this.#attempt('iptables', () =>
      peers.exclusively(async () => {
        if (!peers.others().some(this.#outranksUs)) await this.#ensureAll();
      }),
    );
    // Not awaited: it takes seconds where nothing replies.
    void this.checkFallbacks();
    const delay = Math.min(
      this.#settings.syncInterval,
      this.#failed ? RETRY_DELAY : Number.POSITIVE_INFINITY,
    );
    this.#timer = runtime.clock.after(delay, () => void this.sync());
  }

  /** The rules come first, since a local address changes the source of host-network clients' queries. */
  async #ensureAll(): Promise<void> {
    const { setUpRules, interfaceName, localAddresses } = this.#settings;
    const { facts, runtime } = this.#parts;
    for (const family of setUpRules ? this.#families : []) {
      await this.#attempt('iptables', async () => {
        const rules = this.#rules.get(family) ?? (await FamilyRules.open(family, this.#settings, runtime));
        this.#rules.set(family, rules);
        await this.#attempt('iptables', async () => {
          if (await rules.ensureFallback(facts())) this.#noteRepair('rules', `the IPv${family} fallback`);
        });
        if (await rules.ensureFirewall(facts())) this.#noteRepair('rules', `the IPv${family} rules`);
        if (this.#marking) this.#renewMarks();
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
