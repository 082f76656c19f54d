import { mkdirSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { type Answer, type AskOptions, ask } from '../support/dns-client.ts';
import type { Child, Command } from './child.ts';
import type { Cluster } from './cluster.ts';
import { TRUENAME } from './dns-server.ts';
import { httpRequest, metricIn } from './http.ts';
import { NetworkNamespace } from './namespace.ts';
import { RELAY_ADDRESS, RelayLab, type RelayProcess, SECOND_RELAY_ADDRESS } from './relay.ts';
import { scratchDirectory } from './resources.ts';

export const CENTRAL_ADDRESS = '10.96.0.53';
export const LOCAL_ADDRESS = '169.254.20.10';
/** Every resolv.conf of a fleet names it, unless the fleet is given a hub. */
export const RESOLVER_ADDRESS = '10.96.0.2';
export const RELAY_PORT = 8443;

/** A server, and the way in which its pods ask it. */
export interface Answerer {
  readonly process: Child;
  ask(name: string, type?: string, options?: AskOptions): Promise<Answer>;
}

export interface FleetNode extends Answerer {
  readonly namespace: NetworkNamespace;
  /** Holds `Corefile.base`. */
  readonly directory: string;
  metric(name: string, labels?: Readonly<Record<string, string>>): Promise<number>;
  /** Runs a command, such as `explain`, against it. */
  command(...args: string[]): Child;
}

export interface FleetOptions {
  /** In place of a new one. It must have joined the cluster. */
  readonly hub?: NetworkNamespace;
  readonly resolver?: string;
}

export interface NodeOptions {
  /** The name that its token gives. */
  readonly name?: string;
  readonly args?: readonly string[];
  readonly command?: Command;
  /** That of an earlier node, to run beside it. */
  readonly namespace?: NetworkNamespace;
  readonly centralAddress?: string;
  readonly relayAddress?: string;
  /** One from `nodeToken`, in place of a new one. */
  readonly token?: string;
  /** That of an earlier node, to start on its files as they are. */
  readonly directory?: string;
  readonly env?: Readonly<Record<string, string>>;
}

/**
 * A central server and a relay on one Corefile, and nodes that are each a namespace of their own. The nodes
 * set up no rules, so whoever asks one gets that server's own answer. The Corefile must `bind {$BIND}`.
 */
export class Fleet {
  readonly hub: NetworkNamespace;
  readonly directory: string = scratchDirectory();
  readonly environment: Record<string, string>;
  readonly #lab: RelayLab;
  readonly #resolvConf: string;
  #nodes = 0;

  private constructor(hub: NetworkNamespace, lab: RelayLab, cluster: Cluster, resolvConf: string) {
    this.#resolvConf = resolvConf;
    this.hub = hub;
    this.#lab = lab;
    this.environment = { KUBECONFIG: cluster.kubeconfig() };
  }

  static async create(cluster: Cluster, options: FleetOptions = {}): Promise<Fleet> {
    const resolvConf = `nameserver ${options.resolver ?? RESOLVER_ADDRESS}\n`;
    const hub =
      options.hub ??
      (await NetworkNamespace.create({ resolvConf, addresses: [CENTRAL_ADDRESS, RESOLVER_ADDRESS] }));
    await hub.addAddresses([RELAY_ADDRESS, SECOND_RELAY_ADDRESS]);
    await hub.forwardTcp('127.0.0.1', cluster.admin.port, cluster.admin.port);
    if (!options.hub) await hub.joinCluster(cluster.dns);
    return new Fleet(hub, await RelayLab.create(cluster), cluster, resolvConf);
  }

  /** The central `Corefile`, and what it reads. */
  write(files: Readonly<Record<string, string>>): void {
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(dirname(join(this.directory, path)), { recursive: true });
      writeFileSync(join(this.directory, path), text);
    }
  }

  async startCentral(command: Command = TRUENAME): Promise<Answerer> {
    const env = { ...this.environment, BIND: CENTRAL_ADDRESS };
    const process = this.hub.spawn([...command, '-conf', 'Corefile'], { cwd: this.directory, env });
    await process.waitFor('banner', () => /^(?:truename|CoreDNS)-\d/m.test(process.output));
    return answererAt(process, this.hub, CENTRAL_ADDRESS);
  }

  startRelay({
    hasCorefile = true,
    address = RELAY_ADDRESS,
    admin = '',
    command = TRUENAME,
    corefile = join(this.directory, 'Corefile'),
    args = [] as readonly string[],
    apiPort = undefined as number | undefined,
  } = {}): Promise<RelayProcess> {
    return this.#lab.startRelay({
      command,
      apiPort,
      namespace: this.hub,
      address,
      port: RELAY_PORT,
      args: [
        ...(hasCorefile ? ['-conf', basename(corefile), ...(admin ? ['-admin', admin] : [])] : []),
        ...args,
      ],
      cwd: dirname(corefile),
      env: { ...this.environment, BIND: address },
    });
  }

  nodeToken(name?: string): Promise<string> {
    return this.#lab.nodeToken(name);
  }

  /** Returns at once. The template must serve metrics on port 9253. */
  async launchNode(template: string, options: NodeOptions = {}): Promise<FleetNode> {
    const { args = [], command = TRUENAME, centralAddress = CENTRAL_ADDRESS } = options;
    const namespace = options.namespace ?? (await this.#addNamespace());
    const directory = options.directory ?? scratchDirectory({ 'Corefile.base': template });
    const admin = `-admin=${join(directory, 'admin')}`;
    const process = namespace.spawn(
      [
        ...command,
        ...['node', `-localip=${LOCAL_ADDRESS}`, '-setupinterface=false', '-setupiptables=false', admin],
        ...['-basecorefile=Corefile.base', '-conf=Corefile', `-kubednscm=${directory}`],
        ...this.#lab.flagsFor(
          [`https://${options.relayAddress ?? RELAY_ADDRESS}:${RELAY_PORT}`],
          options.token ?? (await this.nodeToken(options.name)),
        ),
        ...args,
      ],
      { cwd: directory, env: { KUBE_DNS_SERVICE_HOST: centralAddress, ...options.env } },
    );
    const page = (): Promise<{ body: string }> =>
      namespace.inside(() => httpRequest('http://127.0.0.1:9253/metrics'));
    return {
      ...answererAt(process, namespace, LOCAL_ADDRESS),
      namespace,
      directory,
      metric: async (name, labels) => metricIn((await page()).body, name, labels),
      command: (...words) => namespace.spawn([...TRUENAME, ...words, admin]),
    };
  }

  /** Resolves once it has heard from the relay, and listens. */
  async startNode(template: string, options?: NodeOptions): Promise<FleetNode> {
    const node = await this.launchNode(template, options);
    const { process } = node;
    await process.waitFor('the relay', () => /names of the central servers/.test(process.output));
    await process.waitFor('an answer', () => node.ask('cluster.local', 'SOA'));
    return node;
  }

  async #addNamespace(): Promise<NetworkNamespace> {
    const index = ++this.#nodes;
    const namespace = await NetworkNamespace.create({
      resolvConf: this.#resolvConf,
      addresses: [LOCAL_ADDRESS],
    });
    const addressesOf = (host: number): string[] => [
      `10.9.${index}.${host}/24`,
      `fd00:9:${index}::${host}/64`,
    ];
    await NetworkNamespace.link(
      { namespace: this.hub, device: `node${index}`, addresses: addressesOf(1) },
      {
        namespace,
        device: 'eth0',
        addresses: addressesOf(2),
        gateways: [`10.9.${index}.1`, `fd00:9:${index}::1`],
      },
    );
    return namespace;
  }
}

export function answererAt(process: Child, namespace: NetworkNamespace, host: string, port = 53): Answerer {
  return { process, ask: (...question) => namespace.inside(() => ask({ host, port }, ...question)) };
}
