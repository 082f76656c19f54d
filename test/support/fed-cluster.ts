import type { Capability } from '../../src/chain/plugin.ts';
import { CLUSTER_SOURCE, type Sink, type Source, type Wanted } from '../../src/cluster/feed.ts';
import { type Kind, type ObjectsByKind, Skipped, slim } from '../../src/cluster/kinds.ts';
import { type Answer, dataOf, rcodeOf } from './dns-client.ts';

/** An object as the API server would send it. */
export interface ApiObject {
  readonly kind?: string;
}

function kindOf(object: ApiObject): Kind {
  return `${object.kind?.toLowerCase()}s` as Kind;
}

export function slimmed<K extends Kind>(kind: K, object: ApiObject): ObjectsByKind[K] {
  const result = slim(kind, object, { podLabels: true });
  if (result instanceof Skipped) throw new Error(result.reason);
  return result;
}

/** A source whose every event the test sends itself, to each server that was started with `provisions`. */
export class FedCluster {
  readonly feeds = new Map<Sink, Wanted>();
  readonly provisions: [Capability<unknown>, unknown][];
  opened = 0;

  /** With `initial`, each store is synced as it opens. */
  constructor(initial?: readonly ApiObject[], readSlices?: Source['readSlices']) {
    const open = (): Source => {
      let own: Sink;
      this.opened++;
      return {
        cluster: 'fed',
        start: (wanted, sink) => {
          own = sink;
          this.feeds.set(sink, wanted);
          if (initial) void this.relist(initial, wanted.kinds, [sink]);
        },
        close: () => void this.feeds.delete(own),
        readSlices,
      };
    };
    this.provisions = [[CLUSTER_SOURCE, { key: 'fed', open }]];
  }

  put(...objects: ApiObject[]): void {
    for (const sink of this.feeds.keys()) {
      for (const object of objects) sink.upsert(kindOf(object), slimmed(kindOf(object), object));
    }
  }

  remove(...objects: ApiObject[]): void {
    for (const sink of this.feeds.keys()) {
      for (const object of objects) sink.remove(kindOf(object), slimmed(kindOf(object), object));
    }
  }

  async relist(
    objects: readonly ApiObject[],
    kinds?: readonly Kind[],
    sinks: Sink[] = [...this.feeds.keys()],
  ): Promise<void> {
    for (const sink of sinks) {
      for (const kind of kinds ?? this.feeds.get(sink)?.kinds ?? []) {
        const snapshot = sink.beginSnapshot(kind);
        for (const object of objects) if (kindOf(object) === kind) snapshot.add(slimmed(kind, object));
        await snapshot.commit();
      }
    }
  }
}

/** The sorted data of the answer, or `NODATA`, or the rcode. */
export function gistOf(reply: Answer): string {
  if (reply.rcode !== 0) return rcodeOf(reply);
  return dataOf(reply.answer).join(', ') || 'NODATA';
}
