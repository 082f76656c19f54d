import type { Runtime } from '../../base/runtime.ts';
import { loadAccess } from '../../cluster/api/access.ts';
import type { ApiClient } from '../../cluster/api/api-client.ts';
import { listPage, listPages } from '../../cluster/api/list.ts';
import type { ApiSettings } from '../../cluster/api/settings.ts';
import { type Kind, type ObjectsByKind, pathOf, Skipped, slim } from '../../cluster/kinds.ts';
import { type Call, collectJson, HttpClient } from '../../net/http-client.ts';

export interface ListFilter {
  readonly namespace?: string;
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
  /** The most pages to read. */
  readonly pages?: number;
}

const PATIENCE = 10_000;
const MAX_PAGE_BYTES = 256 << 20;

/** Reads of the API server that need only the rights to list and watch. They throw what `HttpClient` throws. */
export class ApiReader {
  readonly url: string;
  requests = 0;
  readonly #client: ApiClient;

  static async open(settings: ApiSettings, runtime: Runtime): Promise<ApiReader> {
    const access = await loadAccess(settings);
    return new ApiReader(access.server.origin, await HttpClient.open(access, runtime));
  }

  private constructor(url: string, http: HttpClient) {
    this.url = url;
    const stream: ApiClient['stream'] = (call, consume) => {
      this.requests++;
      return http.stream(call, consume);
    };
    this.#client = {
      cluster: url,
      stream,
      json: (call) => collectJson((consume) => stream(call, consume)),
      close: () => http.close(),
    };
  }

  /** Tells whether the pages sufficed. */
  list<K extends Kind>(
    kind: K,
    selection: ListFilter,
    onItem: (item: ObjectsByKind[K]) => void,
  ): Promise<boolean> {
    return this.#pages(kind, selection, {}, (item) => {
      const object = slim(kind, item);
      if (!(object instanceof Skipped)) onItem(object);
    });
  }

  /** With every field, where `list` reads only those that DNS needs. */
  listWhole(kind: Kind, selection: ListFilter, onItem: (item: unknown) => void): Promise<boolean> {
    return this.#pages(kind, selection, { headers: { accept: 'application/json' } }, onItem);
  }

  async #pages(
    kind: Kind,
    selection: ListFilter,
    form: Pick<Call, 'headers'>,
    onItem: (item: unknown) => void,
  ): Promise<boolean> {
    const { namespace, labelSelector = '', fieldSelector = '', pages = 1 } = selection;
    const call = { ...callTo(pathOf(kind, namespace), { labelSelector, fieldSelector }), ...form };
    return (await listPages(this.#client, kind, call, onItem, pages)) !== undefined;
  }

  /** Lists one object, then opens a watch and leaves it at once. */
  async tryListAndWatch(
    kind: Kind,
    headers: Readonly<Record<string, string>>,
    apiVersion?: string,
  ): Promise<void> {
    const path = pathOf(kind, undefined, apiVersion);
    const { version } = await listPage(
      this.#client,
      kind,
      { ...callTo(path, { limit: 1 }), headers },
      () => undefined,
    );
    const accepted = new AbortController();
    const watch: Call = {
      ...callTo(path, { watch: 'true', resourceVersion: version, timeoutSeconds: 1 }),
      headers,
      signal: accepted.signal,
      onAccepted: () => accepted.abort(),
    };
    await this.#client
      .stream(watch, () => undefined)
      .catch((error: unknown) => {
        if (!accepted.signal.aborted) throw error;
      });
  }

  close(): void {
    this.#client.close();
  }
}

function callTo(path: string, query: NonNullable<Call['query']>): Call {
  return { path, query, signal: new AbortController().signal, patience: PATIENCE, maxBytes: MAX_PAGE_BYTES };
}
