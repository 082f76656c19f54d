import { PassThrough } from 'node:stream';
import { pause } from '../base/back-off.ts';
import { messageOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Sink, SourceProvider } from '../cluster/feed.ts';
import { FeedReceiver } from './receiver.ts';
import type { Relays } from './relays.ts';
import { type FeedRequest, type SinkRoute, SplitSource } from './selection.ts';

const RETRY_DELAY = 100;

function deliver(relays: Relays, request: FeedRequest, sink: Sink, { clock, log }: Runtime): SinkRoute {
  const { selection, kinds } = request;
  const closing = new AbortController();
  const { signal } = closing;
  const receiver = new FeedReceiver(request, sink, clock, signal);

  async function follow(): Promise<void> {
    while (!signal.aborted) {
      try {
        const relay = relays.forFeed(request, true);
        await relay.prepare(kinds);
        const pipe = new PassThrough({ signal });
        relay.feed(receiver.reconnect(), '', pipe);
        for await (const piece of pipe) await receiver.take(piece);
      } catch (error) {
        log.debug(`the relay's own feed: ${messageOf(error)}`);
      }
      await pause(clock, RETRY_DELAY, signal);
    }
  }
  void follow();
  return {
    kinds,
    readSlices: async (service, _, urgent = false) => relays.of(selection).readSlices(service, '', urgent),
    close: () => closing.abort(),
  };
}

/** Feeds the DNS server in the relay's own process, as one more node but without a connection. */
export function localProvider(relays: Relays, yieldsToCorefile: () => boolean): SourceProvider {
  return {
    yieldsToCorefile,
    key: "this process's relay",
    origin: 'the API server',
    open(runtime, patience = 0): SplitSource {
      relays.patience = Math.max(relays.patience, patience);
      return new SplitSource((request, sink) => [deliver(relays, request, sink, runtime)]);
    },
  };
}
