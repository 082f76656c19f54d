import { BackOff, pause } from '../../base/back-off.ts';
import { messageOf } from '../../base/errors.ts';
import type { Cell, Family } from '../../base/metrics.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Call } from '../../net/http-client.ts';
import { parseReply, ReplyError, SilenceError, StatusError, statusOf } from '../../net/http-errors.ts';
import type { Sink, Wanted } from '../feed.ts';
import {
  descriptorOf,
  isOptional,
  type Kind,
  loadKind,
  nameOf,
  pathOf,
  remedyFor,
  Skipped,
  slim,
  versionsOf,
} from '../kinds.ts';
import { isOlder, isVersion } from '../objects.ts';
import type { ApiClient } from './api-client.ts';
import { MAX_OBJECT_BYTES } from './json-list.ts';
import { LineSplitter } from './line-splitter.ts';
import { listAll, listPage, METADATA_ONLY } from './list.ts';

/**
 * A dead watch is silent, so each asks the server to end it after 5 to 8 s, and is given up 3 s after
 * that. A black hole is thus noticed within 11 s, at the cost of a request per kind every 6.5 s.
 */
const SHORTEST_WATCH_SECONDS = 5;
const WATCH_JITTER_SECONDS = 3;
const WATCH_SLACK = 3000;
/** Doubles with each list that the server was too slow for. */
const FIRST_PATIENCE = 10_000;
const LONGEST_PATIENCE = 80_000;
const FIRST_RETRY = 250;
const LONGEST_RETRY = 5000;
/** A list costs the server far more than a refused connection, so repeating one backs off further. */
const LONGEST_RELIST_DELAY = 30_000;
const MAX_REPLY_BYTES = 4 * 2 ** 30;

class RestoredError extends Error {}

/** A sink that also wants to know how far the data has come, as a relay does. */
export interface VersionedSink extends Sink {
  /** Called ahead of each commit and each change, and for bookmarks. */
  reaching?(kind: Kind, version: string): void;
}

/** Keeps a sink up to date with one kind: lists it, watches it, and recovers from whatever goes wrong. */
export class Reflector {
  readonly #client: ApiClient;
  readonly #runtime: Runtime;
  readonly #kind: Kind;
  readonly #wanted: Wanted;
  readonly #sink: VersionedSink;
  readonly #signal: AbortSignal;
  readonly #restarts: Family<Cell>;
  readonly #retries: BackOff;
  readonly #relists: BackOff;
  /** How far the sink has come. Empty if that says nothing of the server's history. */
  #version = '';
  #isListDue = true;
  #hasListed = false;
  /** The last watch did not run its course, so the next may reach a server with another history. */
  #interrupted = false;
  /** The last watch broke at once or inside an event, so that the next is accepted says nothing of the data. */
  #wasCutShort = false;
  #patience = FIRST_PATIENCE;
  #lastComplaint = '';
  /** Of a custom resource: the version of its API that is asked for, and the lists in a row that found none. */
  #turn = 0;
  #misses = 0;

  constructor(
    client: ApiClient,
    runtime: Runtime,
    kind: Kind,
    wanted: Wanted,
    sink: VersionedSink,
    signal: AbortSignal,
  ) {
    this.#client = client;
    this.#runtime = runtime;
    this.#kind = kind;
    this.#wanted = wanted;
    this.#sink = sink;
    this.#signal = signal;
    this.#retries = new BackOff(runtime.random, FIRST_RETRY, LONGEST_RETRY);
    this.#relists = new BackOff(runtime.random, FIRST_RETRY, LONGEST_RELIST_DELAY);
    this.#restarts = runtime.metrics.counter({
      name: 'truename_kubernetes_watch_restarts_total',
      help: 'Times that a list or watch failed and was begun again. Routine renewals do not count.',
      labels: ['kind', 'reason'],
    });
    this.#restarts.with(kind, 'broken');
  }

  /** The sink has every change up to this one. It may be empty. */
  get version(): string {
    return this.#version;
  }

  /** Why the last list or watch failed. Empty once a watch has run its course. */
  get complaint(): string {
    return this.#lastComplaint;
  }

  /** Ends only when the signal aborts. */
  async run(): Promise<void> {
    if (isOptional(this.#kind)) await loadKind(this.#kind);
    while (!this.#signal.aborted) {
      let step: 'list' | 'check' | 'watch' = this.#isListDue ? 'list' : 'watch';
      if (this.#interrupted && this.#version) step = 'check';
      try {
        if (step === 'list') await this.#list();
        else if (step === 'check') await this.#checkHistory();
        else await this.#watch();
      } catch (error) {
        if (statusOf(error) === 404 && (await this.#triesAnotherVersion())) continue;
        if (!this.#signal.aborted) await pause(this.#runtime.clock, this.#recover(step, error), this.#signal);
      }
    }
  }

  /** For a 404. A custom resource that no version serves has no objects, and the sink is told just that. */
  async #triesAnotherVersion(): Promise<boolean> {
    const kind = this.#kind;
    if (!descriptorOf(kind).olderVersions || this.#signal.aborted) return false;
    const { length } = versionsOf(kind);
    this.#isListDue = true;
    this.#version = '';
    this.#turn = (this.#turn + 1) % length;
    if (++this.#misses % length !== 0) return true;
    if (!this.#hasListed) this.#sink.reaching?.(kind, '0');
    if (this.#misses === length) await this.#sink.beginSnapshot(kind).commit();
    else this.#sink.heard(kind);
    return false;
  }

  #call(query: Call['query']): Call {
    const { labelSelector, namespaceSelector, podsOnNode } = this.#wanted;
    return {
      path: pathOf(this.#kind, undefined, versionsOf(this.#kind)[this.#turn]),
      query: {
        labelSelector: this.#kind === 'namespaces' ? namespaceSelector : labelSelector,
        fieldSelector: this.#kind === 'pods' && podsOnNode ? `spec.nodeName=${podsOnNode}` : '',
        ...query,
      },
      signal: this.#signal,
      patience: this.#patience,
      maxBytes: MAX_REPLY_BYTES,
    };
  }

  /** The server's cache is many times quicker than etcd, but a later list must not go back in time. */
  #freshness(): Call['query'] {
    if (!this.#hasListed) return { resourceVersion: '0' };
    // With a limit, older servers would go to etcd.
    return this.#version
      ? { resourceVersion: this.#version, resourceVersionMatch: 'NotOlderThan', limit: '' }
      : {};
  }

  async #list(): Promise<void> {
    const kind = this.#kind;
    const snapshot = this.#sink.beginSnapshot(kind);
    let version: string;
    try {
      version = await listAll(this.#client, this.#kind, this.#call(this.#freshness()), (item) => {
        const object = item
          ? slim(kind, item, this.#wanted)
          : new Skipped('it is too large to read', undefined);
        if (object instanceof Skipped) this.#sink.skipped(kind, object.reason);
        else snapshot.add(object);
      });
      this.#signal.throwIfAborted();
    } catch (error) {
      snapshot.abandon();
      throw error;
    }
    this.#sink.reaching?.(kind, version);
    await snapshot.commit();
    this.#version = version;
    this.#hasListed = true;
    this.#misses = 0;
    this.#isListDue = false;
    this.#interrupted = false;
    this.#patience = FIRST_PATIENCE;
  }

  /** A restored etcd accepts a watch from a version that it has yet to reach, and then says nothing. */
  async #checkHistory(): Promise<void> {
    // Without selectors, the server can stop at the first object.
    const call = {
      ...this.#call({ limit: 1, labelSelector: '', fieldSelector: '' }),
      headers: METADATA_ONLY,
    };
    const { version } = await listPage(this.#client, this.#kind, call, () => {});
    if (isOlder(version, this.#version)) {
      throw new RestoredError(`the resource version went back from ${this.#version} to ${version}`);
    }
    this.#interrupted = false;
  }

  async #watch(): Promise<void> {
    const { clock, random, log } = this.#runtime;
    const timeoutSeconds = SHORTEST_WATCH_SECONDS + random.below(WATCH_JITTER_SECONDS + 1);
    const lines = new LineSplitter(MAX_OBJECT_BYTES);
    const startedAt = clock.now();
    const dueAt = startedAt + timeoutSeconds * 1000;
    const call: Call = {
      ...this.#call({
        watch: 'true',
        allowWatchBookmarks: 'true',
        resourceVersion: this.#version,
        timeoutSeconds,
      }),
      patience: timeoutSeconds * 1000 + WATCH_SLACK,
      strict: true,
      onAccepted: () => {
        if (!this.#wasCutShort) this.#sink.heard(this.#kind);
      },
    };
    try {
      await this.#client.stream(call, (piece) => {
        for (const line of lines.linesIn(piece)) this.#apply(line);
      });
    } finally {
      this.#wasCutShort = lines.isInsideLine || clock.now() - startedAt < 1000;
    }
    if (lines.isInsideLine) throw new Error('the watch ended in the middle of an event');
    if (clock.now() < dueAt - 1000) throw new Error('the server ended the watch early');
    this.#retries.reset();
    this.#relists.reset();
    if (this.#lastComplaint) log.info(`the watch of ${this.#kind} works again`);
    this.#lastComplaint = '';
  }

  #apply(line: string): void {
    const kind = this.#kind;
    const sink = this.#sink;
    const { type, object: json } = parseReply(line, 'an event');
    if (type === 'ERROR') throw new StatusError(Number(Object(json).code) || 500, json);
    const version: unknown = Object(Object(json).metadata).resourceVersion;
    if (isVersion(version)) {
      this.#version = version;
      sink.reaching?.(kind, version);
    }
    if (type === 'ADDED' || type === 'MODIFIED') {
      const object = slim(kind, json, this.#wanted);
      if (object instanceof Skipped) {
        sink.skipped(kind, object.reason);
        if (object.name) sink.remove(kind, object.name);
      } else {
        sink.upsert(kind, object);
      }
    } else if (type === 'DELETED') {
      const name = nameOf(kind, json);
      if (name) sink.remove(kind, name);
    } else if (type === 'BOOKMARK') {
      sink.heard(kind);
    } else {
      sink.skipped(kind, 'its event has an unknown type');
    }
  }

  /** Decides how to go on, and gives the time to wait first. */
  #recover(step: 'list' | 'check' | 'watch', error: unknown): number {
    const reason = reasonOf(error);
    this.#restarts.with(this.#kind, reason).value++;
    const remedy = remedyFor(this.#kind, statusOf(error));
    const complaint = `cannot ${step === 'list' ? 'list' : 'watch'} ${this.#kind}: ${messageOf(error)}${remedy ? `; ${remedy}` : ''}`;
    if (complaint !== this.#lastComplaint)
      this.#runtime.log.at(reason === 'expired' ? 'INFO' : 'WARNING', complaint);
    this.#lastComplaint = complaint;
    if (reason === 'silent' && step === 'list')
      this.#patience = Math.min(2 * this.#patience, LONGEST_PATIENCE);

    const mustList = reason === 'expired' || reason === 'restored' || reason === 'malformed';
    // While the server was away, a restored etcd may have passed our version, which no check could tell.
    const wasAway = step === 'check' && (statusOf(error) ?? 500) >= 500;
    if (mustList || wasAway) this.#isListDue = true;
    // A cache that has not come as far as we have fails the list, so the next one is consistent.
    if (reason === 'restored' || step === 'list') this.#version = '';
    this.#interrupted = true;
    const delay = (mustList ? this.#relists : this.#retries).next();
    const longest = this.#sink.failed?.(this.#kind, error) ?? delay;
    return Math.min(delay, longest) + (error instanceof StatusError ? error.retryAfter : 0);
  }
}

function reasonOf(error: unknown): string {
  if (error instanceof SilenceError) return 'silent';
  if (error instanceof ReplyError) return 'malformed';
  if (error instanceof RestoredError) return 'restored';
  const status = statusOf(error);
  if (status === 410) return 'expired';
  if (status === 429) return 'throttled';
  if (status === 401 || status === 403) return 'unauthorized';
  return status === undefined ? 'broken' : 'refused';
}
