import type { Address } from '../../base/address.ts';
import { type ByteString, uint32At, uint32Bytes } from '../../base/bytes.ts';
import { hashText, type ObjectName, type Pod } from '../objects.ts';
import { Arena } from './arena.ts';
import { type Changes, type Collection, sameItems } from './collection.ts';
import { HashIndex, NO_ENTRY } from './hash-index.ts';
import { SharedValues } from './slots.ts';

/** What many pods of a namespace have in common. */
type Traits = Omit<Pod, 'name' | 'version' | 'addresses' | keyof Placement>;
type Placement = Pick<Pod, 'node' | 'hostAddresses'>;

/**
 * A pod is one string: the slots of its traits and placement, how much of its name is its workload's, its name behind
 * its length, then each address likewise.
 */
const TRAITS_AT = 0;
const NODE_AT = 4;
const WORKLOAD_AT = 8;
const NAME_AT = 9;

/** A workload's name nearly always begins that of its pod. Only otherwise is it a trait. */
function prefixLength({ name, workload = '' }: Pod): number {
  return name.startsWith(workload) ? workload.length : 0;
}

function traitsOf(pod: Pod): Traits {
  const { namespace, hostNetwork, dnsPolicy, dnsConfig, labels, workloadKind = '', endsAt = 0 } = pod;
  const workload = (prefixLength(pod) === 0 && pod.workload) || '';
  return { namespace, hostNetwork, dnsPolicy, dnsConfig, labels, workloadKind, workload, endsAt };
}

const placementOf = ({ node, hostAddresses = [] }: Pod): Placement => ({ node, hostAddresses });
const keyOf = ({ node, hostAddresses }: Placement): string => [node, ...hostAddresses].join(' ');

function nameAndAddresses(packed: ByteString): [name: string, ...addresses: Address[]] {
  const parts: string[] = [];
  for (let at = NAME_AT; at < packed.length; at += 1 + packed.charCodeAt(at)) {
    parts.push(packed.slice(at + 1, at + 1 + packed.charCodeAt(at)));
  }
  return parts as [string, ...Address[]];
}

function hashName({ namespace, name }: ObjectName): number {
  return hashText(name, hashText(namespace));
}

/** The pods that have an address, at about 90 bytes each. Their resource versions are not kept. */
export class PodTable implements Collection<Pod> {
  readonly #changes: Changes;
  /** Each is marked with the last round that saw it. */
  readonly #pods = new Arena();
  readonly #traits = new SharedValues<Traits>();
  readonly #nodes = new SharedValues<Placement>();
  /** How many pods name each address as their node's. */
  readonly #hostAddresses = new Map<Address, number>();
  readonly #byName = new HashIndex();
  readonly #byAddress = new HashIndex();
  readonly #onArrival: (pod: Pod) => void;
  #round = 0;

  constructor(changes: Changes, onArrival: (pod: Pod) => void) {
    this.#changes = changes;
    this.#onArrival = onArrival;
  }

  get size(): number {
    return this.#pods.size;
  }

  /** Several pods can have one address: those on a node's network, or one that has gone and its heir. */
  at(address: Address): Pod[] {
    const index = this.#byAddress;
    const found: Pod[] = [];
    for (let entry = index.first(hashText(address)); entry !== NO_ENTRY; entry = index.next(entry)) {
      const pod = this.#unpack(index.slot(entry));
      if (pod.addresses.includes(address)) found.push(pod);
    }
    return found;
  }

  isHostAddress(address: Address): boolean {
    return this.#hostAddresses.has(address);
  }

  /** Those that run any pod. */
  nodes(): Set<string> {
    return new Set(Array.from(this.#nodes.values(), ({ node }) => node).filter(Boolean));
  }

  put(pod: Pod): void {
    if (this.touch(pod)) return;
    this.remove(pod);
    if (pod.addresses.length === 0) return;
    const traits = traitsOf(pod);
    const parts = [pod.name, ...pod.addresses].map((part) => String.fromCharCode(part.length) + part);
    const placement = placementOf(pod);
    const shared = [
      this.#traits.use(JSON.stringify(traits), traits),
      this.#nodes.use(keyOf(placement), placement),
    ];
    const head = [...shared.map(uint32Bytes), String.fromCharCode(prefixLength(pod))];
    const slot = this.#pods.take([...head, ...parts].join('') as ByteString);
    this.#countHost(placement, 1);
    this.#pods.mark(slot, this.#round);
    this.#byName.add(hashName(pod), slot);
    for (const address of pod.addresses) {
      this.#byAddress.add(hashText(address), slot);
      this.#changes.bump(address);
    }
    this.#onArrival(pod);
  }

  touch(pod: Pod): boolean {
    const slot = this.#slotOf(pod);
    if (slot === undefined) return pod.addresses.length === 0;
    this.#pods.mark(slot, this.#round);
    const held = this.#unpack(slot);
    return (
      keyOf(held) === keyOf(placementOf(pod)) &&
      prefixLength(held) === prefixLength(pod) &&
      sameItems(held.addresses, pod.addresses) &&
      this.#traits.keyAt(uint32At(this.#pods.at(slot), TRAITS_AT)) === JSON.stringify(traitsOf(pod))
    );
  }

  remove(name: ObjectName): number {
    const slot = this.#slotOf(name);
    if (slot === undefined) return 1;
    const packed = this.#pods.at(slot);
    const [, ...addresses] = nameAndAddresses(packed);
    for (const address of addresses) {
      this.#byAddress.remove(hashText(address), slot);
      this.#changes.bump(address);
    }
    this.#byName.remove(hashName(name), slot);
    this.#traits.release(uint32At(packed, TRAITS_AT));
    this.#countHost(this.#nodes.at(uint32At(packed, NODE_AT)), -1);
    this.#nodes.release(uint32At(packed, NODE_AT));
    this.#pods.release(slot);
    return 1;
  }

  *values(): Iterable<Pod> {
    for (const slot of this.#pods.slots()) yield this.#unpack(slot);
  }

  beginRound(): void {
    this.#round = (this.#round + 1) & 0xffff;
  }

  *unseen(): Iterable<ObjectName> {
    for (const slot of this.#pods.slots())
      if (this.#pods.markOf(slot) !== this.#round) yield this.#unpack(slot);
  }

  costOf(): number {
    return 1;
  }

  #countHost({ hostAddresses }: Placement, change: 1 | -1): void {
    for (const address of hostAddresses) {
      const before = this.#hostAddresses.get(address) ?? 0;
      if (before + change > 0) this.#hostAddresses.set(address, before + change);
      else this.#hostAddresses.delete(address);
      if (before === 0 || before + change === 0) this.#changes.bump(address);
    }
  }

  #slotOf(wanted: ObjectName): number | undefined {
    const index = this.#byName;
    for (let entry = index.first(hashName(wanted)); entry !== NO_ENTRY; entry = index.next(entry)) {
      const { namespace, name } = this.#unpack(index.slot(entry));
      if (namespace === wanted.namespace && name === wanted.name) return index.slot(entry);
    }
    return undefined;
  }

  #unpack(slot: number): Pod {
    const packed = this.#pods.at(slot);
    const [name, ...addresses] = nameAndAddresses(packed);
    const traits = this.#traits.at(uint32At(packed, TRAITS_AT));
    const { node, hostAddresses } = this.#nodes.at(uint32At(packed, NODE_AT));
    return {
      namespace: traits.namespace,
      name,
      version: '',
      addresses,
      node,
      hostAddresses,
      workloadKind: traits.workloadKind,
      workload: traits.workload || name.slice(0, packed.charCodeAt(WORKLOAD_AT)),
      endsAt: traits.endsAt,
      hostNetwork: traits.hostNetwork,
      dnsPolicy: traits.dnsPolicy,
      dnsConfig: traits.dnsConfig,
      labels: traits.labels,
    };
  }
}
