import { createHash } from 'node:crypto';
import { lstatSync, mkdirSync, readdirSync, rmSync, type Stats } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Timer } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import type { Cell } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Saved, SavedState, StateFile } from '../base/saved-state.ts';
import { checkedHeader, entriesOf } from './format.ts';
import { MAX_FILE_SIZE, StateWriter } from './writer.ts';

/** All in milliseconds. */
export const SAVE_INTERVAL = 2000;
/** A file's time of change shows other pods that it is still in use. */
const TOUCH_INTERVAL = 60_000;
const RETRY_AFTER_FAILURE = 30_000;
/** Longer than kubelet waits before it restarts a container. */
const ABANDONED_AFTER = 600_000;
const LONGEST_KEPT = 86_400_000;
/** Bytes, for the files that this process has not written. */
const ROOM_FOR_OTHERS = 24 << 20;

export interface StateSettings {
  /** The files lie in a private directory within it. */
  readonly directory: string;
  /** Tells apart the servers of one pod. */
  readonly server: string;
  readonly pod: string;
}

interface Holder {
  size(): number;
  save(touch: boolean): Promise<void>;
}

const hashOf = (text: string): string => createHash('sha256').update(text).digest('hex').slice(0, 16);
const isOurs = ({ uid }: Stats): boolean => uid === process.geteuid?.();

/** The files of one server, named `TOPIC-KEY.POD`. Pods that share the directory never write the same one. */
export class StateDirectory implements SavedState {
  readonly path: string;
  readonly #settings: StateSettings;
  readonly #runtime: Runtime;
  /** By the file's name. Of several that want one file, as during a reload, the oldest writes it. */
  readonly #open = new Map<string, readonly Holder[]>();
  readonly #failures: Cell;
  readonly #timer: Timer;
  readonly #saidAt = new Map<string, number>();
  #touchedAt: number;

  /** Undefined, after one line in the log, if the place cannot be used. */
  static open(settings: StateSettings, runtime: Runtime): StateDirectory | undefined {
    const path = join(settings.directory, 'truename-state');
    try {
      mkdirSync(path, { recursive: true, mode: 0o700 });
      const stats = lstatSync(path);
      if (!stats.isDirectory() || !isOurs(stats)) throw new Error('it belongs to another user');
      if (stats.mode & 0o002) throw new Error('others can write to it');
      return new StateDirectory(path, settings, runtime);
    } catch (error) {
      runtime.log.warning(`state: nothing is read from or saved in ${path}: ${messageOf(error)}`);
      return undefined;
    }
  }

  private constructor(path: string, settings: StateSettings, runtime: Runtime) {
    const { clock, metrics } = runtime;
    this.path = path;
    this.#settings = settings;
    this.#runtime = runtime;
    this.#touchedAt = clock.now();
    this.#timer = clock.every(SAVE_INTERVAL, () => void this.save(), 'chore');
    this.#failures = metrics
      .counter({
        name: 'truename_state_failures_total',
        help: 'Times that state could not be saved or read.',
      })
      .with();
    const bytes = metrics
      .gauge({ name: 'truename_state_bytes', help: 'The size of the saved state.' })
      .with();
    metrics.beforeCollect(() => {
      bytes.value = [...this.#open.values()].flat().reduce((sum, file) => sum + file.size(), 0);
    });
  }

  open<V, N>(topic: string, key: string, origin = ''): StateFile<V, N> {
    const { clock } = this.#runtime;
    const stem = `${topic}-${hashOf(`${this.#settings.server}\n${key}`)}`;
    const name = `${stem}.${hashOf(this.#settings.pod)}`;
    const writer = new StateWriter<V, N>(join(this.path, name), hashOf(origin));
    let saving: Promise<void> | undefined;
    let failedAt: number | undefined;

    const write = async (touch: boolean): Promise<void> => {
      try {
        await writer.save(touch);
        failedAt = undefined;
      } catch (error) {
        this.#complain(
          'cannot save',
          `${name}: ${messageOf(error)}; a restart would begin without it`,
          failedAt,
        );
        failedAt = clock.now();
      }
      saving = undefined;
    };
    const save = async (touch: boolean): Promise<void> => {
      if (this.#open.get(name)?.[0] !== held) return;
      if (failedAt === undefined || clock.now() - failedAt >= RETRY_AFTER_FAILURE) saving ??= write(touch);
      await saving;
    };
    const held: Holder = { size: () => writer.size, save };
    this.#open.set(name, [...(this.#open.get(name) ?? []), held]);
    return {
      read: (whose) => this.#read(whose === 'own' ? name : `${stem}.`, name, hashOf(origin)),
      replace: (contents) => writer.replace(contents),
      set: (changed, value) => writer.set(changed, value),
      async save(): Promise<void> {
        await saving;
        await save(false);
      },
      close: async () => {
        while (saving) await saving;
        const others = this.#open.get(name)?.filter((other) => other !== held) ?? [];
        if (others.length > 0) this.#open.set(name, others);
        else this.#open.delete(name);
        await writer.close();
      },
    };
  }

  /** Writes what is due. */
  async save(): Promise<void> {
    const now = this.#runtime.clock.now();
    const touch = now - this.#touchedAt >= TOUCH_INTERVAL;
    if (touch) this.#touchedAt = now;
    await Promise.all([...this.#open.values()].flat().map((file) => file.save(touch)));
    if (touch) this.#sweep();
  }

  close(): void {
    this.#timer.cancel();
  }

  /** One cause, such as a full disk, meets every file, and is said once a minute at most. */
  #complain(what: string, detail: string, failedBefore?: number): void {
    const now = this.#runtime.clock.now();
    const isNews =
      failedBefore === undefined && now - (this.#saidAt.get(what) ?? -Infinity) >= TOUCH_INTERVAL;
    this.#failures.value++;
    if (!isNews) return;
    this.#saidAt.set(what, now);
    this.#runtime.log.warning(`state: ${what} ${this.path}/${detail}`);
  }

  /** Newest first. */
  #list(): { name: string; stats: Stats }[] {
    return readdirSync(this.path)
      .flatMap((name) => {
        const stats = lstatSync(join(this.path, name), { throwIfNoEntry: false });
        return stats?.isFile() ? { name, stats } : [];
      })
      .sort((left, right) => right.stats.mtimeMs - left.stats.mtimeMs);
  }

  async #read<V, N>(prefix: string, own: string, origin: string): Promise<Saved<V, N> | undefined> {
    let name = own;
    try {
      const newest = this.#list().find((file) => file.name.startsWith(prefix) && !file.name.endsWith('.new'));
      if (!newest) return undefined;
      name = newest.name;
      if (!isOurs(newest.stats)) throw new Error('it belongs to another user');
      if (newest.stats.size > MAX_FILE_SIZE) throw new Error('it is too large');
      const file = await readFile(join(this.path, name));
      const header = checkedHeader(file);
      if (header.origin !== origin) throw new Error('it belongs to another cluster');
      return { isOwn: name === own, note: header.note as N, entries: () => entriesOf<V>(file, header) };
    } catch (error) {
      this.#complain('starting without', `${name}: ${messageOf(error)}`);
      return undefined;
    }
  }

  /** Removes what earlier pods and configurations have left. */
  #sweep(): void {
    const stemOf = (name: string): string => name.replace(/\..*/, '');
    const written = new Set([...this.#open].flatMap(([name, [file]]) => (file?.size() ? stemOf(name) : [])));
    let room = ROOM_FOR_OTHERS;
    try {
      for (const { name, stats } of this.#list()) {
        if (this.#open.has(name.replace(/\.new$/, ''))) continue;
        const age = Date.now() - stats.mtimeMs;
        room -= stats.size;
        if (room < 0 || age > (written.has(stemOf(name)) ? ABANDONED_AFTER : LONGEST_KEPT))
          rmSync(join(this.path, name), { force: true });
      }
    } catch (error) {
      this.#complain('cannot tidy', `: ${messageOf(error)}`);
    }
  }
}
