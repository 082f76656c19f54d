import { type HostPort, parseAddress } from '../base/address.ts';
import { natTargets } from './firewall.ts';
import type { Iptables } from './iptables.ts';

function jumps(lines: readonly string[], prefix: string): string[] {
  return lines.flatMap((line) => new RegExp(` -j (${prefix}[A-Z0-9]+)$`).exec(line)?.[1] ?? []);
}

/**
 * Reads a DNS Service's ready pods from the rules of kube-proxy in iptables mode, for a node that has
 * no other view of the cluster. They are copied, since a jump of ours into one of kube-proxy's chains
 * would make its whole update fail on the day it wants to delete that chain.
 */
export class KubeProxyService {
  readonly #iptables: Iptables;
  readonly #clusterIp: string;
  /** Remembered, because finding it means listing every Service. */
  #chain: string | undefined;

  constructor(iptables: Iptables, clusterIp: string) {
    this.#iptables = iptables;
    this.#clusterIp = clusterIp;
  }

  async endpoints(): Promise<HostPort[]> {
    this.#chain ??= await this.#findChain();
    if (this.#chain === undefined) return [];
    const chains = jumps(await this.#iptables.list('nat', [this.#chain]), 'KUBE-SEP-');
    if (chains.length > 0) return natTargets(await this.#iptables.list('nat', chains));
    this.#chain = undefined;
    return [];
  }

  async #findChain(): Promise<string | undefined> {
    const wanted = parseAddress(this.#clusterIp);
    const lines = (await this.#iptables.list('nat', ['KUBE-SERVICES'])).filter((line) => {
      const [, destination] = / -d ([^ /]+)\/\d+ -p udp .*--dport 53 /.exec(line) ?? [];
      return destination !== undefined && parseAddress(destination) === wanted;
    });
    return jumps(lines, 'KUBE-SVC-')[0];
  }
}
