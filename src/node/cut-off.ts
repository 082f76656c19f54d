import { parseHostPort } from '../base/address.ts';
import { sleep } from '../base/clock.ts';
import type { Runtime } from '../base/runtime.ts';
import type { DependencyTracker } from '../cluster/view.ts';
import { plainUpstream } from '../relay/portable.ts';
import { ping } from './ping.ts';

const REVIEW_INTERVAL = 1000;
const PREFERENCE_KEY = '(central servers preferred)';

export interface Surroundings {
  /** An earlier process serves on this node, or the rules lead to central servers that reply. */
  isCovered(): boolean;
  /** As `forward` names them. */
  centralServers(): readonly string[];
  isUnsynced(): boolean;
  /** Whether saved objects answer. */
  isStale(): boolean;
}

/** Decides when a node may answer from saved state: only while nobody who knows better can be asked. */
export class CutOff {
  readonly #node: Surroundings;
  readonly #runtime: Runtime;
  #verdict: Promise<boolean> | undefined;
  #hasBegun = false;
  #prefersCentral = false;

  constructor(node: Surroundings, runtime: Runtime) {
    this.#node = node;
    this.#runtime = runtime;
  }

  /** Gives true once nobody else answers, or false if the node has synced first. */
  begins(): Promise<boolean> {
    this.#verdict ??= this.#await();
    return this.#verdict;
  }

  /** Whether the central servers have come back while saved objects still answer here. */
  prefersCentral(reader: DependencyTracker): boolean {
    if (this.#hasBegun) reader.dependOn(PREFERENCE_KEY);
    return this.#prefersCentral;
  }

  async #await(): Promise<boolean> {
    const node = this.#node;
    for (; node.isUnsynced(); await sleep(this.#runtime.clock, REVIEW_INTERVAL)) {
      if (node.isCovered() || (await this.#centralReplies()) || node.isCovered()) continue;
      this.#hasBegun = true;
      void this.#keepLooking();
      return true;
    }
    return false;
  }

  async #keepLooking(): Promise<void> {
    const node = this.#node;
    do {
      await sleep(this.#runtime.clock, REVIEW_INTERVAL);
      const prefersCentral = node.isStale() && (await this.#centralReplies());
      if (prefersCentral !== this.#prefersCentral) this.#runtime.versions.bump(PREFERENCE_KEY);
      this.#prefersCentral = prefersCentral;
    } while (node.isUnsynced() || node.isStale() || this.#prefersCentral);
    this.#hasBegun = false;
  }

  async #centralReplies(): Promise<boolean> {
    const targets = this.#node
      .centralServers()
      .flatMap((word) => (plainUpstream(word) && parseHostPort(word.replace(/^dns:\/\//, ''), 53)) || []);
    const replies = await Promise.all(targets.map((target) => ping(target, this.#runtime.clock, 1)));
    return replies.includes(true);
  }
}
