import type { HostPort } from '../base/address.ts';
import type { Logger } from '../base/log.ts';
import type { Host, HttpHandler, ListenerTls } from '../chain/plugin.ts';
import { SharedResources } from './configuration.ts';
import { HttpEndpoint } from './http-endpoint.ts';
import { socketKey } from './listener-plan.ts';
import { bindError, type Network } from './network.ts';

/** Opens a port for the first page that needs it and closes it after the last. */
export class HttpPages {
  readonly #network: Network;
  readonly #log: Logger;
  readonly #endpoints = new SharedResources();

  /** Opens each page that waits for `release`. Undefined once nothing has to wait. */
  #held: Set<() => Promise<void>> | undefined;

  /** With `hold`, no port is opened until `release`. */
  constructor(network: Network, log: Logger, hold: boolean) {
    this.#held = hold ? new Set() : undefined;
    this.#network = network;
    this.#log = log;
  }

  /** Gives the function that stops serving the path. */
  async serve(...page: Parameters<Host['serveHttp']>): Promise<() => Promise<void>> {
    const held = this.#held;
    if (!held) return this.#serveNow(...page);
    let stop: (() => Promise<void>) | undefined;
    const open = async (): Promise<void> => {
      stop = await this.#serveNow(...page);
    };
    held.add(open);
    return async () => {
      held.delete(open);
      await stop?.();
    };
  }

  /** @throws if a port cannot be bound. */
  async release(): Promise<void> {
    const held = this.#held ?? [];
    this.#held = undefined;
    for (const open of held) await open();
  }

  async #serveNow(
    { host, port }: HostPort,
    path: string,
    handler: HttpHandler,
    tls?: ListenerTls,
  ): Promise<() => Promise<void>> {
    // Not looked up: the resolver may be this very server.
    const address = { host: host === 'localhost' ? '127.0.0.1' : host, port };
    const key = socketKey(address) + (tls ? JSON.stringify(tls) : '');
    try {
      const endpoint = await this.#endpoints.acquire(key, () => this.#open(address, tls));
      const remove = endpoint.add(path, handler);
      return () => {
        remove();
        return this.#endpoints.release(key);
      };
    } catch (error) {
      await this.#endpoints.release(key);
      throw bindError(socketKey(address), error);
    }
  }

  async #open(address: HostPort, tls: ListenerTls | undefined): Promise<Pick<HttpEndpoint, 'add' | 'close'>> {
    const endpoint = new HttpEndpoint(this.#log, tls);
    const { binding, release } = this.#network.claim('http', address);
    try {
      await endpoint.listen(this.#network.libc, binding);
    } catch (error) {
      release();
      throw error;
    }
    return {
      add: (path, handler) => endpoint.add(path, handler),
      close(): void {
        endpoint.close();
        release();
      },
    };
  }
}
