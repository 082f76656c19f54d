import type { Sink, Source, Wanted } from '../cluster/feed.ts';
import type { ObjectName, Slice } from '../cluster/objects.ts';
import { type FeedRequest, feedsFor } from './selection.ts';

/** Some kinds on their way to one sink. */
export interface SinkRoute {
  readonly kinds: FeedRequest['kinds'];
  readSlices(service: ObjectName, signal: AbortSignal, urgent?: boolean): Promise<readonly Slice[]>;
  close(): void;
}

/** A source whose kinds come in as many feeds as they have selections. */
export class SplitSource implements Source {
  readonly #deliver: (request: FeedRequest, sink: Sink) => SinkRoute[];
  #deliveries: SinkRoute[] = [];

  constructor(deliver: (request: FeedRequest, sink: Sink) => SinkRoute[]) {
    this.#deliver = deliver;
  }

  start(wanted: Wanted, sink: Sink): void {
    this.#deliveries = feedsFor(wanted).flatMap((request) => this.#deliver(request, sink));
  }

  async readSlices(service: ObjectName, signal: AbortSignal, urgent?: boolean): Promise<readonly Slice[]> {
    const delivery = this.#deliveries.find(({ kinds }) => kinds.includes('endpointslices'));
    return (await delivery?.readSlices(service, signal, urgent)) ?? [];
  }

  close(): void {
    for (const delivery of this.#deliveries) delivery.close();
  }
}
