import type { Writable } from 'node:stream';
import type { Clock } from '../base/clock.ts';
import { encodeFrame, encodeFrames } from '../base/json-frames.ts';
import type { Cell } from '../base/metrics.ts';
import type { Kind } from '../cluster/kinds.ts';
import type { Hub } from './hub.ts';
import type { Mirror } from './mirror.ts';
import type { PodsOfNode } from './node-pods.ts';
import type { Notices } from './offer-feed.ts';
import type { FeedMessage, Subscription } from './protocol.ts';

/** Later nodes get the same bytes and the changes since, so a crowd costs one encoding. */
const SNAPSHOT_LIFE = 10_000;

export interface EncodedSnapshot {
  readonly frames: Promise<readonly Buffer[]>;
  /** The log has every later change from here on. */
  readonly cursor: number;
}

interface Cached extends EncodedSnapshot {
  readonly mirror: Mirror;
  readonly takenAt: number;
}

export class Snapshots {
  readonly #hub: Hub;
  readonly #clock: Clock;
  readonly #cached = new Map<Kind, Cached>();

  constructor(hub: Hub, clock: Clock) {
    this.#hub = hub;
    this.#clock = clock;
  }

  of(kind: Kind): EncodedSnapshot {
    const { log } = this.#hub;
    const mirror = this.#hub.mirror(kind);
    const now = this.#clock.now();
    const cached = this.#cached.get(kind);
    if (cached?.mirror === mirror && now - cached.takenAt < SNAPSHOT_LIFE && log.has(cached.cursor))
      return cached;
    const puts = Array.from(mirror.values(), (object): FeedMessage => ['put', kind, object]);
    const frames = encodeFrames([['begin', kind, mirror.version, null], ...puts, this.#hub.commitOf(kind)]);
    const fresh = { frames, cursor: log.head, mirror, takenAt: now };
    this.#cached.set(kind, fresh);
    return fresh;
  }
}

const NOTHING_YET = encodeFrame([]);

export interface Heartbeat {
  readonly bytes: Buffer;
  /** It is true only for a node that has been sent the log up to here, and no further. */
  readonly cursor: number;
}

/** One node's feed: any snapshots that it needs, then the log from its cursor. */
export class Subscriber {
  readonly stream: Writable;
  /** When the stream last took all that there was to send, or made room for more. */
  progressAt: number;
  readonly #hub: Hub;
  readonly #subscription: Subscription;
  readonly #node: string;
  readonly #bytesSent: Cell;
  readonly #notices: Notices | undefined;
  readonly #kinds: readonly Kind[];
  /** Undefined until the feed has begun. */
  #cursor: number | undefined;
  /** Last first. */
  #snapshotFrames: Buffer[] = [];
  #sentPods: PodsOfNode | undefined | null = null;
  #sentHeartbeat: Heartbeat | undefined;

  constructor(
    hub: Hub,
    subscription: Subscription,
    node: string,
    stream: Writable,
    bytesSent: Cell,
    now: number,
    notices?: Notices,
  ) {
    this.#notices = notices;
    this.#hub = hub;
    this.#subscription = subscription;
    this.#node = node;
    this.stream = stream;
    this.#bytesSent = bytesSent;
    this.progressAt = now;
    this.#kinds = [...subscription.keys()].filter((kind) => hub.isShared(kind));
  }

  get needsSnapshot(): boolean {
    return this.#kinds.some((kind) => this.#resumeAt(kind) === undefined);
  }

  get isPastSnapshots(): boolean {
    return this.#cursor !== undefined && this.#snapshotFrames.length === 0;
  }

  /** The log no longer has what it needs next. */
  get isLost(): boolean {
    return this.#cursor !== undefined && this.#kinds.length > 0 && !this.#hub.log.has(this.#cursor);
  }

  async begin(snapshots: Snapshots): Promise<void> {
    const starts = this.#kinds.map((kind) => {
      const cursor = this.#resumeAt(kind);
      return cursor === undefined ? snapshots.of(kind) : { cursor, frames: [] };
    });
    this.#snapshotFrames = (await Promise.all(starts.map(({ frames }) => frames))).flat().reverse();
    // The node skips the changes that it has, so the earliest cursor serves every kind.
    this.#cursor = Math.min(this.#hub.log.head, ...starts.map(({ cursor }) => cursor));
  }

  /** Writes what is due, for as long as the stream takes it. */
  pump(heartbeat: Heartbeat, now: number): void {
    const { stream } = this;
    if (stream.writableNeedDrain || stream.destroyed) return;
    this.progressAt = now;
    stream.cork();
    for (let bytes = this.#next(heartbeat); bytes; bytes = this.#next(heartbeat)) {
      this.#bytesSent.value += bytes.length;
      if (!stream.write(bytes)) break;
    }
    stream.uncork();
  }

  #resumeAt(kind: Kind): number | undefined {
    const { log } = this.#hub;
    const position = this.#subscription.get(kind);
    if (!position) return undefined;
    const isCurrent = position.digest === this.#hub.mirror(kind).position.digest;
    return log.cursorFor(kind, position.version) ?? (isCurrent ? log.head : undefined);
  }

  #next(heartbeat: Heartbeat): Buffer | undefined {
    const hub = this.#hub;
    const notice = this.#notices?.();
    if (notice) return notice;
    if (this.#cursor === undefined) return this.#once(heartbeat) && NOTHING_YET;
    if (this.#snapshotFrames.length > 0) return this.#snapshotFrames.pop();
    if (
      this.#subscription.has('pods') &&
      !hub.isShared('pods') &&
      this.#sentPods !== hub.pods.of(this.#node)
    ) {
      this.#sentPods = hub.pods.of(this.#node);
      return encodeFrame([['pods', 'pods', [...(this.#sentPods?.pods ?? [])], hub.mirror('pods').version]]);
    }
    if (this.#kinds.length === 0) return this.#once(heartbeat);
    if (this.#cursor === heartbeat.cursor && this.#sentHeartbeat !== heartbeat) return this.#once(heartbeat);
    const entry = hub.log.at(this.#cursor);
    if (entry) this.#cursor++;
    return entry;
  }

  #once(heartbeat: Heartbeat): Buffer | undefined {
    if (this.#sentHeartbeat === heartbeat) return undefined;
    this.#sentHeartbeat = heartbeat;
    return heartbeat.bytes;
  }
}
