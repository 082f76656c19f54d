import { closeSync, openSync, writeFileSync } from 'node:fs';
import { connect, createServer, isIPv6 } from 'node:net';
import { join } from 'node:path';
import type { ApiAccess } from './api-access.ts';
import { Child, type ChildOptions, type Command, run } from './child.ts';
import { listen } from './listening.ts';
import { atHome, openSocketsIn, stayIn } from './network-switch.ts';
import { programPath } from './programs.ts';
import { releaseLater, scratchDirectory } from './resources.ts';

export interface NamespaceOptions {
  /** The text of its /etc/resolv.conf. */
  readonly resolvConf?: string;
  /** Addresses to hold besides 127.0.0.0/8 and ::1. */
  readonly addresses?: readonly string[];
}

export interface LinkEnd {
  readonly namespace: NetworkNamespace;
  readonly device: string;
  /** With prefix lengths, such as `10.244.0.2/24`. */
  readonly addresses: readonly string[];
  /** Default routes, at most one for each address family. */
  readonly gateways?: readonly string[];
}

/** The address of the `kubernetes` Service, which the API server's certificate covers. */
export const API_SERVICE_ADDRESS = '10.96.0.1';

/** Runs in the new mount namespace. /etc/resolv.conf may be a link into the /run that is covered here. */
const SET_UP = `
  resolv=$(readlink -m /etc/resolv.conf)
  mount -t tmpfs tmpfs /run
  case "$resolv" in /run/*) mkdir -p "$(dirname "$resolv")"; touch "$resolv";; esac
  mount --bind "$1/resolv.conf" "$resolv"
  mkdir -p /run/secrets/kubernetes.io/serviceaccount
  mount --bind "$1/account" /run/secrets/kubernetes.io/serviceaccount
  "$2" link set lo up
  echo ready
  exec sleep infinity`;

/**
 * A pod or a node without a container: its own network, /etc/resolv.conf and /run. It has no link to
 * this machine's network, so nothing sent inside can leave.
 */
export class NetworkNamespace {
  /** Given to every process started inside. */
  readonly environment: Record<string, string> = {};
  readonly #holder: Child;
  readonly #directory: string;
  readonly #descriptor: number;

  private constructor(holder: Child, directory: string) {
    this.#holder = holder;
    this.#directory = directory;
    this.#descriptor = openSync(`/proc/${holder.pid}/ns/net`, 'r');
    releaseLater(() => closeSync(this.#descriptor));
  }

  static async create(options: NamespaceOptions = {}): Promise<NetworkNamespace> {
    const { resolvConf = 'nameserver 127.0.0.1\n', addresses = [] } = options;
    const directory = scratchDirectory({ 'resolv.conf': resolvConf, 'account/namespace': 'kube-system' });
    const setUp = ['sh', '-ec', SET_UP, 'sh', directory, programPath('ip')];
    const holder = new Child(['unshare', '--net', '--mount', '--propagation', 'private', ...setUp]);
    await holder.waitFor('namespace', () => holder.output.includes('ready\n'), { interval: 5 });
    const namespace = new NetworkNamespace(holder, directory);
    await namespace.addAddresses(addresses);
    return namespace;
  }

  /** Joins two namespaces with a veth pair. */
  static async link(one: LinkEnd, other: LinkEnd): Promise<void> {
    const peer = `peer name ${other.device} netns ${other.namespace.#holder.pid}`;
    await one.namespace.ip(`link add name ${one.device} type veth ${peer}`);
    for (const { namespace, device, addresses, gateways = [] } of [one, other]) {
      await namespace.ip(
        ...addresses.map((address) => addAddress(address, device)),
        `link set dev ${device} up`,
        ...gateways.map((gateway) => `route add default via ${gateway} dev ${device} onlink`),
      );
    }
  }

  /** `command` as it must be written to run inside. The process keeps its id. */
  wrap([program = '', ...args]: Command, cwd: string = process.cwd()): Command {
    const enter = ['nsenter', `--target=${this.#holder.pid}`, '--net', '--mount'];
    return [...enter, 'env', `--chdir=${cwd}`, programPath(program), ...args];
  }

  spawn(command: Command, options: ChildOptions = {}): Child {
    return new Child(this.wrap(command, options.cwd), this.#withEnvironment(options));
  }

  /** Returns the standard output. @throws unless the command exits with 0. */
  run(command: Command, options: ChildOptions = {}): Promise<string> {
    return run(this.wrap(command, options.cwd), this.#withEnvironment(options));
  }

  /** Runs `ip` commands, such as `route add 10.0.0.0/8 dev eth0`. */
  async ip(...commands: readonly string[]): Promise<void> {
    if (commands.length > 0) await this.run(['ip', '-batch', '-'], { input: `${commands.join('\n')}\n` });
  }

  addAddresses(addresses: readonly string[]): Promise<void> {
    return this.ip(...addresses.map((address) => addAddress(address, 'lo')));
  }

  /**
   * Sockets that `action` binds or connects before its first `await` are made inside, as in
   * `pod.inside(() => ask(server, name))`. Calls may overlap.
   */
  inside<T>(action: () => T): T {
    return openSocketsIn(this.#descriptor, action);
  }

  /**
   * Every socket that this process makes until `action` settles is made inside, as in
   * `await pod.during(() => startMockUpstream(…))`. Calls may nest but not overlap. The control plane
   * and the fault proxy stay within reach of their clients.
   */
  during<T>(action: () => Promise<T>): Promise<T> {
    return stayIn(this.#descriptor, action);
  }

  writeResolvConf(text: string): void {
    writeFileSync(join(this.#directory, 'resolv.conf'), text);
  }

  /** Replaces the mounted service-account token, as the kubelet does when it rotates. */
  writeToken(token: string): void {
    writeFileSync(join(this.#directory, 'account/token'), token);
  }

  /** Passes TCP connections to `host:port` inside on to a port of this machine's loopback. */
  async forwardTcp(host: string, port: number, loopbackPort: number): Promise<void> {
    const server = createServer({ noDelay: true }, (client) => {
      const target = atHome(() => connect({ host: '127.0.0.1', port: loopbackPort, noDelay: true }));
      client.on('error', () => target.destroy()).pipe(target);
      target.on('error', () => client.destroy()).pipe(client);
      client.once('close', () => target.destroy());
    });
    await this.inside(() => listen(server, host, port));
  }

  /** Gives processes inside what a pod has: the API server at its Service's address, and credentials. */
  async joinCluster({ port, ca, token }: ApiAccess): Promise<void> {
    await this.addAddresses([API_SERVICE_ADDRESS]);
    await this.forwardTcp(API_SERVICE_ADDRESS, 443, port);
    this.mountAccount(ca, token);
  }

  /** The credentials alone, with nothing at the API server's address. */
  mountAccount(ca: string, token: string): void {
    writeFileSync(join(this.#directory, 'account/ca.crt'), ca);
    this.writeToken(token);
    // Unlike a pod, it shares /dev/shm with the machine.
    this.environment.TRUENAME_STATE_DIR = scratchDirectory();
    this.environment.KUBERNETES_SERVICE_HOST = API_SERVICE_ADDRESS;
    this.environment.KUBERNETES_SERVICE_PORT = '443';
  }

  #withEnvironment(options: ChildOptions): ChildOptions {
    return { ...options, env: { ...this.environment, ...options.env } };
  }
}

function addAddress(address: string, device: string): string {
  return `address replace ${address} dev ${device}${isIPv6(address.split('/')[0] ?? '') ? ' nodad' : ''}`;
}
