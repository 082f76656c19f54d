import type { Clock } from '../../base/clock.ts';
import { idOf, type ObjectName, type Slice } from '../objects.ts';
import { SERVICE_NAME_LABEL, Skipped, slim } from '../slim.ts';
import type { ApiClient } from './api-client.ts';
import type { Call } from './client.ts';
import { StatusError } from './errors.ts';
import { listAll, METADATA_ONLY, pathOf } from './list.ts';

const PATIENCE = 5000;
const MAX_REPLY_BYTES = 32 << 20;
/** Packed bytes, about 50 endpoints. Below this, the slices cost little more than their metadata. */
const WORTH_CHECKING_FIRST = 1024;
const MAX_REMEMBERED = 32;

/** Consistent reads of one Service's slices. A list stands in for `get`, which the stock role lacks. */
export class SliceReader {
  readonly #client: ApiClient;
  readonly #clock: Clock;
  readonly #labelSelector: string;
  /** The last read of large Services, least recent first. */
  readonly #remembered = new Map<string, readonly Slice[]>();
  #retryAt = 0;

  constructor(client: ApiClient, clock: Clock, labelSelector: string) {
    this.#clock = clock;
    this.#client = client;
    this.#labelSelector = labelSelector;
  }

  async read(service: ObjectName, signal: AbortSignal, urgent: boolean): Promise<readonly Slice[]> {
    if (this.#clock.now() < this.#retryAt) throw new Error('the API server has asked for a pause');
    try {
      return await this.#read(service, signal, urgent);
    } catch (error) {
      if (error instanceof StatusError && error.retryAfter > 0)
        this.#retryAt = this.#clock.now() + error.retryAfter;
      throw error;
    }
  }

  async #read(service: ObjectName, signal: AbortSignal, urgent: boolean): Promise<readonly Slice[]> {
    const selectors = [`${SERVICE_NAME_LABEL}=${service.name}`, this.#labelSelector];
    const call: Call = {
      path: pathOf('endpointslices', service.namespace),
      query: { labelSelector: selectors.filter(Boolean).join(',') },
      signal,
      patience: PATIENCE,
      maxBytes: MAX_REPLY_BYTES,
    };
    const id = idOf(service);
    const last = urgent ? undefined : this.#remembered.get(id);
    const slices = last && (await this.#isUnchanged(call, last)) ? last : await this.#readWhole(call);
    this.#remembered.delete(id);
    if (slices.reduce((bytes, { endpoints }) => bytes + endpoints.length, 0) >= WORTH_CHECKING_FIRST) {
      this.#remembered.set(id, slices);
      const [oldest] = this.#remembered.keys();
      if (this.#remembered.size > MAX_REMEMBERED) this.#remembered.delete(oldest as string);
    }
    return slices;
  }

  async #isUnchanged(call: Call, last: readonly Slice[]): Promise<boolean> {
    const now: string[] = [];
    await listAll(this.#client, 'endpointslices', { ...call, headers: METADATA_ONLY }, (item) => {
      const { name, resourceVersion } = Object(Object(item).metadata);
      now.push(`${name} ${resourceVersion}`);
    });
    return now.join() === last.map(({ name, version }) => `${name} ${version}`).join();
  }

  async #readWhole(call: Call): Promise<Slice[]> {
    const slices: Slice[] = [];
    await listAll(this.#client, 'endpointslices', call, (item) => {
      const slice = slim('endpointslices', item);
      if (!(slice instanceof Skipped)) slices.push(slice);
    });
    return slices;
  }
}
