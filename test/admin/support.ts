import { join } from 'node:path';
import { AdminClient } from '../../src/admin/client.ts';
import { openAdminEndpoint } from '../../src/admin/endpoint.ts';
import { Child, type ChildOptions, type Outcome } from '../lab/child.ts';
import { DnsServer, type DnsServerOptions, TRUENAME } from '../lab/dns-server.ts';
import { endpoint, headlessService, service, slice } from '../lab/objects.ts';
import { releaseLater, scratchDirectory } from '../lab/resources.ts';
import { MockUpstream, type Script } from '../support/mock-upstream.ts';
import { startServer, type TestServer, type TestServerOptions } from '../support/test-server.ts';

/** A loopback address, so that a test can ask from it. */
export const WEB_POD = '127.0.0.7';

export const SHOP = [
  service('shop', 'web', { clusterIP: '10.96.0.20' }),
  slice('shop', 'web', [endpoint(WEB_POD, { pod: 'web-abc' })]),
  headlessService('shop', 'db'),
  slice('shop', 'db', [
    endpoint('10.1.0.1', { pod: 'db-0', hostname: 'db-0' }),
    endpoint('10.1.0.2', { pod: 'db-1', hostname: 'db-1', ready: false }),
    endpoint('10.1.0.3', { pod: 'db-x' }),
  ]),
];

export const SHOP_FILES = {
  'cluster/shop.json': JSON.stringify({ apiVersion: 'v1', kind: 'List', items: SHOP }),
};

export function truename(args: readonly string[], options?: ChildOptions): Promise<Outcome> {
  return new Child([...TRUENAME, ...args], options).exited;
}

export async function upstreamWith(script?: Script): Promise<MockUpstream> {
  const upstream = await MockUpstream.start(script);
  releaseLater(() => upstream.close());
  return upstream;
}

/** The banner follows the admin socket. */
export async function startProcess(corefile: string, options: DnsServerOptions): Promise<DnsServer> {
  const server = await DnsServer.launch(corefile, { command: TRUENAME, ...options });
  await server.process.waitFor('banner', () => server.process.output.includes(', node v'));
  return server;
}

interface Operated {
  readonly admin: AdminClient;
  /** Runs a command against this server. */
  run(...args: string[]): Promise<Outcome>;
}

function operated(path: string): Operated {
  return { admin: new AdminClient(path), run: (...args) => truename([...args, '--admin', path]) };
}

/** A server process. */
export async function operate(
  corefile: string,
  options: DnsServerOptions = {},
): Promise<Operated & { server: DnsServer }> {
  const path = join(scratchDirectory(), 'admin');
  return { server: await startProcess(corefile, { ...options, args: ['-admin', path] }), ...operated(path) };
}

/** A server in this process, for tests that hold its clock or feed its cluster. */
export async function operateHere(
  corefile: string,
  options?: TestServerOptions,
): Promise<Operated & { server: TestServer }> {
  const path = join(scratchDirectory(), 'admin');
  const server = await startServer(corefile, options);
  const opened = await openAdminEndpoint({ ...server, corefilePath: 'Corefile' }, path);
  releaseLater(() => opened?.close());
  return { server, ...operated(path) };
}
