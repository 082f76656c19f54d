import { readFileSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { transformSync } from '@swc/core';
import { decodeMessage } from '../src/wire/decode.ts';
import { encodeMessage } from '../src/wire/encode.ts';
import { listen } from '../test/lab/listening.ts';
import { outcomeOf } from '../test/lab/lookups.ts';
import type { NetworkNamespace } from '../test/lab/namespace.ts';
import { waitFor } from '../test/lab/waiting.ts';
import { makeQuery } from '../test/support/dns-client.ts';
import { HOST_ADDRESS } from './setup/guest-disk.ts';
import { IMAGE } from './setup/images.ts';

export const PROTOCOLS = ['udp', 'tcp'] as const;
export type Protocol = (typeof PROTOCOLS)[number];

/** The server's image is borrowed for its Node. */
function clientPod(port: number): object {
  const source = readFileSync(join(import.meta.dirname, 'client-pod.ts'), 'utf8');
  const { code } = transformSync(source, { jsc: { parser: { syntax: 'typescript' }, target: 'es2022' } });
  const container = {
    name: 'client',
    image: IMAGE.server,
    command: ['node', '--input-type=module', `--eval=${code}`, 'client', HOST_ADDRESS, String(port)],
    resources: { requests: { cpu: '100m' } },
  };
  return { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'client' }, spec: { containers: [container] } };
}

/** A pod in the guest that looks names up on request. */
export class Client {
  #control: Socket | undefined;
  readonly #waiting = new Map<string, (outcome: string) => void>();
  #asked = 0;

  /** The pod's. */
  get address(): string | undefined {
    return this.#control?.remoteAddress;
  }

  async start(network: NetworkNamespace): Promise<void> {
    const server = createServer({ noDelay: true }, (socket) => {
      this.#control = socket;
      createInterface({ input: socket })
        .on('error', () => {})
        .on('line', (line) => this.#receive(line));
    });
    const port = await network.inside(() => listen(server, HOST_ADDRESS));
    const create = (): Promise<string> =>
      network.run(['kubectl', 'create', '--filename=-'], { input: JSON.stringify(clientPod(port)) });
    // It is refused until the namespace has its service account.
    await waitFor('the client pod to be accepted', create, { interval: 2000 });
    await waitFor('the client pod', () => this.#control, { timeout: 600_000, interval: 500 });
  }

  /** The name's IPv4 addresses, an rcode, or why no reply came. There is no second try. */
  lookUp(server: string, protocol: Protocol, name: string): Promise<string> {
    const id = String(this.#asked++);
    this.#control?.write(`${id} ${protocol} ${server} ${encodeMessage(makeQuery(name)).toString('hex')}\n`);
    return new Promise((resolve) => {
      this.#waiting.set(id, resolve);
      setTimeout(resolve, 60_000, 'no word from the client pod').unref();
    });
  }

  #receive(line: string): void {
    const [id = '', kind, text = ''] = line.split(' ');
    this.#waiting.get(id)?.(kind === 'reply' ? outcomeOf(decodeMessage(Buffer.from(text, 'hex'))) : text);
    this.#waiting.delete(id);
  }
}
