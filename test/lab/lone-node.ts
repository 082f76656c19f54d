import { join } from 'node:path';
import { codeOf } from '../../src/base/errors.ts';
import { createAuthority } from '../support/certificates.ts';
import { type AskOptions, ask } from '../support/dns-client.ts';
import { answering } from '../support/mock-upstream.ts';
import type { Child, ChildOptions, Command } from './child.ts';
import { startUpstreamIn } from './dns-pod.ts';
import { TRUENAME } from './dns-server.ts';
import { outcomeOf } from './lookups.ts';
import { type Host, Site, type SiteNode } from './node-site.ts';
import { scratchDirectory } from './resources.ts';

export const LOCAL_ADDRESSES = ['169.254.20.10', 'fd00:53::10'] as const;

/** For a query that is repeated until the rules have changed, and may be dropped before. */
export const HASTY: AskOptions = { timeout: 1000 };

const ANSWERERS: Readonly<Record<string, string>> = { '192.0.2.1': 'node', '192.0.2.2': 'central' };

const TEMPLATE = `.:53 {
  bind __PILLAR__LOCAL__DNS__
  health 169.254.20.10:8080
  prometheus :9253
  template IN A {
    answer "{{ .Name }} 5 IN A 192.0.2.1"
  }
}`;

/** Who answers when `client` asks `address`: `node`, `central`, or an error such as `ECONNREFUSED`. */
export function whoAnswers(
  client: Host,
  address: string,
  { port = 53, ...options }: AskOptions & { port?: number } = {},
): Promise<string> {
  return client.namespace
    .inside(() => ask({ host: address, port }, 'who.example', 'A', options))
    .then(
      (reply) => ANSWERERS[outcomeOf(reply)] ?? outcomeOf(reply),
      (error) => codeOf(error) ?? 'no reply',
    );
}

/** For a relay that never answers. Needs OpenSSL. */
export function deadRelayFlags(): string[] {
  const token = join(scratchDirectory({ token: 'token' }), 'token');
  return ['-relay=127.0.0.1:8443', `-relay-ca=${createAuthority().certFile}`, `-relay-token=${token}`];
}

export interface LaunchOptions extends ChildOptions {
  /** What runs the command line, in place of Node and the program. */
  readonly command?: Command;
}

/** A node with a pod and no cluster. Its server and a central one on another node answer differently. */
export class LoneNode {
  readonly site: Site;
  readonly node: SiteNode;
  readonly pod: Host;
  readonly central: Host;
  readonly directory: string = scratchDirectory({ 'Corefile.base': TEMPLATE });

  private constructor(site: Site, node: SiteNode, pod: Host, central: Host) {
    this.site = site;
    this.node = node;
    this.pod = pod;
    this.central = central;
  }

  static async create(siteName?: string): Promise<LoneNode> {
    const site = await Site.create(siteName);
    const [node, other] = await Promise.all([site.addNode(), site.addNode()]);
    const [pod, central] = await Promise.all([node.addPod(), other.addPod()]);
    for (const address of central.addresses) {
      await startUpstreamIn(central.namespace, address, answering('192.0.2.2'), 5353);
    }
    return new LoneNode(site, node, pod, central);
  }

  /** Every address at which the node serves DNS. */
  get addresses(): string[] {
    return [...LOCAL_ADDRESSES, ...this.node.addresses];
  }

  launch(args: readonly string[] = [], options: LaunchOptions = {}): Child {
    const [ipv4, ipv6] = this.central.addresses;
    const command = [
      ...(options.command ?? TRUENAME),
      'node',
      `-localip=${LOCAL_ADDRESSES}`,
      `-nodeip=${this.node.addresses}`,
      `-fallback=${ipv4}:5353,[${ipv6}]:5353`,
      `-basecorefile=${join(this.directory, 'Corefile.base')}`,
      `-conf=${join(this.directory, 'Corefile')}`,
      `-kubednscm=${this.directory}`,
      ...args,
    ];
    return this.node.namespace.spawn(command, options);
  }

  async start(args?: readonly string[], options?: LaunchOptions): Promise<Child> {
    const server = this.launch(args, options);
    await untilServing(server);
    return server;
  }

  /** The distinct outcomes of asking every address over UDP and TCP. */
  async answerers(client: Host): Promise<string[]> {
    const asked = this.addresses.flatMap((address) =>
      [false, true].map((tcp) => whoAnswers(client, address, { tcp })),
    );
    return [...new Set(await Promise.all(asked))].sort();
  }
}

/** The banner ends with the version. */
export function untilServing(server: Child): Promise<void> {
  return server.waitFor('banner', () => /^truename-\d/m.test(server.output));
}
