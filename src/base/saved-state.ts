/** What outlives the process. Each file is a map from keys to plain data. `src/state` implements it. */

export type Entry<V> = readonly [key: string, value: V];

/** A file as an earlier process left it. */
export interface Saved<V, N> {
  /** False if another pod wrote it. */
  readonly isOwn: boolean;
  readonly note: N;
  /** Each key once. They are decoded as they are read. */
  entries(): Iterable<Entry<V>>;
}

/** What a file should hold. It is read a little at a time, and may change meanwhile. */
export interface Contents<V, N> {
  entries(): Iterable<Entry<V>>;
  /** At most 200 characters of JSON that describe the entries as they are now. */
  note(): N;
}

export interface StateFile<V, N = null> {
  /** Undefined if there is none, or after one line in the log if it cannot be used. Never rejects. */
  read(whose: 'own' | 'any pod'): Promise<Saved<V, N> | undefined>;
  /** Soon writes all of `contents` in place of what the file held. Nothing is written before the first call. */
  replace(contents: Contents<V, N>): void;
  /** Tells of a change to those contents. Null removes the key. */
  set(key: string, value: V | null): void;
  /** Writes what is due now, and not at the next tick. Never rejects. */
  save(): Promise<void>;
  /** The file stays. */
  close(): Promise<void>;
}

export interface SavedState {
  /**
   * `topic` and `key` name the file, and are part of the stored format. `origin` says whose data it is, such
   * as which cluster's; only its hash is stored.
   */
  open<V, N = null>(topic: string, key: string, origin?: string): StateFile<V, N>;
}
