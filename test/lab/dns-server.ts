import { once } from 'node:events';
import { existsSync, renameSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { basename, join, resolve } from 'node:path';
import { ask } from '../support/dns-client.ts';
import { freePort } from '../support/free-port.ts';
import { Child, type ChildOptions, type Command } from './child.ts';
import { type HttpReply, httpRequest, metricIn } from './http.ts';
import type { NetworkNamespace } from './namespace.ts';
import { scratchDirectory } from './resources.ts';

const PROJECT = resolve(import.meta.dirname, '../..');

export const TRUENAME: Command = [process.execPath, join(PROJECT, 'dist/cli.js')];
export const COREDNS: Command = ['coredns'];
/** For comparisons that want today's CoreDNS. The packaged one stands in where none is named. */
export const CURRENT_COREDNS: Command = process.env.TRUENAME_COREDNS
  ? [process.env.TRUENAME_COREDNS]
  : COREDNS;

function commandFromEnvironment(): Command {
  const words = process.env.TRUENAME_SERVER_COMMAND?.split(' ').filter(Boolean) ?? [];
  const isProjectFile = (word: string): boolean => word.includes('/') && existsSync(resolve(PROJECT, word));
  return words.length === 0
    ? TRUENAME
    : words.map((word) => (isProjectFile(word) ? resolve(PROJECT, word) : word));
}

/** The server under test: TRUENAME_SERVER_COMMAND, or else `node dist/cli.js`. */
export const SERVER_COMMAND: Command = commandFromEnvironment();
export const SERVER_IS_COREDNS: boolean = SERVER_COMMAND.some((word) => basename(word) === 'coredns');

export interface Ports {
  readonly dns: number;
  readonly health: number;
  readonly ready: number;
  readonly metrics: number;
}

const POD_PORTS: Ports = { dns: 53, health: 8080, ready: 8181, metrics: 9153 };

export interface DnsServerOptions extends ChildOptions {
  readonly command?: Command;
  /** Follow `-conf FILE`. */
  readonly args?: readonly string[];
  /** Written beside the Corefile, in the working directory. */
  readonly files?: Readonly<Record<string, string>>;
  /** Runs it there, on the stock pod's ports. */
  readonly namespace?: NetworkNamespace;
  /** Where it is asked, if not at 127.0.0.1 and the usual ports. */
  readonly host?: string;
  readonly ports?: Partial<Ports>;
}

async function freePorts(): Promise<Ports> {
  const dns = await freePort();
  return { dns, health: await freePort(), ready: await freePort(), metrics: await freePort() };
}

/**
 * A DNS server as a process of its own. Outside a namespace it gets free ports: write keys without a
 * port, and `bind 127.0.0.1`, `health {$HEALTH}`, `ready {$READY}` and `prometheus {$METRICS}`.
 */
export class DnsServer {
  /** Its output, signals, memory and CPU time. */
  process: Child;
  readonly address: { readonly host: string; readonly port: number };
  readonly ports: Ports;
  readonly directory: string;
  readonly #namespace: NetworkNamespace | undefined;
  readonly #spawn: (env?: ChildOptions['env']) => Child;

  private constructor(corefile: string, ports: Ports, options: DnsServerOptions) {
    const { command = SERVER_COMMAND, args = [], files, namespace, host = '127.0.0.1' } = options;
    this.address = { host, port: ports.dns };
    this.ports = ports;
    this.directory = scratchDirectory({ ...files, Corefile: corefile });
    this.#namespace = namespace;
    const env = {
      HEALTH: `127.0.0.1:${ports.health}`,
      READY: `127.0.0.1:${ports.ready}`,
      METRICS: `127.0.0.1:${ports.metrics}`,
      ...options.env,
    };
    const portFlag = namespace ? [] : ['-dns.port', `${ports.dns}`];
    const words = [...command, '-conf', join(this.directory, 'Corefile'), ...portFlag, ...args];
    this.#spawn = (more) => {
      const settings = { cwd: this.directory, ...options, env: { ...env, ...more } };
      return namespace ? namespace.spawn(words, settings) : new Child(words, settings);
    };
    this.process = this.#spawn();
  }

  /** Kills the process and starts the next, as kubelet does with a container. Does not wait for it to listen. */
  async restart(env?: ChildOptions['env']): Promise<void> {
    await this.process.stop();
    this.process = this.#spawn(env);
  }

  /** Returns at once, without waiting for the server to listen. */
  static async launch(corefile: string, options: DnsServerOptions = {}): Promise<DnsServer> {
    const ports = options.namespace ? POD_PORTS : await freePorts();
    return new DnsServer(corefile, { ...ports, ...options.ports }, options);
  }

  /** Resolves once the DNS port takes connections. */
  static async start(corefile: string, options: DnsServerOptions = {}): Promise<DnsServer> {
    const server = await DnsServer.launch(corefile, options);
    await server.untilListening();
    return server;
  }

  untilListening(): Promise<void> {
    return this.process.waitFor('DNS listener', async () => {
      const socket = this.reach(() => connect(this.address));
      await once(socket, 'connect');
      return socket.destroy();
    });
  }

  /** Needs `ready` in the Corefile. */
  untilReady(): Promise<void> {
    return this.process.waitFor('readiness', async () => (await this.probe('ready')).status === 200);
  }

  /** Sockets that `action` opens before its first `await` can reach the server. */
  reach<T>(action: () => T): T {
    return this.#namespace ? this.#namespace.inside(action) : action();
  }

  ask(name: string, type = 'A', options?: Parameters<typeof ask>[3]): ReturnType<typeof ask> {
    return this.reach(() => ask(this.address, name, type, options));
  }

  probe(endpoint: 'health' | 'ready' | 'metrics'): Promise<HttpReply> {
    return this.reach(() => httpRequest(`http://${this.address.host}:${this.ports[endpoint]}/${endpoint}`));
  }

  /** The sum of the series that have these labels. */
  async metric(name: string, labels?: Readonly<Record<string, string>>): Promise<number> {
    return metricIn((await this.probe('metrics')).body, name, labels);
  }

  /** Replaces the Corefile in one step. */
  writeCorefile(text: string): void {
    writeFileSync(join(this.directory, 'Corefile.new'), text);
    renameSync(join(this.directory, 'Corefile.new'), join(this.directory, 'Corefile'));
  }
}
