import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Timer } from '../../base/clock.ts';
import { messageOf } from '../../base/errors.ts';
import { stampOf } from '../../base/file-watch.ts';
import { NO_FIELDS } from '../../base/json-fields.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Sink, Source, Wanted } from '../feed.ts';
import { kindOfManifest } from '../kinds.ts';
import type { ClusterObject } from '../objects.ts';
import { type Manifest, readManifests } from './documents.ts';
import { contentsOf, type FileContents, keyOf, selects } from './file-contents.ts';

const POLL_INTERVAL = 400;
const MAX_FILES = 1000;
const OBJECTS_PER_TURN = 200;
/** Hidden names are an editor's own files, or the insides of a mounted ConfigMap. */
const MANIFEST_NAME = /^[^.].*\.(?:ya?ml|json)$/i;

interface KnownFile {
  readonly stamp: string;
  readonly contents: FileContents;
  readonly isBad: boolean;
}

/** Each kind's source meets an edit at about the same time, and parsing is slow. */
const parsed = new Map<string, Promise<Manifest[]>>();
const running = new Set<ManifestSource>();

function readOnce(path: string, stamp: string): Promise<Manifest[]> {
  const key = `${stamp} ${path}`;
  const known = parsed.get(key);
  if (known || running.size < 2) return known ?? readManifests(path);
  const reading = readManifests(path);
  const forget = (): void => void setTimeout(() => parsed.delete(key), POLL_INTERVAL).unref();
  parsed.set(key, reading);
  reading.then(forget, forget);
  return reading;
}

/** Serves the objects in a directory's files, and follows edits. */
export class ManifestSource implements Source {
  readonly #directory: string;
  readonly #runtime: Runtime;
  #files = new Map<string, KnownFile>();
  #loadedListing: string | undefined;
  #lastListing: string | undefined;
  #lastProblem = '';
  #timer: Timer | undefined;
  #closed = false;

  constructor(directory: string, runtime: Runtime) {
    this.#directory = directory;
    this.#runtime = runtime;
  }

  start(wanted: Wanted, sink: Sink): void {
    running.add(this);
    let busy = false;
    const poll = async (): Promise<void> => {
      if (busy) return;
      busy = true;
      try {
        await this.#poll(wanted, sink);
        this.#lastProblem = '';
      } catch (error) {
        const problem = `cannot read the manifests in ${this.#directory}: ${messageOf(error)}`;
        if (problem !== this.#lastProblem) this.#runtime.log.error(`${problem}; serving what was last read`);
        this.#lastProblem = problem;
      }
      busy = false;
    };
    this.#timer = this.#runtime.clock.every(POLL_INTERVAL, () => void poll());
    void poll();
  }

  close(): void {
    running.delete(this);
    this.#closed = true;
    this.#timer?.cancel();
  }

  async #poll(wanted: Wanted, sink: Sink): Promise<void> {
    const names = readdirSync(this.#directory).filter((name) => MANIFEST_NAME.test(name));
    if (names.length > MAX_FILES)
      throw new Error(`it has ${names.length} files, and the limit is ${MAX_FILES}`);
    const paths = names.sort().map((name) => join(this.#directory, name));
    const stamps = new Map(paths.map((path) => [path, stampOf(path)]));
    const listing = JSON.stringify([...stamps]);
    // A file that is being saved is empty or missing for a moment, so an edit must last for two polls.
    const hasSettled = this.#loadedListing === undefined || listing === this.#lastListing;
    this.#lastListing = listing;
    if (hasSettled && listing !== this.#loadedListing) {
      const files = new Map<string, KnownFile>();
      for (const [path, stamp] of stamps) files.set(path, await this.#read(path, stamp, wanted, sink));
      this.#files = files;
      this.#loadedListing = listing;
      await this.#deliver(wanted, sink);
    }
    // While a file is bad, the data counts as growing old.
    if (this.#closed || [...this.#files.values()].some(({ isBad }) => isBad)) return;
    for (const kind of wanted.kinds) sink.heard(kind);
  }

  async #read(path: string, stamp: string, wanted: Wanted, sink: Sink): Promise<KnownFile> {
    const { log } = this.#runtime;
    const known = this.#files.get(path);
    if (known?.stamp === stamp) return known;
    const previous: FileContents = known?.contents ?? new Map();
    try {
      const manifests = await readOnce(path, stamp);
      // This is what a failed `kubectl get > file` leaves behind.
      if (statSync(path).size === 0 && previous.size > 0)
        throw new Error(`${path} is empty; delete it to remove its objects`);
      const unused = new Set(
        manifests.filter(({ type }) => !kindOfManifest(type)).map(({ type }) => JSON.stringify(type)),
      );
      if (unused.size > 0 && wanted.kinds.includes('namespaces'))
        log.info(`${path}: no records come from ${[...unused].slice(0, 10).join(', ')}`);
      const contents = contentsOf(manifests, wanted, previous, (kind, reason) => {
        if (!this.#closed) sink.skipped(kind, `${path}: ${reason}`);
      });
      return { stamp, contents, isBad: false };
    } catch (error) {
      log.error(`${messageOf(error)}; ${known ? 'its last good content is kept' : 'it is left out'}`);
      return { stamp, contents: previous, isBad: true };
    }
  }

  #merged(wanted: Wanted): FileContents {
    const all: FileContents = new Map();
    for (const [path, { contents }] of this.#files) {
      const repeated = [...contents].find(([key, { kind }]) => kind !== 'namespaces' && all.has(key));
      if (repeated) this.#runtime.log.warning(`${path} defines ${repeated[0]} again, and takes precedence`);
      for (const [key, value] of contents) all.set(key, value);
    }
    for (const { object: inside } of [...all.values()]) {
      const object: ClusterObject = { namespace: '', name: inside.namespace, version: '' };
      const key = keyOf('namespaces', object);
      if (object.name === '' || all.has(key)) continue;
      all.set(key, {
        kind: 'namespaces',
        object,
        selected: selects(wanted, 'namespaces', object, NO_FIELDS),
      });
    }
    return all;
  }

  async #deliver(wanted: Wanted, sink: Sink): Promise<void> {
    const all = [...this.#merged(wanted).values()];
    for (const kind of wanted.kinds) {
      if (this.#closed) return;
      const snapshot = sink.beginSnapshot(kind);
      const objects = all.filter((item) => item.kind === kind && item.selected);
      for (const [index, { object }] of objects.entries()) {
        snapshot.add(object as never);
        if (index % OBJECTS_PER_TURN === OBJECTS_PER_TURN - 1) await nextTurn();
        if (this.#closed) return;
      }
      await snapshot.commit();
    }
  }
}
