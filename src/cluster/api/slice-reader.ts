import type { Clock } from '../../base/clock.ts';
import type { Call } from '../../net/http-client.ts';
import { StatusError } from '../../net/http-errors.ts';
import { SERVICE_NAME_LABEL } from '../core-kinds.ts';
import { pathOf, Skipped, slim } from '../kinds.ts';
import { idOf, type ObjectName, type Slice } from '../objects.ts';
import { READ_LIMIT, THROTTLED } from '../shared-reads.ts';
import type { ApiClient } from './api-client.ts';
import { listAll, METADATA_ONLY } from './list.ts';

/** The caller ends a read first, so silence is an error only while connecting. */
const PATIENCE = 2 * READ_LIMIT;
const MAX_REPLY_BYTES = 32 << 20;
/** With no more slices than this, a second request would cost more than it saves. */
const MAX_READ_WHOLE = 2;
/** More changed slices than this, or than a quarter of all, are fetched in one list. */
const MAX_SINGLE_READS = 24;
const MAX_REMEMBERED = 64;

/** If the watch has brought this version of a slice or a later one, what a read is to give for it. */
export type Watched = (name: ObjectName, version: string) => readonly Slice[] | undefined;

interface LastRead {
  readonly count: number;
  /** Those that the watch had yet to bring. */
  readonly ahead: readonly Slice[];
}

/** Consistent reads of one Service's slices. A list stands in for `get`, which the stock role lacks. */
export class SliceReader {
  readonly #client: ApiClient;
  readonly #clock: Clock;
  readonly #labelSelector: string;
  /** By Service, least recent first. */
  readonly #lastReads = new Map<string, LastRead>();
  #retryAt = 0;

  constructor(client: ApiClient, clock: Clock, labelSelector: string) {
    this.#clock = clock;
    this.#client = client;
    this.#labelSelector = labelSelector;
  }

  async read(service: ObjectName, signal: AbortSignal, watched: Watched): Promise<readonly Slice[]> {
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

  async #read(service: ObjectName, signal: AbortSignal, watched: Watched): Promise<readonly Slice[]> {
    const selectors = [`${SERVICE_NAME_LABEL}=${service.name}`, this.#labelSelector];
    const call: Call = {
      path: pathOf('endpointslices', service.namespace),
      query: { labelSelector: selectors.filter(Boolean).join(',') },
      signal,
      patience: PATIENCE,
      maxBytes: MAX_REPLY_BYTES,
    };
    const id = idOf(service);
    const isSmall = (this.#lastReads.get(id)?.count ?? Number.POSITIVE_INFINITY) <= MAX_READ_WHOLE;
    const { slices, count } = isSmall
      ? await this.#readWhole(call)
      : await this.#readChanges(service, call, watched);
    this.#remember(
      id,
      count,
      slices.filter((slice) => !watched(slice, slice.version)),
    );
    return slices;
  }

  #remember(id: string, count: number, ahead: readonly Slice[]): void {
    this.#lastReads.delete(id);
    this.#lastReads.set(id, { count, ahead });
    const [oldest] = this.#lastReads.keys();
    if (this.#lastReads.size > MAX_REMEMBERED) this.#lastReads.delete(oldest as string);
  }

  async #readWhole(call: Call): Promise<{ slices: Slice[]; count: number }> {
    const slices = await this.#list(call);
    return { slices, count: slices.length };
  }

  /** Lists the versions, and fetches only the slices that neither the watch nor the last read has brought. */
  async #readChanges(
    service: ObjectName,
    call: Call,
    watched: Watched,
  ): Promise<{ slices: Slice[]; count: number }> {
    const listed: [name: string, version: string][] = [];
    const listVersion = await listAll(
      this.#client,
      'endpointslices',
      { ...call, headers: METADATA_ONLY },
      (item) => {
        const { name, resourceVersion } = Object(Object(item).metadata);
        listed.push([`${name}`, `${resourceVersion}`]);
      },
    );
    const count = listed.length;
    const ahead = this.#lastReads.get(idOf(service))?.ahead ?? [];
    // Already now, so that a small Service is read in one request even if two take too long.
    this.#remember(idOf(service), count, ahead);
    const last = new Map(ahead.map((slice) => [slice.name, slice]));
    const kept: Slice[] = [];
    const changed: string[] = [];
    for (const [name, version] of listed) {
      const slice = last.get(name);
      const known = watched({ namespace: service.namespace, name }, version);
      if (known) kept.push(...known);
      else if (slice?.version === version) kept.push(slice);
      else changed.push(name);
    }
    if (changed.length > Math.min(MAX_SINGLE_READS, Math.ceil(count / 4))) return this.#readWhole(call);
    // At the list's own version, so that an endpoint cannot move out of sight between the requests.
    const query = { ...call.query, resourceVersion: listVersion, resourceVersionMatch: 'Exact' };
    const fetched = changed.map((name) =>
      this.#list({ ...call, query: { ...query, fieldSelector: `metadata.name=${name}` } }),
    );
    return { slices: kept.concat(...(await Promise.all(fetched))), count };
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
