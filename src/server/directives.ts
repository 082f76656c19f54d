import { CHAIN_ORDER, SLOTS } from '../chain/order.ts';
import type { Configure } from '../chain/plugin.ts';

/** A directive of the embedding program's own. */
export interface CustomPlugin {
  readonly name: string;
  /** The directive that it stands just ahead of in the chain. */
  readonly before: string;
  readonly configure: Configure;
}

/** The directives that a server knows, in chain order. */
export class Directives {
  readonly order: readonly string[];
  readonly slots: readonly string[];
  readonly #custom: readonly CustomPlugin[];

  constructor(custom: readonly CustomPlugin[] = []) {
    const order = [...CHAIN_ORDER];
    const slots = [...SLOTS];
    for (const { name, before } of custom) {
      if (order.includes(name)) throw new Error(`there is already a directive named "${name}"`);
      if (!order.includes(before))
        throw new Error(`"${name}" cannot stand before "${before}", which is unknown`);
      const index = order.indexOf(before);
      // Ahead of a second slot too, so that `cache` hides no query from a directive before `forward`.
      slots.splice(slots.indexOf(order[index - 1] ?? '') + 1, 0, name);
      order.splice(index, 0, name);
    }
    this.order = order;
    this.slots = slots;
    this.#custom = custom;
  }

  /** A directive's code is loaded only if a Corefile uses it. `name` must be in `order`. */
  async load(name: string): Promise<Configure> {
    const custom = this.#custom.find((plugin) => plugin.name === name);
    if (custom) return custom.configure;
    const plugin: { configure: Configure } = await import(/* @vite-ignore */ `../plugins/${name}/plugin.ts`);
    return plugin.configure;
  }
}

/** Directives that change no answer. The server starts without them, and says what it lacks. */
export const IGNORED_DIRECTIVES: Readonly<Record<string, string>> = {
  pprof: "there is no Go runtime to profile; remove it, and profile with Node's --cpu-prof",
  trace: 'no spans are exported; remove it, and use "log" or "truename explain"',
  kubeapi: 'it only opens a connection for other plugins; remove it',
  k8s_event: 'warnings and errors go to the log alone, and not into Events; remove it',
  shed: 'replies that the socket cannot take are always dropped and counted; remove it',
  grpc_server: 'it only tunes a transport that is not served; remove it',
  https: 'it only tunes a transport that is not served; remove it',
  https3: 'it only tunes a transport that is not served; remove it',
  quic: 'it only tunes a transport that is not served; remove it',
};

const keepCoreDns = (zones: string): string =>
  `serve ${zones} from another server, such as CoreDNS, and "forward" to it`;

/** Directives that would change answers. Starting without them would serve something else than was asked. */
export const REFUSED_DIRECTIVES: Readonly<Record<string, string>> = {
  fanout: 'list the upstreams in one "forward", which hedges between them',
  federation: 'Kubernetes retired federation v1; remove it, or use the "multicluster" option of "kubernetes"',
  kubernetai: 'give each cluster a server block of its own with one "kubernetes"',
  ocp_dnsnameresolver:
    'egress firewalls learn the addresses of names from it, and would block them; keep CoreDNS, or remove it if no EgressFirewall has a dnsName',
  secondary: `load the zone with "file", or ${keepCoreDns('it')}`,
  dnssec: `sign the zone beforehand and load it with "file", or ${keepCoreDns('it')}`,
  sign: `sign the zone beforehand and load it with "file", or ${keepCoreDns('it')}`,
  tsig: `restrict transfers by address with "transfer" or "acl", or ${keepCoreDns('those zones')}`,
  proxyproto: 'turn the PROXY protocol off in the load balancer and remove it',
  erratic: 'it exists for tests; remove it',
  geoip: 'select clients by address with "view" or "acl"',
  on: 'run the command outside the server, such as in a container hook',
  grpc: 'use "forward", with tls:// for an encrypted upstream',
  route53: keepCoreDns('those zones'),
  azure: keepCoreDns('those zones'),
  clouddns: keepCoreDns('those zones'),
  etcd: keepCoreDns('those zones'),
  nomad: keepCoreDns('those zones'),
};
