import type { Sink, Source, Wanted } from '../cluster/feed.ts';
import type { Kind } from '../cluster/kinds.ts';
import { parseLabelSelector } from '../cluster/label-selector.ts';
import type { ObjectName, Slice } from '../cluster/objects.ts';

/** Which objects a feed carries. A relay has one set of watches for each selection that is in use. */
export interface FeedSelection {
  readonly labelSelector: string;
  readonly namespaceSelector: string;
  /** `own` are the pods of the node that the token names. `labelled` are all pods, with their labels. */
  readonly pods: 'own' | 'all' | 'labelled';
}

export const PLAIN: FeedSelection = { labelSelector: '', namespaceSelector: '', pods: 'own' };

/** As query parameters, which are empty for the plain selection. */
export function formatSelection({
  labelSelector,
  namespaceSelector,
  pods,
}: FeedSelection): Record<string, string> {
  return {
    labels: labelSelector,
    'namespace-labels': namespaceSelector,
    'which-pods': pods === 'own' ? '' : pods,
  };
}

/** Takes its parameters out of `query`. Undefined if one is malformed. */
export function takeSelection(query: URLSearchParams): FeedSelection | undefined {
  const [labelSelector = '', namespaceSelector = '', which = ''] = Object.keys(formatSelection(PLAIN)).map(
    (name) => {
      const value = query.get(name) ?? '';
      query.delete(name);
      return value;
    },
  );
  const pods = (['own', 'all', 'labelled'] as const).find((known) => known === (which || 'own'));
  const isValid = parseLabelSelector(labelSelector) && parseLabelSelector(namespaceSelector);
  return pods && isValid ? { labelSelector, namespaceSelector, pods } : undefined;
}

export const keyOf = (selection: FeedSelection): string => JSON.stringify(formatSelection(selection));

export interface FeedRequest {
  readonly selection: FeedSelection;
  readonly kinds: readonly Kind[];
}

function selectionOf(
  kind: Kind,
  { labelSelector, namespaceSelector, podsOnNode, podLabels }: Wanted,
): FeedSelection {
  if (kind === 'namespaces') return { ...PLAIN, namespaceSelector };
  if (kind !== 'pods' || podsOnNode) return { ...PLAIN, labelSelector };
  return { ...PLAIN, labelSelector, pods: podLabels ? 'labelled' : 'all' };
}

/** Only a kind that is really narrowed or widened leaves the plain selection, whose watches all share. */
export function feedsFor(wanted: Wanted): FeedRequest[] {
  const feeds = new Map<string, FeedRequest>();
  for (const kind of wanted.kinds) {
    const selection = selectionOf(kind, wanted);
    feeds.set(keyOf(selection), { selection, kinds: [...(feeds.get(keyOf(selection))?.kinds ?? []), kind] });
  }
  return [...feeds.values()];
}

/** Some kinds on their way to one sink. */
export interface SinkRoute {
  readonly kinds: FeedRequest['kinds'];
  readSlices(service: ObjectName, signal: AbortSignal, urgent?: boolean): Promise<readonly Slice[]>;
  close(): void;
}

/** A source whose kinds come in as many feeds as they have selections. */
export class SplitSource implements Source {
  cluster: string | undefined;
  isAway = false;
  readonly #deliver: (request: FeedRequest, sink: Sink) => SinkRoute[];
  #routes: SinkRoute[] = [];

  constructor(deliver: (request: FeedRequest, sink: Sink) => SinkRoute[]) {
    this.#deliver = deliver;
  }

  start(wanted: Wanted, sink: Sink): void {
    this.#routes = feedsFor(wanted).flatMap((request) => this.#deliver(request, sink));
  }

  async readSlices(service: ObjectName, signal: AbortSignal, urgent?: boolean): Promise<readonly Slice[]> {
    const route = this.#routes.find(({ kinds }) => kinds.includes('endpointslices'));
    return (await route?.readSlices(service, signal, urgent)) ?? [];
  }

  close(): void {
    for (const route of this.#routes) route.close();
  }
}
