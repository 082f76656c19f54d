import { formatHostPort, type HostPort } from '../../base/address.ts';
import { sleep } from '../../base/clock.ts';
import type { Runtime } from '../../base/runtime.ts';
import { TokenBucket } from '../../base/token-bucket.ts';
import { RecordClass, RecordType } from '../../wire/constants.ts';
import { classNames, typeNames } from '../../wire/mnemonics.ts';
import { closestZone, type LowerName, ROOT } from '../../wire/name.ts';
import { isReply, type StubQuery, StubResolver, type StubResult } from '../common/stub-resolver.ts';
import { type Difference, judge, type ReplyPair } from './judge.ts';
import type { QuestionSource } from './source.ts';

const SLOTS = 2 ** 20;
const CAPACITY = 750_000;

/** Remembers texts by a 53-bit hash, in 8 MiB. Once full it learns no more, so a later text may be new twice. */
export class SeenSet {
  readonly #hashes = new Float64Array(SLOTS);
  #size = 0;

  /** Tells whether the text is new. */
  add(text: string): boolean {
    let low = 0x811c9dc5;
    let high = 0x9e3779b9;
    for (let at = 0; at < text.length; at++) {
      low = Math.imul(low ^ text.charCodeAt(at), 0x01000193);
      high = Math.imul(high ^ text.charCodeAt(at), 0x5bd1e995);
      high ^= high >>> 15;
    }
    const hash = (high >>> 11) * 2 ** 32 + (low >>> 0) || 1;
    for (let slot = (high ^ low) & (SLOTS - 1); ; slot = (slot + 1) % SLOTS) {
      if (this.#hashes[slot] === hash) return false;
      if (this.#hashes[slot] !== 0) continue;
      if (this.#size++ < CAPACITY) this.#hashes[slot] = hash;
      return true;
    }
  }
}

export interface CompareSettings {
  readonly old: HostPort;
  readonly new: HostPort;
  /** Queries a second to each server, repeats included. */
  readonly rate: number;
  readonly timeout: number;
  readonly limit: number;
  readonly only: readonly LowerName[];
  readonly except: readonly LowerName[];
  readonly strict: boolean;
}

export interface CompareCounts {
  same: number;
  different: number;
  /** By both servers. */
  unanswered: number;
  /** Being asked. */
  open: number;
  /** Repeats, transfers, loop probes, and what `only` and `except` leave out. */
  skipped: number;
  readonly ignored: Map<string, { count: number; readonly example: string }>;
}

/** Questions that are being asked, or that wait to be asked again. Each holds at most two sockets. */
const MAX_OPEN_QUESTIONS = 200;
const PAUSE = 1200;
/** After this many queries in a row without a reply, a server counts as gone. */
const MAX_SILENCES = 100;
const TRANSFERS: readonly number[] = [RecordType.AXFR, RecordType.IXFR];
/** CoreDNS exits when it sees its own probe again, and truename suspects a loop. */
const LOOP_PROBE = /^(?:\d+\.\d+\.|truename-probe-)/;

export function describeQuestion({ name, type, class: asked = RecordClass.IN, dnssecOk }: StubQuery): string {
  const otherClass = asked === RecordClass.IN ? '' : ` ${classNames.format(asked)}`;
  return `${name}${otherClass} ${typeNames.format(type)}${dnssecOk ? ' +dnssec' : ''}`;
}

/** Puts a source's questions to two servers, at a bounded rate and in bounded memory. */
export class Comparison {
  readonly tally: CompareCounts = {
    same: 0,
    different: 0,
    unanswered: 0,
    open: 0,
    skipped: 0,
    ignored: new Map(),
  };
  readonly #settings: CompareSettings;
  readonly #runtime: Runtime;
  readonly #asker: StubResolver;
  readonly #bucket: TokenBucket;
  readonly #silences = new Map<HostPort, number>();
  #turn: Promise<void> = Promise.resolve();
  #failure: Error | undefined;
  #onFailure: (reason: Error) => void = () => undefined;

  constructor(settings: CompareSettings, runtime: Runtime) {
    this.#settings = settings;
    this.#runtime = runtime;
    this.#asker = new StubResolver(runtime, settings.timeout);
    this.#bucket = new TokenBucket(runtime.clock, settings.rate, Math.ceil(settings.rate / 50));
  }

  /** @throws if the source fails or a server does not reply at all. `tally` holds what was done until then. */
  run(source: QuestionSource, onDifference: (difference: Difference) => Promise<void>): Promise<void> {
    // A source may be waiting on a pipe, and a failure must not wait for it.
    return new Promise((resolve, reject) => {
      this.#onFailure = reject;
      this.#askAll(source, onDifference).then(resolve, reject);
    });
  }

  /** Makes `run` throw this, and sends nothing more. */
  stop(reason: Error): void {
    this.#failure ??= reason;
    this.#onFailure(this.#failure);
  }

  async #askAll(
    source: QuestionSource,
    onDifference: (difference: Difference) => Promise<void>,
  ): Promise<void> {
    const { tally } = this;
    const seen = source.repeats ? new SeenSet() : undefined;
    let onSettled = (): void => undefined;
    const untilOpen = async (most: number): Promise<void> => {
      while (tally.open > most) await new Promise<void>((resolve) => (onSettled = resolve));
    };
    let started = 0;
    for await (const question of source.questions()) {
      if (!this.#isWanted(question) || seen?.add(describeQuestion(question)) === false) {
        tally.skipped++;
        continue;
      }
      if (started === 0) await this.#expectReplies(question);
      tally.open++;
      void this.#settle(question, onDifference)
        .catch((error: Error) => this.stop(error))
        .finally(() => {
          tally.open--;
          onSettled();
        });
      await untilOpen(MAX_OPEN_QUESTIONS - 1);
      if (this.#failure || ++started >= this.#settings.limit) break;
    }
    await untilOpen(0);
  }

  #isWanted({ name, type }: StubQuery): boolean {
    const { only, except } = this.#settings;
    if (TRANSFERS.includes(type) || (type === RecordType.HINFO && LOOP_PROBE.test(name))) return false;
    return (only.length === 0 || closestZone(name, only) !== undefined) && !closestZone(name, except);
  }

  async #expectReplies(first: StubQuery): Promise<void> {
    for (const server of [this.#settings.old, this.#settings.new]) {
      if (isReply(await this.#asker.ask(server, first))) continue;
      const heard = await this.#asker.ask(server, { name: ROOT, type: RecordType.NS });
      if (!isReply(heard)) throw new Error(`${formatHostPort(server)} does not answer: ${heard.silence}`);
    }
  }

  async #settle(question: StubQuery, onDifference: (difference: Difference) => Promise<void>): Promise<void> {
    const { old, new: fresh, strict } = this.#settings;
    const hearing: ReplyPair = {
      askBoth: async (asked) => {
        await this.#takeTurn();
        return Promise.all([this.#ask(old, asked), this.#ask(fresh, asked)]);
      },
      pause: () => sleep(this.#runtime.clock, PAUSE),
      strict,
    };
    const verdict = await judge(question, hearing);
    if (this.#failure) return;
    this.tally[verdict.kind]++;
    if (verdict.kind === 'different') await onDifference(verdict.difference);
    for (const reason of verdict.kind === 'same' ? verdict.ignored : []) {
      const entry = this.tally.ignored.get(reason) ?? { count: 0, example: describeQuestion(question) };
      entry.count++;
      this.tally.ignored.set(reason, entry);
    }
  }

  #takeTurn(): Promise<void> {
    this.#turn = this.#turn.then(async () => {
      while (!this.#failure && !this.#bucket.tryTake()) await sleep(this.#runtime.clock, this.#bucket.wait);
    });
    return this.#turn;
  }

  async #ask(server: HostPort, question: StubQuery): Promise<StubResult> {
    if (this.#failure) throw this.#failure;
    const heard = await this.#asker.ask(server, question);
    const silences = isReply(heard) ? 0 : (this.#silences.get(server) ?? 0) + 1;
    this.#silences.set(server, silences);
    if (isReply(heard) || silences < MAX_SILENCES) return heard;
    throw new Error(`${formatHostPort(server)} has stopped answering: ${heard.silence}`);
  }
}
