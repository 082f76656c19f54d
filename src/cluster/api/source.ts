import { setMaxListeners } from 'node:events';
import { NONE } from '../../base/json-fields.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Source, Wanted } from '../feed.ts';
import { isOlder, type ObjectName, type Slice } from '../objects.ts';
import { type ApiClient, openApiClient } from './api-client.ts';
import { Reflector, type VersionedSink } from './reflector.ts';
import type { ApiSettings } from './settings.ts';
import { SliceReader } from './slice-reader.ts';

export type { ApiSettings };

/** Cluster data from the API server. It needs the verbs list and watch, and no other. */
export class ApiSource implements Source {
  readonly #client: ApiClient;
  readonly #runtime: Runtime;
  readonly #closing = new AbortController();
  #reader: SliceReader;
  #sliceReflector: Reflector | undefined;

  constructor(client: ApiClient, runtime: Runtime) {
    this.#client = client;
    this.#runtime = runtime;
    this.#reader = new SliceReader(client, runtime.clock, '');
    setMaxListeners(0, this.#closing.signal);
  }

  get cluster(): string {
    return this.#client.cluster;
  }

  start(wanted: Wanted, sink: VersionedSink): void {
    this.#reader = new SliceReader(this.#client, this.#runtime.clock, wanted.labelSelector);
    for (const kind of wanted.kinds) {
      const reflector = new Reflector(this.#client, this.#runtime, kind, wanted, sink, this.#closing.signal);
      if (kind === 'endpointslices') this.#sliceReflector = reflector;
      void reflector.run();
    }
  }

  readSlices(service: ObjectName, signal: AbortSignal): Promise<readonly Slice[]> {
    return this.#reader.read(service, signal, (_, version) =>
      isOlder(this.#sliceReflector?.version ?? '', version) ? undefined : NONE,
    );
  }

  close(): void {
    this.#closing.abort();
    this.#client.close();
  }
}

/** Contacts nothing until `start`. @throws Error that says why the credentials cannot be read. */
export async function openApiSource(settings: ApiSettings, runtime: Runtime): Promise<ApiSource> {
  return new ApiSource(await openApiClient(settings, runtime), runtime);
}
