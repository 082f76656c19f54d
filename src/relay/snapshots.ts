import type { Clock } from '../base/clock.ts';
import type { Kind } from '../cluster/objects.ts';
import { encodeFrames } from './frames.ts';
import type { Hub } from './hub.ts';
import type { Mirror } from './mirror.ts';
import type { FeedMessage } from './protocol.ts';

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
    const frames = encodeFrames([
      ['begin', kind, mirror.version, null],
      ...puts,
      ['commit', kind, mirror.position.digest],
    ]);
    const fresh = { frames, cursor: log.head, mirror, takenAt: now };
    this.#cached.set(kind, fresh);
    return fresh;
  }
}
