import { Resolver, SERVFAIL } from 'node:dns/promises';
import { formatHostPort, type HostPort, parseHostPort } from '../base/address.ts';
import { sleep } from '../base/clock.ts';
import { codeOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { DependencyTracker } from '../cluster/view.ts';
import { plainUpstream } from '../relay/portable.ts';
import { ping } from './ping.ts';

const REVIEW_INTERVAL = 1000;
const PREFERENCE_KEY = '(central servers preferred)';

export interface CutOffFacts {
  /** An earlier process serves on this node, or the rules lead to central servers that reply. */
  isCovered(): boolean;
  /** As `forward` names them. */
  centralServers(): readonly string[];
  /** Undefined until a Corefile with `kubernetes` serves. */
  clusterDomain(): string | undefined;
  isUnsynced(): boolean;
  /** The central servers exempt this node, so it cannot ask them for a pod. */
  hasPolicy(): boolean;
  /** Whether saved objects answer, or have expired with nothing in their place. */
  isStale(): boolean;
}

/** A server that has restarted without the API server replies, but knows less than any saved state. */
async function lacksCluster(target: HostPort, domain: string): Promise<boolean> {
  const resolver = new Resolver({ timeout: REVIEW_INTERVAL, tries: 1 });
  resolver.setServers([formatHostPort(target)]);
  return resolver.resolve4(`kubernetes.default.svc.${domain}`).then(
    () => false,
    (error) => codeOf(error) === SERVFAIL,
  );
}

/** Decides when a node may answer from saved state: only while nobody who knows better can be asked. */
export class CutOff {
  readonly #node: CutOffFacts;
  readonly #runtime: Runtime;
  #verdict: Promise<boolean> | undefined;
  #hasBegun = false;
  #prefersCentral = false;

  constructor(node: CutOffFacts, runtime: Runtime) {
    this.#node = node;
    this.#runtime = runtime;
  }

  /** Gives true once nobody else answers, or false if the node has synced first. */
  begins(): Promise<boolean> {
    this.#verdict ??= this.#await();
    return this.#verdict;
  }

  /** For a node that has filled from a relay's saved objects, without being cut off itself. */
  lookForCentral(): void {
    if (!this.#hasBegun) void this.#keepLooking();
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
      this.lookForCentral();
      return true;
    }
    return false;
  }

  async #keepLooking(): Promise<void> {
    const node = this.#node;
    this.#hasBegun = true;
    do {
      const prefersCentral = node.isStale() && (await this.#centralReplies());
      if (prefersCentral !== this.#prefersCentral) this.#runtime.versions.bump(PREFERENCE_KEY);
      this.#prefersCentral = prefersCentral;
      await sleep(this.#runtime.clock, REVIEW_INTERVAL);
    } while (node.isUnsynced() || node.isStale() || this.#prefersCentral);
    this.#hasBegun = false;
  }

  async #centralReplies(): Promise<boolean> {
    if (this.#node.hasPolicy()) return false;
    const targets = this.#node
      .centralServers()
      .flatMap((word) => (plainUpstream(word) && parseHostPort(word.replace(/^dns:\/\//, ''), 53)) || []);
    const domain = this.#node.clusterDomain();
    const replies = await Promise.all(
      targets.map(
        async (target) =>
          (await ping(target, this.#runtime.clock, 1)) && !(domain && (await lacksCluster(target, domain))),
      ),
    );
    return replies.includes(true);
  }
}
