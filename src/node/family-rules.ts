import { isIP } from 'node:net';
import { networkInterfaces } from 'node:os';
import { formatHostPort, type HostPort } from '../base/address.ts';
import type { Cell } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import { type FallbackPlan, PROBE_PORT } from './fallback-rules.ts';
import { FallbackTable } from './fallback-table.ts';
import { Firewall } from './firewall.ts';
import { withHostPort } from './host-ports.ts';
import { detectBackEnd, type IpFamily, Iptables } from './iptables.ts';
import { ping } from './ping.ts';
import { OLD_NAT } from './rules.ts';
import type { NetworkSettings } from './settings.ts';

/** Each is one rule that a query may have to pass. */
const MAX_CENTRAL = 32;
/** Longer than kubelet's longest pause between two starts of a container. */
const LEFT_FOR = 10 * 60_000;
const HOST_PORT_INTERVAL = 60_000;

/** What the server knows at the moment that the rules depend on. */
export interface ServerFacts {
  readonly port: number;
  readonly wildcard: boolean;
  readonly hasPolicy: boolean;
  /** Addresses whose TCP port another program holds. */
  readonly udpOnly: readonly string[];
  /** The ready central servers according to the node's store. Undefined until it has known any. */
  readonly central: readonly HostPort[] | undefined;
}

/** Plans one address family's rules, and finds out whether their fallback works. */
export class FamilyRules {
  readonly #settings: NetworkSettings;
  readonly #runtime: Runtime;
  readonly #firewall: Firewall;
  readonly #table: FallbackTable;
  readonly #localAddresses: readonly string[];
  readonly #nodeAddresses: readonly string[];
  readonly #clients: readonly string[];
  readonly #targetCount: Cell;
  /** That of the table in place. */
  #plan: FallbackPlan | undefined;
  #inherited: readonly HostPort[] | undefined;
  #ceded: readonly string[] = [];
  #cededAt = Number.NEGATIVE_INFINITY;
  #hasOldNat = true;
  #hasFallback = false;
  #checking: Promise<void> | undefined;
  #described: string | undefined;

  private constructor(iptables: Iptables, settings: NetworkSettings, runtime: Runtime) {
    this.#settings = settings;
    this.#runtime = runtime;
    this.#firewall = new Firewall(iptables, runtime.log);
    this.#table = new FallbackTable(iptables.family);
    this.#localAddresses = settings.localAddresses.filter(this.#isOurs);
    this.#nodeAddresses = settings.nodeAddresses.filter(this.#isOurs);
    this.#clients = settings.clients.filter((network) => this.#isOurs(network.replace(/\/.*/, '')));
    this.#targetCount = runtime.metrics
      .gauge({
        name: 'truename_node_fallback_servers',
        help: "Central servers that take this node's queries while its own server is down.",
        labels: ['family'],
      })
      .with(`ipv${iptables.family}`);
  }

  static async open(family: IpFamily, settings: NetworkSettings, runtime: Runtime): Promise<FamilyRules> {
    const backEnd = settings.backEnd ?? (await detectBackEnd(family));
    runtime.log.info(`node: IPv${family} rules use the ${backEnd} back end of iptables`);
    // The kernel runs both back ends, so a predecessor's rules in the other one would still apply.
    // That one may well not be installed.
    const other = new Iptables(family, backEnd === 'nft' ? 'legacy' : 'nft');
    await new Firewall(other, runtime.log).remove().catch((error: Error) => runtime.log.debug(error.message));
    return new FamilyRules(new Iptables(family, backEnd), settings, runtime);
  }

  /** Host ports have taken all its addresses, so it needs no fallback. */
  get isUnused(): boolean {
    return this.#localAddresses.length === 0 && this.#ceded.length === this.#nodeAddresses.length;
  }

  /** As of the last `checkFallback`. */
  get hasFallback(): boolean {
    return this.#hasFallback;
  }

  /** Tells whether its rules had to be repaired. */
  async ensureFallback(facts: ServerFacts): Promise<boolean> {
    await this.#findHostPorts(facts.port);
    const plan = await this.#planFallback(facts);
    const repaired = await this.#table.ensure(plan);
    this.#plan = plan;
    if (this.#hasOldNat) await this.#firewall.remove([OLD_NAT]);
    this.#hasOldNat = false;
    return repaired;
  }

  /** Tells whether its rules had to be repaired. */
  ensureFirewall({ port, wildcard, udpOnly }: ServerFacts): Promise<boolean> {
    return this.#firewall.ensure({
      family: this.#firewall.iptables.family,
      localAddresses: this.#localAddresses,
      nodeAddresses: this.#nodeAddresses,
      ceded: this.#ceded,
      udpOnly,
      clients: this.#clients,
      port,
      healthPort: this.#settings.healthPort,
      wildcard,
    });
  }

  /** Sends a query the fallback's way, since only a reply shows that there is one. */
  checkFallback(): Promise<void> {
    this.#checking ??= this.#check().finally(() => {
      this.#checking = undefined;
    });
    return this.#checking;
  }

  removeFirewall(): Promise<void> {
    return this.#firewall.remove();
  }

  /**
   * Nothing tells a pod whether another will follow it, so the table stays if it leads anywhere. It then
   * applies to no address that someone else serves, or not for long. Tells whether it stays.
   */
  async leaveFallback(facts: ServerFacts): Promise<boolean> {
    // A Service that has lost every pod at the moment that this one ends is being uninstalled.
    const isWanted = facts.central?.length !== 0 || this.#settings.fallback.length > 0;
    if (this.#plan && isWanted && this.#hasFallback) {
      await this.#table.ensure({ ...this.#plan, expiresAt: this.#runtime.clock.wallTime() + LEFT_FOR });
      return true;
    }
    await this.#table.remove();
    return false;
  }

  readonly #isOurs = (address: string): boolean => isIP(address) === this.#firewall.iptables.family;

  async #check(): Promise<void> {
    const { clock, log } = this.#runtime;
    const { localAddresses = [], nodeAddresses = [], service, servers = [] } = this.#plan ?? {};
    const [host] = [...localAddresses, ...nodeAddresses];
    const mayWork =
      host !== undefined && this.#firewall.letsGo && (service !== undefined || servers.length > 0);
    this.#hasFallback = mayWork && (await ping({ host, port: PROBE_PORT }, clock));
    this.#targetCount.value = this.#hasFallback ? Math.max(1, servers.length) : 0;

    const target = service ? `the pods of the Service at ${service}` : servers.map(formatHostPort).join(', ');
    const description = this.#hasFallback ? target : '';
    if (this.isUnused || description === this.#described) return;
    this.#described = description;
    const addresses = [...this.#localAddresses, ...this.#nodeAddresses].join(', ');
    const subject = `while this server is down, queries to ${addresses}`;
    if (description) log.info(`node: ${subject} go to ${description}`);
    else log.warning(`node: no central server replies through the rules, so ${subject} may fail`);
  }

  async #findHostPorts(port: number): Promise<void> {
    const { clock, log } = this.#runtime;
    if (clock.now() - this.#cededAt < Math.min(HOST_PORT_INTERVAL, 4 * this.#settings.syncInterval)) return;
    const ceded = await withHostPort(this.#firewall.iptables, this.#nodeAddresses, port);
    for (const address of ceded.filter((one) => !this.#ceded.includes(one))) {
      log.warning(`node: port ${port} of ${address} is a host port, whose owner gets the queries there`);
    }
    this.#ceded = ceded;
    this.#cededAt = clock.now();
  }

  async #planFallback({ port, central, hasPolicy }: ServerFacts): Promise<FallbackPlan> {
    const { fallback, centralAddress = '' } = this.#settings;
    const named = fallback.filter(({ host }) => this.#isOurs(host));
    // A process that has just started knows no pod, and what the last one knew is better than nothing.
    this.#inherited ??= await this.#table.targets();
    const served = [...this.#localAddresses, ...this.#nodeAddresses];
    const servers = (named.length > 0 ? named : (central ?? this.#inherited))
      .filter(({ host }) => this.#isOurs(host) && !served.includes(host))
      .toSorted((a, b) => (formatHostPort(a) < formatHostPort(b) ? -1 : 1))
      .slice(0, MAX_CENTRAL);
    const nodeAddresses = this.#nodeAddresses.filter((address) => !this.#ceded.includes(address));
    const interfaces = Object.entries(nodeAddresses.length > 0 ? networkInterfaces() : {});
    return {
      family: this.#firewall.iptables.family,
      localAddresses: this.#localAddresses,
      nodeAddresses,
      uplink: interfaces.find(([, held]) =>
        held?.some(({ address }) => nodeAddresses.includes(address)),
      )?.[0],
      hasPolicy,
      clients: this.#clients,
      port,
      service: named.length === 0 && this.#isOurs(centralAddress) ? centralAddress : undefined,
      servers,
    };
  }
}
