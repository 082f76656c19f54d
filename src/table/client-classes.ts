import { AddressTable, FIRST_FIELD, keyOfAddress, NO_ROW } from '../base/address-table.ts';
import type { Versions } from '../base/versions.ts';
import type { Classifier, ClientClass, ClientTraits } from '../chain/client-class.ts';
import type { Channel } from '../transport/channel.ts';
import { type AnswerTable, type Companions, NOT_FOUND } from './answer-table.ts';
import { type ImageMemory, Word } from './image.ts';
import type { Request } from './request.ts';

/** For one question. Each is run for every new client. */
const MAX_CLASSIFIERS = 256;
/** Characters in the names of all scopes, with what a map takes for each. Past it they are named afresh. */
const MAX_NAMES_SIZE = 1 << 20;
const NAME_OVERHEAD = 64;
/** Scopes count down from zero, apart from the listeners', and must fit in a row's tag. */
const LAST_SCOPE = -(2 ** 26);
const NO_SCOPE = 0;

/** Of a row, which holds one client's class for one link. */
const MAX_ROWS = 65_536;
const LOCAL_ADDRESS = FIRST_FIELD;
const CLASS = FIRST_FIELD + 1;
/** Counters only rise, so their sum tells whether any has changed. */
const VERSION_SUM = FIRST_FIELD + 2;
/** In halves. A class that depends on more is worked out for each query. */
const VERSION_SLOTS = 2 * (FIRST_FIELD + 3);
const MAX_VERSIONS = 6;

const classifierIds = new WeakMap<Classifier, number>();
let classifierCount = 0;

function idOf(classifier: Classifier): number {
  if (!classifierIds.has(classifier)) classifierIds.set(classifier, ++classifierCount);
  return classifierIds.get(classifier) as number;
}

const tagOf = (link: number, { hasOptions }: Request, { protocol }: Channel): number =>
  4 * link + (hasOptions ? 2 : 0) + (protocol === 'tcp' ? 1 : 0);

/**
 * Finds and stores the replies that depend on their client's class, so that a hit runs no plugin's code.
 *
 * The first such reply to a question stands under the listener's scope, as any other would. It names its class, and
 * its link: the classifiers that matter for the question. A row says which class the client has under that link. Mostly
 * it is the same one. If not, the client's reply stands under the scope of its own class.
 *
 * A scope stands for one listener, one set of classifiers and, for a class, their values. No number is given twice
 * while the table may hold it, so forgetting a name only makes replies be worked out again.
 */
export class ClientClasses {
  readonly #table: AnswerTable;
  readonly #versions: Versions;
  readonly #rows = new AddressTable(MAX_ROWS);
  readonly #scopes = new Map<string, number>();
  readonly #classifiers = new Map<number, readonly Classifier[]>();
  #namesSize = 0;
  #lastScope = 0;

  constructor(table: AnswerTable, versions: Versions) {
    this.#table = table;
    this.#versions = versions;
  }

  /** The slot of this client's reply, or `NOT_FOUND`. `first` is that of the question's first reply, which has a link. */
  find(first: number, request: Request, channel: Channel, now: number): number {
    const table = this.#table;
    const link = table.wordAt(first, Word.LINK);
    const scope = this.#knownClass(link, request, channel) || this.#classify(link, request, channel);
    if (scope === table.wordAt(first, Word.CLASS)) return first;
    return scope === NO_SCOPE ? NOT_FOUND : table.find(scope, request, now);
  }

  /** For a reply for which the chain `found` these classes. */
  store(
    listener: number,
    request: Request,
    channel: Channel,
    found: ReadonlyMap<Classifier, ClientClass>,
    image: ImageMemory,
    companions: Companions,
    now: number,
  ): void {
    const table = this.#table;
    if (this.#namesSize > MAX_NAMES_SIZE) this.forget();
    const first = table.find(listener, request, now);
    const oldLink = first === NOT_FOUND ? NO_SCOPE : table.wordAt(first, Word.LINK);
    const known = this.#classifiers.get(oldLink) ?? [];
    const added = [...found.keys()].filter((classifier) => !known.includes(classifier));
    if (known.length + added.length > MAX_CLASSIFIERS) return;
    let link = oldLink;
    // Clients take different ways through the chain, so the link gathers the classifiers of them all.
    if (added.length > 0) {
      const classifiers = [...known, ...added].sort((one, other) => idOf(one) - idOf(other));
      link = this.#scopeNamed(`${listener} ${classifiers.map(idOf)}`);
      this.#classifiers.set(link, classifiers);
    }
    const scope = this.#classify(link, request, channel, found);
    if (scope === NO_SCOPE) return;
    const isFirst = link !== oldLink || scope === table.wordAt(first, Word.CLASS);
    table.store(isFirst ? listener : scope, request, image, companions, link, scope);
  }

  /** Also lets go of the classifiers, and with them of the configuration that made them. */
  forget(): void {
    this.#scopes.clear();
    this.#classifiers.clear();
    this.#rows.clear();
    this.#namesSize = 0;
    if (this.#lastScope > LAST_SCOPE) return;
    this.#table.clear();
    this.#lastScope = 0;
  }

  #knownClass(link: number, request: Request, channel: Channel): number {
    const row = this.#rows.find(channel.clientAddress(), tagOf(link, request, channel));
    if (row === NO_ROW) return NO_SCOPE;
    const { words } = this.#rows;
    const holds =
      words[row + VERSION_SUM] === this.#versionSum(row) &&
      words[row + LOCAL_ADDRESS] === keyOfAddress(channel.localAddress());
    return holds ? (words[row + CLASS] as number) : NO_SCOPE;
  }

  #versionSum(row: number): number {
    const { halves } = this.#rows;
    const { counters } = this.#versions;
    let sum = 0;
    for (let at = 0; at < MAX_VERSIONS; at++)
      sum = (sum + (counters[halves[2 * row + VERSION_SLOTS + at] as number] as number)) | 0;
    return sum;
  }

  /** Works out the client's class and notes it. `NO_SCOPE` if that has changed since the chain `found` it. */
  #classify(
    link: number,
    request: Request,
    channel: Channel,
    found?: ReadonlyMap<Classifier, ClientClass>,
  ): number {
    const classifiers = this.#classifiers.get(link);
    if (!classifiers || this.#namesSize > MAX_NAMES_SIZE) return NO_SCOPE;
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
    if (classifiers.some((one, index) => found?.has(one) && found.get(one) !== values[index]))
      return NO_SCOPE;
    const scope = this.#scopeNamed(link + JSON.stringify(values));
    if (slots.size <= MAX_VERSIONS) this.#note(traits, tagOf(link, request, channel), scope, [...slots]);
    return scope;
  }

  #note({ address, localAddress }: ClientTraits, tag: number, scope: number, slots: readonly number[]): void {
    const rows = this.#rows;
    const known = rows.find(address, tag);
    const row = known === NO_ROW ? rows.add(address, tag) : known;
    for (let at = 0; at < MAX_VERSIONS; at++)
      rows.halves[2 * row + VERSION_SLOTS + at] = slots[at] ?? slots[0] ?? 0;
    rows.words[row + LOCAL_ADDRESS] = keyOfAddress(localAddress);
    rows.words[row + CLASS] = scope;
    rows.words[row + VERSION_SUM] = this.#versionSum(row);
  }

  #scopeNamed(name: string): number {
    const known = this.#scopes.get(name);
    if (known !== undefined) return known;
    this.#namesSize += name.length + NAME_OVERHEAD;
    this.#scopes.set(name, --this.#lastScope);
    return this.#lastScope;
  }
}
