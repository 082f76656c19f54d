import type { Timer } from '../base/clock.ts';
import type { Runtime } from '../base/runtime.ts';
import type { LowerName } from '../wire/name.ts';
import { askOnce, type Peer } from './attempt.ts';
import { probeQuery, randomToken } from './loop-probe.ts';
import type { Transport } from './settings.ts';

/** All in milliseconds. Slow queries are common, so they cause at most one probe in this time. */
const PROBE_SPACING = 1000;
const PROBE_TIMEOUT = 2000;
const RECHECK_INTERVAL = 8000;
/** One probe that comes back could be an accident, such as a mirror of the upstream's traffic. */
const RETURNS_FOR_A_LOOP = 2;
/** An upstream may drop names that do not exist; and in a loop over several replicas a probe may stick in another. */
const SILENCES_FOR_RELEASE = 3;

export interface LoopListener {
  /** Stands in every probe, to tell them from those of other servers and other `forward` lines. */
  readonly sender: string;
  quarantineChanged(guard: LoopGuard): void;
}

/**
 * Finds out whether one upstream sends the names of one zone back to us. The only evidence is a probe
 * that arrives here; each has a fresh nonce that counts once, so neither silence nor retries are any.
 */
export class LoopGuard {
  readonly zone: LowerName;
  quarantined = false;
  readonly #peer: Peer;
  readonly #runtime: Runtime;
  readonly #listener: LoopListener;
  /** Cancels each probe that is out, by its nonce. */
  readonly #probes = new Map<string, () => void>();
  #transport: Transport = 'udp';
  #nextProbe: Timer | undefined;
  #lastProbeAt = Number.NEGATIVE_INFINITY;
  #insistUntil = Number.NEGATIVE_INFINITY;
  #returns = 0;
  #silences = 0;

  constructor(peer: Peer, zone: LowerName, runtime: Runtime, listener: LoopListener) {
    this.#peer = peer;
    this.zone = zone;
    this.#runtime = runtime;
    this.#listener = listener;
  }

  /** Probes as soon as the spacing allows, and for `insistFor` milliseconds repeats a probe that is not answered. */
  suspect(transport: Transport, insistFor = 0): void {
    const now = this.#runtime.clock.now();
    this.#insistUntil = Math.max(this.#insistUntil, now + insistFor);
    if (this.quarantined || this.#nextProbe) return;
    this.#transport = transport;
    const wait = this.#lastProbeAt + PROBE_SPACING - now;
    if (wait > 0) this.#probeIn(wait);
    else this.#probe();
  }

  /** A probe has arrived here. It may be another guard's, or one that has been counted. */
  sighted(nonce: string): void {
    if (!this.#probes.has(nonce)) return;
    this.stop();
    this.#silences = 0;
    if (++this.#returns < RETURNS_FOR_A_LOOP) {
      this.#probe();
    } else {
      this.#probeIn(RECHECK_INTERVAL);
      this.#setQuarantined(true);
    }
  }

  stop(): void {
    this.#nextProbe?.cancel();
    this.#nextProbe = undefined;
    for (const cancel of this.#probes.values()) cancel();
    this.#probes.clear();
  }

  #probe(): void {
    const nonce = randomToken(this.#runtime.random);
    const query = probeQuery(this.#listener.sender, nonce, this.zone);
    if (!query) return;
    this.#lastProbeAt = this.#runtime.clock.now();
    const cancel = askOnce(this.#peer, query, this.#transport, PROBE_TIMEOUT, (fault) => {
      this.#probes.delete(nonce);
      this.#stayedAway(fault === undefined);
    });
    this.#probes.set(nonce, cancel);
  }

  #stayedAway(answered: boolean): void {
    if (answered || ++this.#silences >= SILENCES_FOR_RELEASE) {
      this.#returns = 0;
      this.#silences = 0;
      this.#setQuarantined(false);
    }
    const insisting = !answered && this.#runtime.clock.now() < this.#insistUntil;
    if (this.quarantined || insisting) this.#probeIn(PROBE_SPACING);
  }

  #probeIn(delay: number): void {
    this.#nextProbe ??= this.#runtime.clock.after(delay, () => {
      this.#nextProbe = undefined;
      this.#probe();
    });
  }

  #setQuarantined(quarantined: boolean): void {
    if (quarantined === this.quarantined) return;
    this.quarantined = quarantined;
    this.#listener.quarantineChanged(this);
  }
}
