import { hostname } from 'node:os';
import { NODE_STATUS } from '../admin/node-status.ts';
import type { HostPort } from '../base/address.ts';
import type { Timer } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { StateFile } from '../base/saved-state.ts';
import { READINESS } from '../chain/capabilities.ts';
import { FINDINGS, inquire, readInquiry } from '../chain/findings.ts';
import type { Host } from '../chain/plugin.ts';
import { CLUSTER_SOURCE, CUT_OFF } from '../cluster/feed.ts';
import { isReverse } from '../cluster/names/name-parts.ts';
import { CLUSTER_VIEW, type ClusterView, LIST_NODE_PODS, UNTRACKED } from '../cluster/view.ts';
import { OWN_NODE } from '../cluster/workloads.ts';
import type { Corefile, ParseSettings, ServerBlock } from '../corefile/corefile.ts';
import { formatOffer, parseOffer } from '../relay/offer.ts';
import type { RelayProvider } from '../relay/provider.ts';
import type { Configuration } from '../server/configuration.ts';
import { Server } from '../server/server.ts';
import { CentralServers } from './central-servers.ts';
import { CutOff } from './cut-off.ts';
import { describeNode } from './describe-node.ts';
import {
  type EffectiveCorefile,
  type EffectiveSettings,
  effectiveCorefile,
  type Received,
} from './effective-corefile.ts';
import { HandOver } from './hand-over.ts';
import { NodeCorefile, saveRendered } from './node-corefile.ts';
import type { NodeSettings } from './settings.ts';
import type { SetupErrors } from './setup-errors.ts';

/**
 * - `unsynced`: it lacks the central Corefile or the cluster. It is not ready, and asks the central servers.
 * - `forwarding`: it is ready, but all that it can do with any name is to ask the central servers.
 * - `answering`: it answers by itself.
 */
export type NodeState = 'unsynced' | 'forwarding' | 'answering';

export interface NodeServerParts {
  readonly parsing: ParseSettings;
  readonly runtime: Runtime;
  readonly errors: SetupErrors;
  readonly relay: RelayProvider | undefined;
  /** Whether pods get answers without this process. */
  isCovered?(): boolean;
  /** Adds to each block of each configuration, before the block's directives start. */
  extend?(host: Host): void | Promise<void>;
}

/** As in node-cache. */
const FILE_POLL = 10_000;
/** A first copy of a large cluster may wait its turn at a relay that thousands of nodes ask at once. */
const FIRST_SYNC_PATIENCE = 120_000;

/** Stands in for a last good Corefile, so that a new node does not stay unready and tainted. */
const unrunnable = ({ offer: { serverWide } }: Received): Received => ({
  offer: { absent: 'this node cannot run the central Corefile', serverWide },
  digest: 'unrunnable',
});

const NO_TEMPLATE: Corefile = { blocks: [], errors: [], warnings: [], hash: '' };

/** What one configuration is made of. */
interface ConfigurationInput {
  readonly template: Corefile;
  readonly received: Received | undefined;
  readonly corefile: EffectiveCorefile;
  handOver?: HandOver;
}

/** The DNS side of a node: its Corefile, its connection to a relay, and the server that runs on them. */
export class NodeServer {
  readonly #settings: NodeSettings;
  readonly #parts: NodeServerParts;
  readonly #template: NodeCorefile;
  readonly #central: CentralServers;
  readonly #cutOff: CutOff;
  /** One entry: the served offer's text, by its digest. */
  readonly #savedOffer: StateFile<string> | undefined;
  readonly #listeners: (() => void)[] = [];
  #timer: Timer | undefined;
  #server: Server | undefined;
  /** Those of the configuration that serves. */
  #views: readonly ClusterView[] = [];
  #state: NodeState = 'unsynced';
  /** The server reads, starts and switches one configuration at a time, so this is the one that it is at. */
  #reading: ConfigurationInput;
  #served: ConfigurationInput;
  #latest: Received | undefined;
  /** What an earlier process served. */
  #saved: Received | undefined;
  /** The latest one, once it has failed to run here. */
  #rejected: Received | undefined;
  /** That of the latest template, served or not. */
  #templateHash = '';
  #announced = '';
  #isEnding = false;

  /** @throws if there is no Corefile to read, and no place where a last good one could be. */
  constructor(settings: NodeSettings, parts: NodeServerParts) {
    this.#settings = settings;
    this.#parts = parts;
    this.#template = new NodeCorefile(settings, parts.parsing, parts.errors, (text) =>
      saveRendered(settings, text, parts.runtime.log),
    );
    this.#central = new CentralServers(settings.centralService, () => this.#announce());
    this.#cutOff = new CutOff(
      {
        isCovered: () => parts.isCovered?.() ?? false,
        centralServers: () => this.#reading.corefile.centralServers,
        clusterDomain: () => this.#views.flatMap(({ zones }) => zones).find((zone) => !isReverse(zone)),
        isUnsynced: () => this.#state === 'unsynced' && !this.#isEnding,
        hasPolicy: () => this.facts.hasPolicy,
        isStale: () =>
          !this.#isEnding && this.#views.some((view) => view.isStale || !view.isSynced(UNTRACKED)),
      },
      parts.runtime,
    );
    this.#savedOffer = parts.relay && parts.runtime.state?.open('offer', '', parts.relay.cluster);
    this.#reading = this.#combine(parts.runtime.state ? NO_TEMPLATE : this.#template.read(), undefined);
    this.#served = this.#reading;
  }

  get state(): NodeState {
    return this.#state;
  }

  /** The ready central servers as far as a relay has told. */
  get facts(): { readonly central: readonly HostPort[]; readonly hasPolicy: boolean } {
    return { central: this.#central.list(), hasPolicy: this.#served.corefile.hasPolicy || this.lacksPolicy };
  }

  /** It knows of a central policy that is more than an audit, and does not apply it yet. */
  get lacksPolicy(): boolean {
    const lines = (this.#latest ?? this.#saved)?.offer.serverWide ?? [];
    const policy = lines.find(({ name }) => name === 'policy');
    return !this.#served.corefile.hasPolicy && !!policy?.options.every(({ name }) => name !== 'audit');
  }

  /** `listener` is told when `state` or `facts` have changed. */
  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  /** Serves the HTTP pages. No DNS port is bound until the server's `listen` is called. */
  async start(): Promise<Server> {
    const { runtime, relay } = this.#parts;
    await this.#readSavedOffer();
    await relay?.follow(
      {
        sink: this.#central,
        onOffer: (offer, digest) => {
          this.#latest = { offer, digest };
          void this.#takeUpOffer();
        },
        isReady: () => this.#state !== 'unsynced',
        inquire: (inquiry) => inquire(this.#server?.provided(FINDINGS) ?? [], readInquiry(inquiry)),
        onOutage: () => void this.#recallOffer(),
      },
      runtime,
    );
    const server = await Server.start({
      readCorefile: (lastGood) => this.#read(lastGood),
      runtime,
      reusePort: true,
      listen: false,
      provisions: [
        [CUT_OFF, () => this.#cutOff.begins()],
        // A relay takes the name from the token, whatever is asked for.
        [OWN_NODE, process.env.NODE_NAME || hostname().toLowerCase()],
        ...(relay
          ? ([
              [CLUSTER_SOURCE, relay],
              [LIST_NODE_PODS, () => relay.listPods()],
            ] as const)
          : []),
        [
          NODE_STATUS,
          () => ({
            ...describeNode(this.#served.corefile, this.#latest, this.#effective),
            isBehind: this.#isBehind,
          }),
        ],
      ],
      role: { name: 'node', extend: (...block) => this.#extend(...block) },
      onSwitch: (configuration) => void this.#follow(configuration),
    });
    this.#server = server;
    this.#timer = runtime.clock.every(
      FILE_POLL,
      () => void (this.#template.hasChanged() && server.reload()),
      'chore',
    );
    void this.#takeUpOffer();
    return server;
  }

  async shutDown(): Promise<void> {
    const server = this.#server;
    this.#server = undefined;
    this.#isEnding = true;
    this.#timer?.cancel();
    await server?.shutDown();
  }

  get #isBehind(): boolean {
    const { corefile, received } = this.#served;
    const matters =
      corefile.handOvers.size > 0 || [received, this.#latest].some((it) => it?.offer.serverWide);
    return matters && received?.digest !== this.#latest?.digest;
  }

  get #effective(): EffectiveSettings {
    return { ...this.#settings, sharesLoopback: this.#parts.relay?.isOnLoopback ?? false };
  }

  #combine(template: Corefile, received: Received | undefined): ConfigurationInput {
    return { template, received, corefile: effectiveCorefile(template, received, this.#effective) };
  }

  /** A bad template does not keep out a good central Corefile, nor the reverse. */
  #read(lastGood?: Corefile): Corefile {
    const served = this.#served;
    // A first start would serve a central Corefile before it has the cluster.
    const isUsable = this.#server !== undefined && this.#latest !== this.#rejected;
    const received = isUsable
      ? this.#latest
      : (served.received ?? (this.#rejected && unrunnable(this.#rejected)));
    const isOfferDue = isUsable && this.#isBehind;
    const hasNewTemplate = this.#template.hasChanged();
    const isSkipped = isOfferDue && !hasNewTemplate;
    const template = isSkipped ? served.template : (lastGood ?? this.#template.read());
    if (!isSkipped) this.#templateHash = template.hash;
    this.#reading = this.#combine(template, received);
    return this.#reading.corefile;
  }

  async #readSavedOffer(): Promise<void> {
    try {
      const [[digest, text] = []] = (await this.#savedOffer?.read('any pod'))?.entries() ?? [];
      if (digest && text) this.#saved = { offer: parseOffer(text), digest };
    } catch (error) {
      this.#parts.runtime.log.warning(`state: starting without the saved offer: ${messageOf(error)}`);
    }
  }

  async #recallOffer(): Promise<void> {
    // A predecessor may have saved another since the start.
    await this.#readSavedOffer();
    if (!this.#saved || !(await this.#cutOff.begins()) || this.#latest) return;
    this.#parts.runtime.log.warning(
      'node: neither a relay nor a central server can be asked, so saved state is used',
    );
    this.#latest = this.#saved;
    await this.#takeUpOffer();
  }

  async #takeUpOffer(): Promise<void> {
    const latest = this.#latest;
    const isDue = (): boolean =>
      this.#server !== undefined && latest === this.#latest && latest !== this.#rejected && this.#isBehind;
    while (isDue()) {
      const server = this.#server as Server;
      const isTemplateKnown = !this.#template.hasChanged();
      await server.reload(this.#state === 'unsynced' ? FIRST_SYNC_PATIENCE : undefined);
      if (server.awaitsData) return;
      if (!isDue() || !isTemplateKnown) continue;
      this.#rejected = latest;
      const instead = this.#served.corefile.absence
        ? 'the central servers are asked'
        : 'its last good one stays';
      this.#parts.runtime.log.error(`node: the central Corefile cannot run on this node, so ${instead}`);
      if (!this.#served.received) await server.reload();
    }
  }

  async #follow(configuration: Configuration): Promise<void> {
    const reading = this.#reading;
    const { corefile, received } = reading;
    const notice = noticeOf(corefile, received);
    if (notice && (!this.#server || notice !== noticeOf(this.#served.corefile, this.#served.received)))
      this.#parts.runtime.log.info(`node: ${notice}`);
    // A reload that the operator asked for may follow a repair of this node.
    if (received === this.#served.received) this.#rejected = undefined;
    this.#served = reading;
    this.#views = configuration.provided(CLUSTER_VIEW);
    if (received)
      this.#savedOffer?.replace({
        entries: () => [[received.digest, formatOffer(received.offer)]],
        note: () => null,
      });
    // The relay may also have gone back to the Corefile that was served while this one was loading.
    void this.#takeUpOffer();
    // An edit of the template that was put aside for this central Corefile has its turn.
    if (reading.template.hash !== this.#templateHash) void this.#server?.reload();
    if (configuration.unmetNeeds.size > 0) await configuration.whenNeedsMet();
    if (this.#served !== reading) return;
    if (this.#views.some(({ isStale }) => isStale)) this.#cutOff.lookForCentral();
    if (corefile.handOvers.size > 0 && !received) this.#state = 'unsynced';
    else this.#state = corefile.handsOverAll && corefile.absence ? 'forwarding' : 'answering';
    this.#announce();
  }

  #announce(): void {
    const news = JSON.stringify([this.#state, this.facts]);
    if (news === this.#announced) return;
    this.#announced = news;
    for (const listener of this.#listeners) listener();
  }

  async #extend(host: Host, block: ServerBlock, configuration: Configuration): Promise<void> {
    const reading = this.#reading;
    reading.handOver ??= new HandOver(
      reading.corefile,
      configuration,
      this.#parts.relay,
      this.#cutOff,
      this.#parts.runtime,
    );
    reading.handOver.extend(host, block);
    if (block.inner) return;
    host.provide(READINESS, { plugin: 'node', isReady: () => this.#state !== 'unsynced' });
    await this.#parts.extend?.(host);
    if (!this.#settings.completeSearchPath) return;
    const { startSearchCompletion } = await import('./search-sources.ts');
    await startSearchCompletion(host, reading.corefile.handOvers.has(block));
  }
}

function noticeOf(
  { handOvers, absence, forwardedDomain }: EffectiveCorefile,
  received: Received | undefined,
): string {
  if (handOvers.size > 0 && !received) return '';
  if (handOvers.size > 0) {
    const how = absence
      ? `are asked of them, uncached, since ${absence}`
      : 'are answered here, as their Corefile says';
    return `the names of the central servers ${how}`;
  }
  return forwardedDomain
    ? `${forwardedDomain} and the reverse zones are forwarded without caching, so that they are never stale; ` +
        'with -relay this node would answer them itself, with no round trip and even while the central servers are down'
    : '';
}
