import type { Clock } from '../../base/clock.ts';
import { idOf, type ObjectName, type Slice } from '../objects.ts';
import { isOlder } from '../resource-version.ts';
import { THROTTLED } from '../shared-reads.ts';
import { SERVICE_NAME_LABEL, Skipped, slim } from '../slim.ts';
import type { ApiClient } from './api-client.ts';
import type { Call } from './client.ts';
import { StatusError } from './errors.ts';
import { listAll, METADATA_ONLY, pathOf } from './list.ts';

const PATIENCE = 5000;
const MAX_REPLY_BYTES = 32 << 20;
/** Packed bytes, about 150 endpoints. Below this, a second request would cost more than it saves. */
const WORTH_CHECKING_FIRST = 4096;
/** With more changed slices than this, one list of all is cheaper than a request for each. */
const MAX_SINGLE_READS = 6;
const MAX_REMEMBERED = 32;

/** Consistent reads of one Service's slices. A list stands in for `get`, which the stock role lacks. */
export class SliceReader {
  readonly #client: ApiClient;
  readonly #clock: Clock;
  readonly #labelSelector: string;
  /** Large Services with what their last read gave, least recent first. */
  readonly #remembered = new Map<string, readonly Slice[]>();
  #retryAt = 0;

  constructor(client: ApiClient, clock: Clock, labelSelector: string) {
    this.#clock = clock;
    this.#client = client;
    this.#labelSelector = labelSelector;
  }

  /** Slices up to the version that `watched` gives may be left out. */
  async read(
    service: ObjectName,
    signal: AbortSignal,
    watched: () => string = () => '',
  ): Promise<readonly Slice[]> {
    if (this.#clock.now() < this.#retryAt)
      throw new StatusError(THROTTLED, { message: 'the API server has asked for a pause' });
    try {
      return await this.#read(service, signal, watched);
    } catch (error) {
      if (error instanceof StatusError && error.status === THROTTLED)
        this.#retryAt = this.#clock.now() + error.retryAfter;
      throw error;
    }
  }

  async #read(service: ObjectName, signal: AbortSignal, watched: () => string): Promise<readonly Slice[]> {
    const selectors = [`${SERVICE_NAME_LABEL}=${service.name}`, this.#labelSelector];
    const call: Call = {
      path: pathOf('endpointslices', service.namespace),
      query: { labelSelector: selectors.filter(Boolean).join(',') },
      signal,
      patience: PATIENCE,
      maxBytes: MAX_REPLY_BYTES,
    };
    const id = idOf(service);
    const isLarge = this.#remembered.has(id);
    const slices = isLarge ? await this.#readChanges(id, call, watched) : await this.#list(call);
    if (isLarge || slices.reduce((sum, it) => sum + it.endpoints.length, 0) >= WORTH_CHECKING_FIRST) {
      this.#remembered.delete(id);
      this.#remembered.set(id, slices);
      const [oldest] = this.#remembered.keys();
      if (this.#remembered.size > MAX_REMEMBERED) this.#remembered.delete(oldest as string);
    }
    return slices;
  }

  /** Lists the versions, and fetches only the slices that neither the watch nor the last read has brought. */
  async #readChanges(id: string, call: Call, watched: () => string): Promise<Slice[]> {
    const listed: [name: string, version: string][] = [];
    const listVersion = await listAll(
      this.#client,
      'endpointslices',
      { ...call, headers: METADATA_ONLY },
      (item) => {
        const { name, resourceVersion } = Object(Object(item).metadata);
        if (isOlder(watched(), `${resourceVersion}`)) listed.push([`${name}`, `${resourceVersion}`]);
      },
    );
    const last = new Map(this.#remembered.get(id)?.map((slice) => [slice.name, slice]));
    const kept: Slice[] = [];
    const changed: string[] = [];
    for (const [name, version] of listed) {
      const slice = last.get(name);
      if (slice?.version === version) kept.push(slice);
      else changed.push(name);
    }
    if (changed.length > MAX_SINGLE_READS) return this.#list(call);
    // At the list's own version, so that an endpoint cannot move out of sight between the requests.
    const query = { ...call.query, resourceVersion: listVersion, resourceVersionMatch: 'Exact' };
    const fetched = changed.map((name) =>
      this.#list({ ...call, query: { ...query, fieldSelector: `metadata.name=${name}` } }),
    );
    return kept.concat(...(await Promise.all(fetched)));
  }

  async #list(call: Call): Promise<Slice[]> {
    const slices: Slice[] = [];
    await listAll(this.#client, 'endpointslices', call, (item) => {
      const slice = slim('endpointslices', item);
      if (!(slice instanceof Skipped)) slices.push(slice);
    });
    return slices;
  }
}
