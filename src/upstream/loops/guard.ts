import type { Address } from '../../base/address.ts';
import type { Timer } from '../../base/clock.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Query } from '../../chain/query.ts';
import type { EdnsOption } from '../../wire/message.ts';
import type { LowerName } from '../../wire/name.ts';
import type { Attempt, AttemptTarget } from '../exchange/attempt.ts';
import { askOnce, type BackgroundAttempt } from '../exchange/background-attempt.ts';
import { isAnswer } from '../exchange/messages.ts';
import type { Transport } from '../settings.ts';
import { probeQuery, randomToken } from './probe.ts';

/** All in milliseconds. Slow queries are common, so they cause at most one probe in this time. */
const PROBE_SPACING = 1000;
const PROBE_TIMEOUT = 2000;
const RECHECK_INTERVAL = 8000;
/** For an upstream that does not pass a refusal on. */
const REFUSAL_PATIENCE = 750;
/** An upstream may drop names that do not exist; and in a loop over several replicas a probe may stick in another. */
const SILENCES_FOR_RELEASE = 3;
/** A probe that is rewritten anew on each way round is followed so often. */
const MAX_PASSES = 8;
const MAX_WAYS_BACK = 64;

export interface LoopListener {
  /** Stands in every probe, to tell them from those of other servers and other `forward` lines. */
  readonly sender: string;
  readonly mark: EdnsOption;
  /** Queries that are out may have come back before they could be known. */
  foundWayBack(): void;
  loopingChanged(looping: boolean): void;
}

/** A query as it reaches `forward`. */
export interface Arrival {
  readonly query: Query;
  readonly from: Address;
  readonly transport: Transport;
  /** The loop marks that it carries. */
  readonly marks: readonly string[];
}

interface Probe {
  readonly nonce: string;
  readonly watch: BackgroundAttempt;
  /** The names under which it has gone out, the latest last. */
  readonly names: readonly LowerName[];
  arrival?: Arrival;
}

/**
 * Finds out whether one upstream sends the names of one zone back to us, and how such queries can be
 * known. A probe that comes back is refused. Unless the upstream then answers it after all, it is
 * asked once more as it came, and only if that fails too is there a loop. Silence is no evidence.
 */
export class LoopGuard {
  looping = false;
  /** The addresses from which probes have come back, each with whether the mark survived the way. */
  readonly waysBack = new Map<Address, boolean>();
  readonly #zone: LowerName;
  readonly #peer: AttemptTarget;
  readonly #runtime: Runtime;
  readonly #listener: LoopListener;
  readonly #probes = new Map<string, Probe>();
  #transport: Transport = 'udp';
  #nextProbe: Timer | undefined;
  #nextProbeAt = Number.POSITIVE_INFINITY;
  #lastProbeAt = Number.NEGATIVE_INFINITY;
  #insistUntil = Number.NEGATIVE_INFINITY;
  #silences = 0;

  constructor(peer: AttemptTarget, zone: LowerName, runtime: Runtime, listener: LoopListener) {
    this.#peer = peer;
    this.#zone = zone;
    this.#runtime = runtime;
    this.#listener = listener;
  }

  /** Probes as soon as the spacing allows, and for `insistFor` milliseconds repeats a probe that is not answered. */
  suspect(transport: Transport, insistFor = 0): void {
    const now = this.#runtime.clock.now();
    this.#insistUntil = Math.max(this.#insistUntil, now + insistFor);
    this.#transport = transport;
    const wait = this.#lastProbeAt + PROBE_SPACING - now;
    if (wait > 0) this.#probeIn(wait);
    else this.#probe();
  }

  /** A probe has arrived here. It may be another guard's, or one that has ended. */
  sighted(nonce: string, arrival: Arrival): void {
    const probe = this.#probes.get(nonce);
    if (!probe || probe.arrival) return;
    probe.arrival = arrival;
    probe.watch.attempt.cameBack(this.#runtime.clock.now() + REFUSAL_PATIENCE);
    probe.watch.attemptChanged();
  }

  stop(): void {
    this.#cancelNextProbe();
    for (const { watch } of this.#probes.values()) watch.cancel();
    this.#probes.clear();
  }

  #probe(): void {
    const nonce = randomToken(this.#runtime.random);
    const query = probeQuery(this.#listener.sender, nonce, this.#zone);
    this.#cancelNextProbe();
    this.#lastProbeAt = this.#runtime.clock.now();
    if (query) this.#send(nonce, query, this.#transport);
  }

  #send(nonce: string, query: Query, transport: Transport, earlier?: Probe): void {
    const options = { transport, timeout: PROBE_TIMEOUT, repeats: false, loopMark: this.#listener.mark };
    const watch = askOnce(this.#peer, query, options, (attempt) => {
      this.#probes.delete(nonce);
      this.#ended(probe, attempt, earlier);
    });
    const probe: Probe = { nonce, watch, names: [...(earlier?.names ?? []), query.name] };
    this.#probes.set(nonce, probe);
  }

  #ended(probe: Probe, { message }: Attempt, earlier: Probe | undefined): void {
    const { nonce, names, arrival } = probe;
    const answered = message !== undefined && isAnswer(message.rcode);
    const cameAsSent = arrival !== undefined && names.includes(arrival.query.name);
    if (arrival && answered) {
      this.#found(arrival, false);
    } else if (arrival && cameAsSent && (earlier || this.looping)) {
      this.#found(arrival, true);
    } else if (arrival && names.length < MAX_PASSES) {
      this.#send(nonce, arrival.query, arrival.transport, probe);
    } else if (earlier?.arrival && !answered && names.at(-1) === names.at(-2)) {
      // The upstream remembers the failure, and did not ask again.
      this.#found(earlier.arrival, true);
    } else {
      this.#stayedAway(message !== undefined);
    }
  }

  #found({ from, marks }: Arrival, looping: boolean): void {
    const isNew = !this.waysBack.has(from);
    if (isNew && this.waysBack.size >= MAX_WAYS_BACK) this.waysBack.clear();
    this.waysBack.set(from, marks.includes(this.#listener.mark.data));
    this.#silences = 0;
    this.#cancelNextProbe();
    this.#probeIn(RECHECK_INTERVAL);
    this.#setLooping(looping);
    if (isNew) this.#listener.foundWayBack();
  }

  #stayedAway(replied: boolean): void {
    if (replied || ++this.#silences >= SILENCES_FOR_RELEASE) {
      this.#silences = 0;
      this.waysBack.clear();
      this.#setLooping(false);
    }
    const insisting = !replied && this.#runtime.clock.now() < this.#insistUntil;
    if (this.waysBack.size > 0 || insisting) this.#probeIn(PROBE_SPACING);
  }

  #probeIn(delay: number): void {
    const { clock } = this.#runtime;
    if (clock.now() + delay >= this.#nextProbeAt) return;
    this.#nextProbe?.cancel();
    this.#nextProbeAt = clock.now() + delay;
    this.#nextProbe = clock.after(delay, () => this.#probe());
  }

  #cancelNextProbe(): void {
    this.#nextProbe?.cancel();
    this.#nextProbeAt = Number.POSITIVE_INFINITY;
  }

  #setLooping(looping: boolean): void {
    if (looping === this.looping) return;
    this.looping = looping;
    this.#listener.loopingChanged(looping);
  }
}
