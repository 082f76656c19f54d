import type { Versions } from '../base/versions.ts';
import type { Classifier, ClientClass, ClientTraits } from '../chain/client-class.ts';
import type { Channel } from '../transport/channel.ts';
import { type AnswerTable, NOT_FOUND } from './answer-table.ts';
import { linkAt, MAX_LINK_VERSIONS, NO_LINK, storeLink } from './links.ts';
import { Request } from './request.ts';

/** For one question. Each is run for every new client. */
const MAX_CLASSIFIERS = 256;
/** Characters in the names of all scopes, with what a map takes for each. Past it they are named afresh. */
const MAX_NAMES_SIZE = 1 << 20;
const NAME_OVERHEAD = 64;
/** Scopes count down from zero, apart from the listeners', and must fit in 32 bits. */
const LAST_SCOPE = -(2 ** 30);

const classifierIds = new WeakMap<Classifier, number>();
let classifierCount = 0;

function idOf(classifier: Classifier): number {
  if (!classifierIds.has(classifier)) classifierIds.set(classifier, ++classifierCount);
  return classifierIds.get(classifier) as number;
}

/**
 * Gives out the scopes that `links.ts` describes. A scope stands for one listener, one set of classifiers
 * and, for a class, their values. No number is given twice while the table may hold it, so forgetting a
 * name only makes replies be worked out again.
 */
export class ClientClasses {
  readonly #table: AnswerTable;
  readonly #versions: Versions;
  readonly #client = new Request();
  readonly #scopes = new Map<string, number>();
  readonly #classifiers = new Map<number, readonly Classifier[]>();
  #namesSize = 0;
  #lastScope = 0;

  constructor(table: AnswerTable, versions: Versions) {
    this.#table = table;
    this.#versions = versions;
  }

  /** The slot of this client's reply behind the question's link, or `NOT_FOUND`. */
  find(link: number, request: Request, channel: Channel, now: number): number {
    const table = this.#table;
    this.#client.describeClient(request, channel);
    const scope =
      linkAt(table, table.find(link, this.#client, now)) || this.#classify(link, request, channel);
    return scope === NO_LINK ? NOT_FOUND : table.find(scope, request, now);
  }

  /** Where to store a reply for which the chain `found` these classes. `NO_LINK` if it must not be stored. */
  scopeFor(
    scope: number,
    request: Request,
    channel: Channel,
    found: ReadonlyMap<Classifier, ClientClass>,
  ): number {
    const table = this.#table;
    if (this.#namesSize > MAX_NAMES_SIZE) this.forget();
    let link = linkAt(table, table.find(scope, request, 0));
    const known = this.#classifiers.get(link) ?? [];
    const added = [...found.keys()].filter((classifier) => !known.includes(classifier));
    if (known.length + added.length > MAX_CLASSIFIERS) return NO_LINK;
    // Clients take different ways through the chain, so the link gathers the classifiers of them all.
    if (added.length > 0) {
      const classifiers = [...known, ...added].sort((one, other) => idOf(one) - idOf(other));
      link = this.#scopeNamed(`${scope} ${classifiers.map(idOf)}`);
      this.#classifiers.set(link, classifiers);
      storeLink(table, scope, request, link);
    }
    this.#client.describeClient(request, channel);
    return this.#classify(link, request, channel, found);
  }

  /** Also lets go of the classifiers, and with them of the configuration that made them. */
  forget(): void {
    this.#scopes.clear();
    this.#classifiers.clear();
    this.#namesSize = 0;
    if (this.#lastScope > LAST_SCOPE) return;
    this.#table.clear();
    this.#lastScope = 0;
  }

  /** Works out the client's class and notes it. `NO_LINK` if that has changed since the chain `found` it. */
  #classify(
    link: number,
    request: Request,
    channel: Channel,
    found?: ReadonlyMap<Classifier, ClientClass>,
  ): number {
    const classifiers = this.#classifiers.get(link);
    if (!classifiers || this.#namesSize > MAX_NAMES_SIZE) return NO_LINK;
    const traits: ClientTraits = {
      address: channel.clientAddress(),
      localAddress: channel.localAddress(),
      protocol: channel.protocol,
      hasOptions: request.hasOptions,
    };
    const slots = new Set<number>();
    const reader = {
      dependOn: (key: string) => void slots.add(this.#versions.slotOf(key)),
      explain: undefined,
    };
    const values = classifiers.map((classifier) => classifier(traits, reader));
    if (classifiers.some((one, index) => found?.has(one) && found.get(one) !== values[index])) return NO_LINK;
    const scope = this.#scopeNamed(link + JSON.stringify(values));
    if (slots.size > MAX_LINK_VERSIONS) return scope;
    const versions = [...slots].flatMap((slot) => [slot, this.#versions.counters[slot] as number]);
    storeLink(this.#table, link, this.#client, scope, versions);
    return scope;
  }

  #scopeNamed(name: string): number {
    const known = this.#scopes.get(name);
    if (known !== undefined) return known;
    this.#namesSize += name.length + NAME_OVERHEAD;
    this.#scopes.set(name, --this.#lastScope);
    return this.#lastScope;
  }
}
