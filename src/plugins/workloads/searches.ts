import { type AskedQuestion, firstLabelHash } from '../../chain/exchange.ts';
import { searchDomainsOf } from '../../chain/search-path.ts';
import { inZone, partsOf } from '../../cluster/names/name-parts.ts';
import { closestZone, type LowerName, ROOT } from '../../wire/name.ts';
import type { Account } from './directory.ts';
import type { History, Trouble } from './history.ts';

/** In milliseconds: how long a resolver takes to ask the next name, and the longest that a search is followed. */
const NEXT_STEP = 1000;
const LONGEST_SEARCH = 10_000;
/** Past either, the oldest counts as denied at once. */
const MAX_SEARCHES = 8192;
const MAX_ALIKE = 16;
/** Denials outside the sample that are looked at to learn whether a search goes on. */
const MAX_GLANCES = 3;

export interface SearchDomains {
  readonly clusterZones: readonly LowerName[];
  readonly ofNode: readonly LowerName[];
}

/** A denial, and whether its cause tells more than any that a later step may have. */
export interface Denial extends Trouble {
  readonly isTelling: boolean;
}

interface Search {
  readonly key: number;
  readonly account: Account;
  /** What the program asked its resolver for. */
  readonly stem: LowerName;
  readonly firstName: LowerName;
  readonly beganAt: number;
  denial: Denial;
  count: number;
  glances: number;
  hasGoneOn: boolean;
  lastAt: number;
  dueAt: number;
}

/** All steps of a search share their client and their first label. It fits a small integer. */
const keyOf = ({ slot }: Account, labelHash: number): number => (labelHash ^ (slot << 14)) & 0x3fffffff;

/** Holds denials back until it is clear that they were not steps of a search which went on to succeed. */
export class Searches {
  domains: SearchDomains = { clusterZones: [], ofNode: [] };
  readonly #history: History;
  readonly #byKey = new Map<number, Search[]>();
  /** Oldest first. */
  readonly #all = new Set<Search>();

  constructor(history: History) {
    this.#history = history;
  }

  /** `weight` is 0 for a denial that is not in the sample. */
  denied(account: Account, question: AskedQuestion, denial: Denial, weight: number, now: number): void {
    const key = keyOf(account, question.firstLabelHash());
    const alike = this.#byKey.get(key);
    if (weight === 0 && !alike?.some((search) => search.glances++ < MAX_GLANCES)) return;
    const name = question.name();
    const search = this.#continuedBy(name, account, alike);
    if (search) {
      search.count += weight;
      search.hasGoneOn ||= name !== search.firstName;
      if (!search.denial.isTelling) search.denial = denial;
      search.lastAt = now;
      // Only a wait puts it off, so a name that is asked without pause is reported all the same.
      search.dueAt = Math.min(now + NEXT_STEP, search.dueAt);
    } else if (weight > 0) {
      const stem = this.stemOf(name, account);
      const times = { beganAt: now, lastAt: now, dueAt: now + NEXT_STEP };
      this.#begin({
        key,
        account,
        stem,
        firstName: name,
        denial,
        count: weight,
        glances: 0,
        hasGoneOn: false,
        ...times,
      });
    }
  }

  /** The client waits for this step, so its silence does not mean that it has given up. */
  awaits(account: Account, name: LowerName): void {
    const search = this.#continuedBy(name, account, this.#byKey.get(keyOf(account, firstLabelHash(name))));
    if (search) search.dueAt = search.beganAt + LONGEST_SEARCH;
  }

  /** For any reply but NXDOMAIN. If it is a failure, that is the trouble, and not the steps before it. */
  ended(account: Account, question: AskedQuestion): void {
    const alike = this.#all.size > 0 && this.#byKey.get(keyOf(account, question.firstLabelHash()));
    if (!alike) return;
    const name = question.name();
    for (const search of alike) {
      if (search.account.address !== account.address || !name.startsWith(search.stem)) continue;
      const rest = name.slice(search.stem.length) as LowerName;
      // Only a pod's search domains are known.
      if (rest === '' || account.nature !== 'pod' || this.#pathOf(name, account).includes(rest))
        this.#drop(search);
    }
  }

  settle(now: number): void {
    for (const search of this.#all) if (search.dueAt <= now) this.#report(search);
  }

  /** The name without the longest of the client's search domains that it ends in. */
  stemOf(name: LowerName, account: Account): LowerName {
    const domain = closestZone(name, this.#pathOf(name, account));
    return domain && domain !== name && domain !== ROOT ? (name.slice(0, -domain.length) as LowerName) : name;
  }

  #pathOf(name: LowerName, { namespace, searches }: Account): LowerName[] {
    const { clusterZones, ofNode } = this.domains;
    const path = searches.length > 0 ? [...ofNode, ...searchDomainsOf(searches)] : [...ofNode];
    const zone = closestZone(name, clusterZones);
    if (zone)
      path.push(inZone(`${namespace || partsOf(name, zone).namespace}.svc`, zone), inZone('svc', zone), zone);
    return path;
  }

  /** Of several, the one with the longest stem. */
  #continuedBy(name: LowerName, { address }: Account, alike: readonly Search[] = []): Search | undefined {
    let found: Search | undefined;
    for (const search of alike) {
      const fits = search.account.address === address && name.startsWith(search.stem);
      if (fits && search.stem.length > (found?.stem.length ?? 0)) found = search;
    }
    return found;
  }

  #begin(search: Search): void {
    const alike = [...(this.#byKey.get(search.key) ?? []), search];
    this.#byKey.set(search.key, alike);
    this.#all.add(search);
    if (alike.length > MAX_ALIKE) this.#report(alike[0] as Search);
    if (this.#all.size > MAX_SEARCHES) this.#report(this.#all.values().next().value as Search);
  }

  #report(search: Search): void {
    const { account, stem, firstName, hasGoneOn, denial, count, lastAt } = search;
    this.#drop(search);
    const trouble = { kind: denial.kind, cause: denial.cause };
    this.#history.add(account, hasGoneOn ? stem : firstName, trouble, count, lastAt);
  }

  #drop(search: Search): void {
    const others = this.#byKey.get(search.key)?.filter((it) => it !== search) ?? [];
    if (others.length > 0) this.#byKey.set(search.key, others);
    else this.#byKey.delete(search.key);
    this.#all.delete(search);
  }
}
