import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Clock } from '../base/clock.ts';
import { decodeFrame, FrameSplitter } from '../base/json-frames.ts';
import type { Sink } from '../cluster/feed.ts';
import type { Kind, ObjectsByKind } from '../cluster/kinds.ts';
import { type ClusterObject, isOlder, type Pod, type Slice } from '../cluster/objects.ts';
import { Mirror } from './mirror.ts';
import type { OfferReceiver } from './offer-feed.ts';
import type { FeedMessage, Subscription } from './protocol.ts';
import type { FeedRequest } from './selection.ts';
import { applyPatch } from './slice-patch.ts';

/**
 * A relay may be behind what another has told us. But if it has heard from the API server this long after we
 * got our data, and is behind still, then etcd was restored and it is our data that is wrong.
 */
export const RESTORED_AFTER = 15_000;
const WORK_PER_TURN = 2;

interface Copy {
  mirror: Mirror;
  changedAt: number;
  /** Its position must not be offered to a relay, since only a snapshot can mend it. */
  isBroken: boolean;
  /** It is from a relay's saved state, and nothing has confirmed it since. */
  isSaved: boolean;
}

/** A node's end of the feed. It outlives connections, and never lets the sink go back in time. */
export class FeedReceiver {
  readonly #kinds: readonly Kind[];
  readonly #hasOwnPods: boolean;
  readonly #offers: OfferReceiver | undefined;
  readonly #sink: Sink;
  readonly #clock: Clock;
  readonly #signal: AbortSignal;
  readonly #copies = new Map<Kind, Copy>();
  /** Between `begin` and `commit`. Null while a difference that we are past goes by. */
  readonly #gathering = new Map<Kind, Mirror | null>();
  readonly #relayAges = new Map<Kind, number>();
  #frames = new FrameSplitter();
  /** From a relay that has yet to catch up with the pods that we have. */
  #earlyPods: readonly Pod[] | undefined;
  #turnStartedAt = 0;
  /** Pieces of the feed and replays take their turns. */
  #queue: Promise<unknown> = Promise.resolve();

  constructor(
    { kinds, selection }: FeedRequest,
    sink: Sink,
    clock: Clock,
    signal: AbortSignal,
    offers?: OfferReceiver,
  ) {
    this.#kinds = kinds;
    this.#hasOwnPods = selection.pods === 'own';
    this.#offers = offers;
    this.#sink = sink;
    this.#clock = clock;
    this.#signal = signal;
  }

  get isSynced(): boolean {
    return this.#copies.size === this.#kinds.length;
  }

  /** How old the relay said that its stalest data is, in milliseconds. */
  get relayAge(): number {
    return Math.max(0, ...this.#relayAges.values());
  }

  /** Tells the sink why a connection has ended. Gives the longest pause that it allows before the next. */
  failed(error: unknown): number {
    return Math.min(...this.#kinds.map((kind) => this.#sink.failed?.(kind, error) ?? Infinity));
  }

  versionOf(kind: Kind): string {
    return this.#copies.get(kind)?.mirror.version ?? '';
  }

  /** Forgets whatever the last connection left unfinished, and gives what to ask of the next. */
  reconnect(): Subscription {
    this.#frames = new FrameSplitter();
    this.#offers?.reconnect();
    this.#gathering.clear();
    this.#earlyPods = undefined;
    this.#relayAges.clear();
    return new Map(
      this.#kinds.map((kind) => {
        const copy = this.#copies.get(kind);
        return [kind, copy && !copy.isBroken ? copy.mirror.position : undefined];
      }),
    );
  }

  /** One call at a time. @throws if the feed cannot go on. The next connection mends that. */
  take(piece: Buffer): Promise<void> {
    return this.#inTurn(() => this.#take(piece));
  }

  /** Gives another sink what has come so far, and calls `done` before anything newer is taken. */
  replay(kinds: readonly Kind[], sink: Sink, signal: AbortSignal, done: () => void): Promise<void> {
    return this.#inTurn(async () => {
      for (const [kind, { mirror }] of this.#copies) {
        if (kinds.includes(kind)) await this.#fill(sink, kind, mirror.values(), signal);
      }
      signal.throwIfAborted();
      done();
    });
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const result = this.#queue.then(work);
    this.#queue = result.catch(() => undefined);
    return result;
  }

  async #take(piece: Buffer): Promise<void> {
    this.#turnStartedAt = this.#clock.now();
    for (const body of this.#frames.bodiesIn(piece)) {
      for (const message of decodeFrame<FeedMessage>(body)) {
        this.#signal.throwIfAborted();
        this.#offers?.take(message);
        const work =
          message[0] !== 'offer' &&
          message[0] !== 'inquiry' &&
          this.#kinds.includes(message[1]) &&
          this.#apply(message);
        if (work) await work;
      }
      if (this.#isTurnOver) await this.#rest();
    }
  }

  get #isTurnOver(): boolean {
    return this.#clock.now() - this.#turnStartedAt > WORK_PER_TURN;
  }

  async #rest(): Promise<void> {
    await nextTurn();
    this.#signal.throwIfAborted();
    this.#turnStartedAt = this.#clock.now();
  }

  #apply(message: Exclude<FeedMessage, { 0: 'offer' | 'inquiry' }>): Promise<void> | undefined {
    const copy = this.#copies.get(message[1]);
    switch (message[0]) {
      case 'begin': {
        const [, kind, version, from] = message;
        const mine = this.versionOf(kind);
        if (
          copy &&
          from === null &&
          isOlder(version, mine) &&
          this.#clock.now() - copy.changedAt < RESTORED_AFTER
        ) {
          throw new Error(`its ${kind} are older than ours`);
        }
        const isPast = from !== null && isOlder(from, mine) && !isOlder(mine, version);
        const next = isPast ? null : from === null ? new Mirror() : (copy?.mirror.copy() ?? null);
        if (next) next.version = version;
        this.#gathering.set(kind, next);
        return undefined;
      }
      case 'commit': {
        const next = this.#gathering.get(message[1]);
        this.#gathering.delete(message[1]);
        // A difference need not fit a copy that another relay has taken part of the way.
        if (copy && next && next.position.digest !== message[2]) throw this.#broken(message[1], copy);
        return next ? this.#replace(message[1], next, next.values(), message[3]) : undefined;
      }
      case 'pods':
        this.#earlyPods = message[2];
        return isOlder(message[3], this.versionOf('pods')) ? undefined : this.#takeEarlyPods(message[3]);
      case 'state':
        return copy && this.#compare(message, copy);
      default:
        this.#change(message, copy);
        return undefined;
    }
  }

  #change(message: Extract<FeedMessage, { 0: 'put' | 'patch' | 'remove' }>, copy: Copy | undefined): void {
    const kind = message[1];
    const next = this.#gathering.get(kind);
    if (next !== undefined) {
      if (message[0] === 'put') next?.put(copy?.mirror.heldEqual(message[2]) ?? message[2]);
      else next?.remove(message[2]);
      return;
    }
    const version = message[0] === 'remove' ? message[3] : message[2].version;
    if (!copy || !isOlder(copy.mirror.version, version)) return;
    const { mirror } = copy;
    if (message[0] === 'remove') {
      mirror.remove(message[2]);
      this.#sink.remove(kind, message[2]);
    } else {
      const old = mirror.get(message[2]);
      if (message[0] === 'patch' && old?.version !== message[2].base) throw this.#broken(kind, copy);
      const object = message[0] === 'patch' ? applyPatch(old as Slice, message[2]) : message[2];
      mirror.put(object);
      this.#sink.upsert(kind, object as ObjectsByKind[Kind]);
    }
    mirror.version = version;
    copy.changedAt = this.#clock.now();
  }

  #compare(message: Extract<FeedMessage, { 0: 'state' }>, copy: Copy): Promise<void> | undefined {
    const [, kind, theirs, age, isSaved = false] = message;
    const { mirror } = copy;
    const ownAge = this.#clock.now() - copy.changedAt;
    const isAhead = isOlder(theirs.version, mirror.version);
    const isOwnPods = kind === 'pods' && this.#hasOwnPods;
    const agrees = isOwnPods ? !this.#earlyPods : theirs.digest === mirror.position.digest;
    this.#relayAges.set(kind, age);
    if (agrees) {
      if (!isAhead) mirror.version = theirs.version;
      copy.isSaved &&= isSaved;
      this.#sink.heard(kind, age, copy.isSaved);
    } else if (!isAhead || ownAge - age > RESTORED_AFTER) {
      if (isOwnPods) return this.#takeEarlyPods(theirs.version);
      throw this.#broken(kind, copy);
    }
    return undefined;
  }

  #broken(kind: Kind, copy: Copy): Error {
    copy.isBroken = true;
    return new Error(`its ${kind} differ from ours, so they are fetched anew`);
  }

  #takeEarlyPods(version: string): Promise<void> {
    const pods = this.#earlyPods ?? [];
    const mirror = new Mirror();
    mirror.version = version;
    this.#earlyPods = undefined;
    return this.#replace('pods', mirror, pods);
  }

  async #replace(
    kind: Kind,
    mirror: Mirror,
    objects: Iterable<ClusterObject>,
    savedAge?: number,
  ): Promise<void> {
    const isSaved = savedAge !== undefined;
    await this.#fill(this.#sink, kind, objects, this.#signal);
    this.#copies.set(kind, {
      mirror,
      changedAt: this.#clock.now() - (savedAge ?? 0),
      isBroken: false,
      isSaved,
    });
    if (isSaved) this.#sink.heard(kind, savedAge, true);
  }

  async #fill(sink: Sink, kind: Kind, objects: Iterable<ClusterObject>, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const snapshot = sink.beginSnapshot(kind);
    try {
      for (const object of objects) {
        snapshot.add(object as ObjectsByKind[Kind]);
        if (this.#isTurnOver) await this.#rest();
        signal.throwIfAborted();
      }
    } catch (error) {
      snapshot.abandon();
      throw error;
    }
    await snapshot.commit();
  }
}
