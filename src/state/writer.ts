import { type FileHandle, open, rename, rm } from 'node:fs/promises';
import { crc32 } from 'node:zlib';
import { encodeFrames } from '../base/json-frames.ts';
import type { Contents } from '../base/saved-state.ts';
import { encodeHeader, HEADER_SIZE } from './format.ts';

/** With its replacement beside it, a file takes half of a pod's /dev/shm at most. */
export const MAX_FILE_SIZE: number = 16 << 20;
/** Past this many changed keys, writing everything is about as quick, and holds no dead values. */
const MAX_PENDING = 8192;
/** Appended bytes that are borne beyond the size of the rest, before all is written anew. */
const SLACK = 1 << 20;

interface OpenFile {
  readonly handle: FileHandle;
  appendedAt: number;
  size: number;
  checksum: number;
  note: string;
}

/** Keeps one file in step with some contents. One `save` at a time. */
export class StateWriter<V, N> {
  readonly #path: string;
  readonly #origin: string;
  readonly #pending = new Map<string, V | null>();
  #contents: Contents<V, N> | undefined;
  #isRewriteDue = true;
  #file: OpenFile | undefined;

  constructor(path: string, origin: string) {
    this.#path = path;
    this.#origin = origin;
  }

  get size(): number {
    return this.#file?.size ?? 0;
  }

  replace(contents: Contents<V, N> | undefined = this.#contents): void {
    this.#contents = contents;
    this.#isRewriteDue = true;
    this.#pending.clear();
  }

  set(key: string, value: V | null): void {
    if (!this.#isRewriteDue && this.#pending.set(key, value).size > MAX_PENDING) this.replace();
  }

  /** With `touch`, the file is written to even if nothing has changed. @throws, and then leaves no file. */
  async save(touch: boolean): Promise<void> {
    const contents = this.#contents;
    const file = this.#file;
    if (!contents) return;
    try {
      if (
        !file ||
        this.#isRewriteDue ||
        file.size > Math.min(2 * file.appendedAt + SLACK, MAX_FILE_SIZE - SLACK)
      )
        await this.#rewrite(contents);
      else if (touch || this.#pending.size > 0 || JSON.stringify(contents.note()) !== file.note)
        await this.#commit(file, contents.note());
    } catch (error) {
      // What can no longer be kept up to date would only mislead the next start.
      this.replace();
      await this.close();
      for (const path of [this.#path, `${this.#path}.new`]) await rm(path, { force: true });
      throw error;
    }
  }

  async close(): Promise<void> {
    const file = this.#file;
    this.#file = undefined;
    await file?.handle.close();
  }

  async #rewrite(contents: Contents<V, N>): Promise<void> {
    const noteAtStart = contents.note();
    this.#isRewriteDue = false;
    this.#pending.clear();
    await this.close();
    const handle = await open(`${this.#path}.new`, 'w', 0o600);
    const file = { handle, appendedAt: 0, size: HEADER_SIZE, checksum: 0, note: '' };
    this.#file = file;
    await this.#append(file, contents.entries());
    file.appendedAt = file.size;
    // The changes made meanwhile bring it to one moment. If they were too many, it is no older than the start.
    await this.#commit(file, this.#isRewriteDue ? noteAtStart : contents.note());
    await rename(`${this.#path}.new`, this.#path);
  }

  async #commit(file: OpenFile, note: N): Promise<void> {
    const changes = [...this.#pending];
    this.#pending.clear();
    await this.#append(file, changes);
    const { appendedAt, size, checksum } = file;
    await writeAt(file, encodeHeader({ origin: this.#origin, appendedAt, size, note }, checksum), 0);
    file.note = JSON.stringify(note);
  }

  async #append(file: OpenFile, entries: Iterable<unknown>): Promise<void> {
    const bytes = Buffer.concat(await encodeFrames(entries));
    if (bytes.length === 0) return;
    if (file.size + bytes.length > MAX_FILE_SIZE) throw new Error(`it would pass ${MAX_FILE_SIZE >> 20} MiB`);
    await writeAt(file, bytes, file.size);
    file.size += bytes.length;
    file.checksum = crc32(bytes, file.checksum);
  }
}

async function writeAt({ handle }: OpenFile, bytes: Buffer, position: number): Promise<void> {
  const { bytesWritten } = await handle.write(bytes, 0, bytes.length, position);
  if (bytesWritten < bytes.length) throw new Error('no space left on device');
}
