import { encodeFrames } from '../base/json-frames.ts';
import type { Kind } from '../cluster/kinds.ts';
import { isOlder } from '../cluster/objects.ts';
import type { FeedMessage } from './protocol.ts';

const MAX_ENTRIES = 8192;
const MAX_BYTES = 16 << 20;

type ResourceVersions = Readonly<Partial<Record<Kind, string>>>;

interface LogEntry {
  readonly bytes: Buffer;
  /** A copy that has come at least this far lacks nothing from earlier entries. */
  readonly before: ResourceVersions;
}

/**
 * The recent changes, encoded once. A node has no queue of its own, only a cursor into this log,
 * so one that is stuck holds no memory.
 */
export class ChangeLog {
  readonly #entries: LogEntry[] = [];
  #first = 0;
  #bytes = 0;
  #pending: FeedMessage[] = [];
  #sealed: ResourceVersions = {};
  #latest: ResourceVersions = {};

  /** The cursor of the next entry. */
  get head(): number {
    return this.#first + this.#entries.length;
  }

  has(cursor: number): boolean {
    return cursor >= this.#first;
  }

  at(cursor: number): Buffer | undefined {
    return this.#entries[cursor - this.#first]?.bytes;
  }

  /** The kind's history starts at this version. */
  open(kind: Kind, version: string): void {
    this.#sealed = { ...this.#sealed, [kind]: version };
    this.#latest = { ...this.#latest, [kind]: version };
  }

  /** The messages go into one entry, so no node starts in their midst. */
  add(kind: Kind, version: string, messages: Iterable<FeedMessage>): void {
    for (const message of messages) this.#pending.push(message);
    this.#latest = { ...this.#latest, [kind]: version };
  }

  /** Makes an entry of what was added before this call. One call at a time. */
  async seal(): Promise<void> {
    if (this.#pending.length === 0) return;
    const messages = this.#pending;
    const before = this.#sealed;
    this.#pending = [];
    this.#sealed = this.#latest;
    const frames = await encodeFrames(messages);
    const bytes = frames.length === 1 ? (frames[0] as Buffer) : Buffer.concat(frames);
    while (
      this.#entries.length >= MAX_ENTRIES ||
      (this.#bytes > 0 && this.#bytes + bytes.length > MAX_BYTES)
    ) {
      this.#bytes -= (this.#entries.shift() as LogEntry).bytes.length;
      this.#first++;
    }
    this.#entries.push({ bytes, before });
    this.#bytes += bytes.length;
  }

  /** Where a copy at `version` can go on from. Undefined if the log does not reach back so far. */
  cursorFor(kind: Kind, version: string): number | undefined {
    const reaches = ({ [kind]: before }: ResourceVersions): boolean =>
      before !== undefined && !isOlder(version, before);
    if (reaches(this.#sealed)) return this.head;
    const index = this.#entries.findLastIndex(({ before }) => reaches(before));
    return index < 0 ? undefined : this.#first + index;
  }
}
