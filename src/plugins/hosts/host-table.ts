import { type Address, parseAddress, unmapped } from '../../base/address.ts';
import { closestZone, type LowerName, parentOf, parseLowerName, ROOT } from '../../wire/name.ts';

const MAX_ENTRIES = 500_000;
/** A message has no room for more records. */
const MAX_VALUES_PER_KEY = 4096;
const NONE: readonly never[] = [];

/** Most keys have one value, which is then held without a set around it. */
class MultiMap<K, V extends string> {
  size = 0;
  readonly #values = new Map<K, V | Set<V>>();

  add(key: K, value: V): void {
    const known = this.#values.get(key);
    if (known === value) return;
    if (known === undefined) this.#values.set(key, value);
    else if (typeof known === 'string') this.#values.set(key, new Set([known, value]));
    else if (known.has(value) || known.size >= MAX_VALUES_PER_KEY) return;
    else known.add(value);
    this.size++;
  }

  get(key: K): readonly V[] {
    const known = this.#values.get(key);
    if (known === undefined) return NONE;
    return typeof known === 'string' ? [known] : [...known];
  }
}

/** As a hosts file writes it. The interface of a link-local address means nothing to a client. */
export function parseHostAddress(text: string): Address | undefined {
  const address = parseAddress(text.split('%', 1)[0] as string);
  return address && unmapped(address);
}

/** Names and their addresses, both ways. */
export class HostTable {
  readonly #zones: readonly LowerName[];
  readonly #addresses = new MultiMap<LowerName, Address>();
  readonly #names: MultiMap<Address, LowerName> | undefined;
  #hasWildcards = false;

  constructor(zones: readonly LowerName[], reverse: boolean) {
    this.#zones = zones;
    this.#names = reverse ? new MultiMap() : undefined;
  }

  /** Reverse entries count too, as in CoreDNS's metric. */
  get size(): number {
    return this.#addresses.size + (this.#names?.size ?? 0);
  }

  /**
   * Tells why the name was left out, if it was.
   * @throws if the table is full.
   */
  add(address: Address, text: string): 'invalid' | 'outside' | undefined {
    const name = parseLowerName(text);
    if (name === undefined || name === ROOT) return 'invalid';
    if (closestZone(name, this.#zones) === undefined) return 'outside';
    this.#addresses.add(name, address);
    if (this.#addresses.size > MAX_ENTRIES) throw new Error(`it has more than ${MAX_ENTRIES} entries`);
    if (name.startsWith('*.')) this.#hasWildcards = true;
    else this.#names?.add(address, name);
    return undefined;
  }

  /** Of both families. A wildcard stands for exactly one label, and for the families that the name itself lacks. */
  addressesOf(name: LowerName): readonly Address[] {
    const own = this.#addresses.get(name);
    if (!this.#hasWildcards || name === ROOT) return own;
    const parent = parentOf(name);
    const families = new Set(own.map(({ length }) => length));
    const wildcard = this.#addresses.get((parent === ROOT ? '*.' : `*.${parent}`) as LowerName);
    return own.concat(wildcard.filter(({ length }) => !families.has(length)));
  }

  namesOf(address: Address): readonly LowerName[] {
    return this.#names?.get(address) ?? NONE;
  }
}
