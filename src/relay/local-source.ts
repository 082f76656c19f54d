import { PassThrough } from 'node:stream';
import { pause } from '../base/back-off.ts';
import { messageOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { ApiClient } from '../cluster/api/api-client.ts';
import { ApiSource } from '../cluster/api/source.ts';
import type { Sink, Source, SourceProvider, Wanted } from '../cluster/feed.ts';
import type { ObjectName, Slice } from '../cluster/objects.ts';
import { Receiver } from './receiver.ts';
import type { Relay } from './relay.ts';
import { refusalOf } from './source.ts';

const RETRY_DELAY = 100;

/** Feeds the DNS server in the relay's own process, as one more node but without a connection. */
class LocalSource implements Source {
  readonly #relay: Relay;
  readonly #client: ApiClient;
  readonly #runtime: Runtime;
  readonly #closing = new AbortController();
  /** For a Corefile that wants what no feed has, such as all pods. */
  #direct: ApiSource | undefined;

  constructor(relay: Relay, client: ApiClient, runtime: Runtime) {
    this.#relay = relay;
    this.#client = client;
    this.#runtime = runtime;
  }

  start(wanted: Wanted, sink: Sink): void {
    if (refusalOf(wanted)) {
      this.#direct = new ApiSource({ ...this.#client, close: () => {} }, this.#runtime);
      this.#direct.start(wanted, sink);
    } else {
      void this.#follow(new Receiver(wanted.kinds, sink, this.#runtime.clock, this.#closing.signal), wanted);
    }
  }

  readSlices(service: ObjectName, signal: AbortSignal, urgent = false): Promise<readonly Slice[]> {
    return this.#direct?.readSlices(service, signal) ?? this.#relay.readSlices(service, '', urgent);
  }

  close(): void {
    this.#closing.abort();
    this.#direct?.close();
  }

  async #follow(receiver: Receiver, { kinds, podsOnNode }: Wanted): Promise<void> {
    const { clock, log } = this.#runtime;
    const { signal } = this.#closing;
    while (!signal.aborted) {
      try {
        await this.#relay.prepare(kinds);
        const pipe = new PassThrough({ signal });
        this.#relay.feed(receiver.reconnect(), podsOnNode, pipe);
        for await (const piece of pipe) await receiver.take(piece);
      } catch (error) {
        log.debug(`the relay's own feed: ${messageOf(error)}`);
      }
      await pause(clock, RETRY_DELAY, signal);
    }
  }
}

export function localProvider(relay: Relay, client: ApiClient): SourceProvider {
  return { key: "this process's relay", open: (runtime) => new LocalSource(relay, client, runtime) };
}
