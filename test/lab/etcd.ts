import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../support/free-port.ts';
import { Child, run } from './child.ts';
import { httpRequest } from './http.ts';
import { atHome } from './network-switch.ts';
import { releaseLater, scratchDirectory } from './resources.ts';

const base64 = (text: string): string => Buffer.from(text).toString('base64');

/** A one-member etcd on loopback. */
export class Etcd {
  readonly url: string;
  /** Flags that a server and a restore must agree on. */
  readonly #member: readonly string[];
  readonly #peerUrl: string;
  readonly #data = join(scratchDirectory(), 'etcd');
  #process: Child | undefined;

  private constructor(port: number, peerPort: number) {
    this.url = `http://127.0.0.1:${port}`;
    this.#peerUrl = `http://127.0.0.1:${peerPort}`;
    this.#member = [
      `--data-dir=${this.#data}`,
      `--initial-advertise-peer-urls=${this.#peerUrl}`,
      `--initial-cluster=default=${this.#peerUrl}`,
    ];
    releaseLater(() => rmSync(this.#data, { recursive: true, force: true }));
  }

  static async start(): Promise<Etcd> {
    const etcd = new Etcd(await freePort(), await freePort());
    await etcd.#launch();
    return etcd;
  }

  /** Writes keys and values in one transaction, of at most 10,000 keys and 32 MiB. */
  async put(entries: readonly (readonly [key: string, value: string])[]): Promise<void> {
    const success = entries.map(([key, value]) => ({
      requestPut: { key: base64(key), value: base64(value) },
    }));
    await this.#call('txn', { success });
  }

  /** Forgets all history, so that older resource versions and continue tokens expire. */
  async compact(): Promise<void> {
    const { header } = JSON.parse(await this.#call('range', { key: base64('/') }));
    await this.#call('compaction', { revision: header.revision, physical: true });
  }

  /** Returns the snapshot's file. */
  async snapshot(): Promise<string> {
    const file = join(scratchDirectory(), 'snapshot.db');
    await atHome(() => run(['etcdctl', `--endpoints=${this.url}`, 'snapshot', 'save', file]));
    return file;
  }

  async restore(snapshot: string): Promise<void> {
    await this.#process?.stop();
    rmSync(this.#data, { recursive: true });
    await run(['etcdctl', 'snapshot', 'restore', snapshot, ...this.#member]);
    await this.#launch();
  }

  async #launch(): Promise<void> {
    const command = [
      'etcd',
      ...this.#member,
      `--listen-peer-urls=${this.#peerUrl}`,
      `--listen-client-urls=${this.url}`,
      `--advertise-client-urls=${this.url}`,
      '--heartbeat-interval=20',
      '--election-timeout=100',
      '--unsafe-no-fsync',
      '--max-txn-ops=10000',
      `--max-request-bytes=${32 << 20}`,
    ];
    this.#process = atHome(() => new Child(command));
    await this.#process.waitFor('readiness', () => this.#call('range', { key: base64('/') }));
  }

  async #call(method: string, request: unknown): Promise<string> {
    const url = `${this.url}/v3/kv/${method}`;
    const { status, body } = await atHome(() =>
      httpRequest(url, { method: 'POST' }, JSON.stringify(request)),
    );
    if (status !== 200) throw new Error(`etcd refused a ${method}: ${status} ${body}`);
    return body;
  }
}
