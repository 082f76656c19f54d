import { isIP } from 'node:net';
import { formatHostPort, type HostPort } from '../base/address.ts';
import type { Cell } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import { Firewall } from './firewall.ts';
import { detectBackEnd, type IpFamily, Iptables } from './iptables.ts';
import { KubeProxyService } from './kube-proxy.ts';
import type { NetworkSettings } from './settings.ts';

/** Each is one rule that a query may have to pass. */
const MAX_CENTRAL = 32;

/** What the server knows at the moment that the rules depend on. */
export interface ServerFacts {
  readonly wildcard: boolean;
  /** The ready central servers according to the node's store. Empty without one. */
  readonly central: readonly HostPort[];
}

/** Plans one address family's rules, which above all means finding the central servers. */
export class FamilyRules {
  readonly #settings: NetworkSettings;
  readonly #runtime: Runtime;
  readonly #firewall: Firewall;
  readonly #kubeProxy: KubeProxyService | undefined;
  readonly #addresses: readonly string[];
  readonly #targetCount: Cell;
  #described: string | undefined;

  private constructor(iptables: Iptables, settings: NetworkSettings, runtime: Runtime) {
    const { centralAddress = '', localAddresses, nodeAddresses } = settings;
    this.#settings = settings;
    this.#runtime = runtime;
    this.#firewall = new Firewall(iptables, runtime.log);
    this.#kubeProxy = this.#isOurs(centralAddress)
      ? new KubeProxyService(iptables, centralAddress)
      : undefined;
    this.#addresses = [...localAddresses, ...nodeAddresses].filter(this.#isOurs);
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

  /** Tells whether rules had to be repaired. */
  async ensure(facts: ServerFacts): Promise<boolean> {
    const { localAddresses, nodeAddresses, clients, healthPort, centralAddress, fallback } = this.#settings;
    const central = await this.#findCentral(facts);
    const repaired = await this.#firewall.ensure({
      family: this.#firewall.iptables.family,
      localAddresses: localAddresses.filter(this.#isOurs),
      nodeAddresses: nodeAddresses.filter(this.#isOurs),
      clients: clients.filter((network) => this.#isOurs(network.replace(/\/.*/, ''))),
      central,
      healthPort,
      wildcard: facts.wildcard,
    });
    this.#describe(central.filter(({ host }) => host !== centralAddress || fallback.length > 0));
    return repaired;
  }

  markListening(listening: boolean): void {
    for (const address of this.#addresses) this.#firewall.markListening(address, listening);
  }

  remove(): Promise<void> {
    return this.#firewall.remove();
  }

  readonly #isOurs = (address: string): boolean => isIP(address) === this.#firewall.iptables.family;

  /** Pods, not their cluster IP: a connection is translated only once, so kube-proxy would not get its turn. */
  async #findCentral(facts: ServerFacts): Promise<HostPort[]> {
    const { fallback, centralAddress = '' } = this.#settings;
    const sources = [
      () => fallback,
      () => facts.central,
      () => this.#kubeProxy?.endpoints() ?? [],
      // What was last known is better than nothing, and a process that has just started knows nothing.
      () => this.#firewall.currentCentral(),
      // IPVS translates later than iptables does, so there the cluster IP can serve.
      () => [{ host: centralAddress, port: 53 }],
    ];
    let central: HostPort[] = [];
    for (const source of sources) {
      central = (await source()).filter(({ host }) => this.#isOurs(host) && !this.#addresses.includes(host));
      if (central.length > 0) break;
    }
    return central.toSorted((a, b) => (formatHostPort(a) < formatHostPort(b) ? -1 : 1)).slice(0, MAX_CENTRAL);
  }

  #describe(central: readonly HostPort[]): void {
    const list = central.map(formatHostPort).join(', ');
    this.#targetCount.value = central.length;
    if (list === this.#described) return;
    this.#described = list;
    const subject = `while this server is down, queries to ${this.#addresses.join(', ')}`;
    if (list) this.#runtime.log.info(`node: ${subject} go to ${list}`);
    else
      this.#runtime.log.warning(
        `node: no central pod is known yet, so ${subject} may fail; see -relay and -fallback`,
      );
  }
}
