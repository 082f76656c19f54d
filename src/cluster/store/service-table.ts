import type { Address } from '../../base/address.ts';
import { hashText, idOf, type ObjectName, type Service } from '../objects.ts';
import {
  type Changes,
  type Collection,
  type Follower,
  SERVICES_KEY,
  sameItems,
  samePorts,
} from './collection.ts';
import { CommonParts } from './common-parts.ts';
import { HashIndex, NO_ENTRY } from './hash-index.ts';
import { Slots } from './slots.ts';

export interface HeldService {
  readonly id: string;
  readonly service: Service;
  readonly changedAt: number;
}

interface ServiceEntry extends HeldService {
  slot: number;
  round: number;
}

function isSame(left: Service, right: Service): boolean {
  return (
    left.identity === right.identity &&
    left.headless === right.headless &&
    left.externalName === right.externalName &&
    sameItems(left.clusterAddresses, right.clusterAddresses) &&
    sameItems(left.externalAddresses, right.externalAddresses) &&
    sameItems(left.externalHosts, right.externalHosts) &&
    samePorts(left.ports, right.ports) &&
    JSON.stringify(left.claim) === JSON.stringify(right.claim)
  );
}

function addressesOf({ clusterAddresses, externalAddresses }: Service): Set<Address> {
  return new Set([...clusterAddresses, ...externalAddresses]);
}

/** Services, or ServiceImports, by id and by address. */
export class ServiceTable implements Collection<Service> {
  readonly followers: Follower<Service>[] = [];
  readonly #changes: Changes;
  readonly #onEnd: (id: string) => void;
  readonly #byId = new Map<string, ServiceEntry>();
  readonly #slots = new Slots<ServiceEntry>();
  readonly #byAddress = new HashIndex();
  readonly #countsByNamespace = new Map<string, number>();
  readonly #common = new CommonParts();
  #round = 0;

  /** `onEnd` hears of each Service that is deleted, or replaced by another of the same name. */
  constructor(changes: Changes, onEnd: (id: string) => void) {
    this.#changes = changes;
    this.#onEnd = onEnd;
  }

  get size(): number {
    return this.#byId.size;
  }

  get(id: string): HeldService | undefined {
    return this.#byId.get(id);
  }

  all(): Iterable<HeldService> {
    return this.#byId.values();
  }

  *values(): Iterable<Service> {
    for (const { service } of this.#byId.values()) yield service;
  }

  hasAnyIn(namespace: string): boolean {
    return this.#countsByNamespace.has(namespace);
  }

  at(address: Address, field: 'clusterAddresses' | 'externalAddresses'): HeldService[] {
    const index = this.#byAddress;
    const found = new Set<HeldService>();
    for (let entry = index.first(hashText(address)); entry !== NO_ENTRY; entry = index.next(entry)) {
      const held = this.#slots.at(index.slot(entry));
      if (held.service[field].includes(address)) found.add(held);
    }
    return [...found];
  }

  put(received: Service): void {
    if (this.touch(received)) return;
    const service = this.#common.share(received);
    const id = idOf(service);
    const old = this.#byId.get(id);
    if (old) this.#unindex(old);
    else this.#count(service.namespace, 1);
    const entry: ServiceEntry = { id, service, changedAt: this.#changes.now(), slot: 0, round: this.#round };
    entry.slot = this.#slots.take(entry);
    this.#byId.set(id, entry);
    for (const address of addressesOf(service)) {
      this.#byAddress.add(hashText(address), entry.slot);
      this.#changes.bump(address);
    }
    this.#changes.bump(id);
    this.#changes.bump(SERVICES_KEY);
    for (const follow of this.followers) follow(old?.service, service);
    if (old && old.service.identity !== service.identity) this.#onEnd(id);
  }

  touch(service: Service): boolean {
    const entry = this.#byId.get(idOf(service));
    if (!entry) return false;
    entry.round = this.#round;
    return isSame(entry.service, service);
  }

  remove(name: ObjectName): number {
    const entry = this.#byId.get(idOf(name));
    if (!entry) return 1;
    this.#byId.delete(entry.id);
    this.#unindex(entry);
    this.#count(name.namespace, -1);
    this.#changes.bump(entry.id);
    this.#changes.bump(SERVICES_KEY);
    for (const follow of this.followers) follow(entry.service, undefined);
    this.#onEnd(entry.id);
    return 1;
  }

  beginRound(): void {
    this.#round++;
  }

  *unseen(): Iterable<ObjectName> {
    for (const { service, round } of this.#byId.values()) if (round !== this.#round) yield service;
  }

  costOf(): number {
    return 1;
  }

  #unindex({ service, slot }: ServiceEntry): void {
    for (const address of addressesOf(service)) {
      this.#byAddress.remove(hashText(address), slot);
      this.#changes.bump(address);
    }
    this.#slots.release(slot);
  }

  #count(namespace: string, change: number): void {
    const before = this.#countsByNamespace.get(namespace) ?? 0;
    const after = before + change;
    if (after === 0) this.#countsByNamespace.delete(namespace);
    else this.#countsByNamespace.set(namespace, after);
    if (before === 0 || after === 0) this.#changes.bump(namespace);
  }
}
