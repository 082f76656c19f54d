import type { Random } from '../../src/base/random.ts';
import { endpoint, service, slice } from '../lab/objects.ts';
import type { ApiObject } from '../support/fed-cluster.ts';

export const SERVICES: readonly string[] = ['a', 'b', 'c'];
export const HOSTS: readonly string[] = ['h0', 'h1', 'h2', 'h3'];
/** Few, so that they are soon given to another pod. */
export const POD_ADDRESSES: readonly string[] = Array.from({ length: 8 }, (_, index) => `10.1.0.${index}`);
export const CLUSTER_ADDRESSES: readonly string[] = Array.from(
  { length: 5 },
  (_, index) => `10.96.0.${index}`,
);

export interface PlainService {
  readonly name: string;
  readonly uid: string;
  /** `None` if it is headless. */
  readonly clusterIP: string;
}

export interface PlainEndpoint {
  readonly pod: string;
  readonly hostname: string;
  readonly address: string;
  readonly ready: boolean;
}

export interface PlainSlice {
  readonly name: string;
  readonly service: string;
  readonly version: number;
  readonly endpoints: readonly PlainEndpoint[];
}

export interface Write<T> {
  readonly object: T;
  readonly deleted: boolean;
}

export function serviceJson({ name, uid, clusterIP }: PlainService): ApiObject {
  const object = service('shop', name, { clusterIP });
  return Object.assign(object, { metadata: { ...object.metadata, uid } });
}

export function sliceJson({ name, service, version, endpoints }: PlainSlice): ApiObject {
  const object = slice(
    'shop',
    service,
    endpoints.map((it) => endpoint(it.address, it)),
    { name },
  );
  return Object.assign(object, { metadata: { ...object.metadata, resourceVersion: String(version) } });
}

/** The API server's state, changed at random as controllers would, with the writes that no watch has taken yet. */
export class World {
  readonly services = new Map<string, PlainService>();
  readonly slices = new Map<string, PlainSlice>();
  readonly serviceWrites: Write<PlainService>[] = [];
  readonly sliceWrites: Write<PlainSlice>[] = [];
  readonly #random: Random;
  #version = 0;
  /** The second write of a move. */
  #finishMove: (() => void) | undefined;

  constructor(random: Random) {
    this.#random = random;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.#random.below(items.length)] as T;
  }

  readyAddresses(serviceName: string, hostname: string): string[] {
    return this.#endpointsOf(serviceName)
      .filter((it) => it.ready && it.hostname === hostname)
      .map(({ address }) => address);
  }

  write(): void {
    const finishMove = this.#finishMove;
    this.#finishMove = undefined;
    if (finishMove) {
      finishMove();
      return;
    }
    const name = this.pick(SERVICES);
    const roll = this.#random.below(20);
    const held = this.pick(
      [...this.slices.values()].filter((it) => it.service === name && it.endpoints.length > 0),
    );
    if (roll === 0 || !this.services.has(name)) this.#changeService(name);
    else if (roll < 8 || !held) this.#addPod(name);
    else this.#changePod(held, this.pick(held.endpoints), roll);
  }

  #endpointsOf(serviceName: string): PlainEndpoint[] {
    return [...this.slices.values()].flatMap((it) => (it.service === serviceName ? it.endpoints : []));
  }

  #changeService(name: string): void {
    const old = this.services.get(name);
    if (old) {
      this.services.delete(name);
      this.serviceWrites.push({ object: old, deleted: true });
      return;
    }
    const free = CLUSTER_ADDRESSES.filter(
      (it) => ![...this.services.values()].some(({ clusterIP }) => clusterIP === it),
    );
    const object = {
      name,
      uid: `uid-${++this.#version}`,
      clusterIP: this.pick(['None', 'None', this.pick(free)]),
    };
    this.services.set(name, object);
    this.serviceWrites.push({ object, deleted: false });
  }

  #addPod(name: string): void {
    const all = SERVICES.flatMap((other) => this.#endpointsOf(other));
    const address = this.pick(POD_ADDRESSES.filter((it) => !all.some((other) => other.address === it)));
    const hostname = this.pick(
      HOSTS.filter((it) => !this.#endpointsOf(name).some((other) => other.hostname === it)),
    );
    if (!address || !hostname) return;
    const added = { pod: `pod-${++this.#version}`, hostname, address, ready: this.#random.below(4) > 0 };
    this.#edit(name, `${name}-${this.#random.below(3)}`, (endpoints) => [...endpoints, added]);
  }

  #changePod({ service, name }: PlainSlice, chosen: PlainEndpoint, roll: number): void {
    const leave = (): void =>
      this.#edit(service, name, (endpoints) => endpoints.filter((it) => it !== chosen));
    if (roll < 12) {
      leave();
    } else if (roll < 15) {
      this.#edit(service, name, (endpoints) =>
        endpoints.map((it) => (it === chosen ? { ...it, ready: !it.ready } : it)),
      );
    } else {
      const other = this.pick([0, 1, 2].map((index) => `${service}-${index}`).filter((it) => it !== name));
      const join = (): void => this.#edit(service, other, (endpoints) => [...endpoints, chosen]);
      const [first, second] = roll % 2 === 0 ? ([leave, join] as const) : ([join, leave] as const);
      first();
      this.#finishMove = second;
    }
  }

  #edit(
    service: string,
    name: string,
    change: (endpoints: readonly PlainEndpoint[]) => PlainEndpoint[],
  ): void {
    const object = {
      name,
      service,
      version: ++this.#version,
      endpoints: change(this.slices.get(name)?.endpoints ?? []),
    };
    const deleted = object.endpoints.length === 0 && this.#random.below(2) === 0;
    if (deleted) this.slices.delete(name);
    else this.slices.set(name, object);
    this.sliceWrites.push({ object, deleted });
  }
}
