import type { Clock, Timer } from '../../base/clock.ts';

/** In milliseconds: how long a new question may wait for its first packet. */
export const MAX_RATE_WAIT = 500;
/** The limit holds for any span of this length, since packets bunch a little on their way out. */
const WINDOW = 1050;
/** What may leave at once. It comes off the steady rate. */
const BURST_SHARE = 1 / 20;

/** A place in the queue of a `RateLimit`. */
export interface Ticket {
  cancel(): void;
}

interface Turn {
  readonly client: string;
  readonly proceed: () => void;
}

/** What one client has waiting. Work that has begun comes first. */
interface Backlog {
  readonly packets: Set<Turn>;
  readonly questions: Set<Turn>;
}

/**
 * A token bucket whose burst and refill together stay within `perSecond` in any second. Clients that wait take
 * turns, so one that asks little waits for one packet of each of the others at most.
 */
export class RateLimit {
  readonly #clock: Clock;
  /** The client whose turn it is comes first. */
  readonly #backlogs = new Map<string, Backlog>();
  /** The questions, oldest first. */
  readonly #deadlines = new Map<Turn, { readonly at: number; readonly giveUp: () => void }>();
  #perSecond = 0;
  #burst = 0;
  #perMillisecond = 0;
  #tokens = 0;
  #filledAt: number;
  #timer: Timer | undefined;
  #timerAt = Number.POSITIVE_INFINITY;
  #isServing = false;

  /** It starts empty if packets may just have gone out under another limit. */
  constructor(clock: Clock, perSecond: number, startsFull: boolean) {
    this.#clock = clock;
    this.#filledAt = clock.now();
    this.perSecond = perSecond;
    if (startsFull) this.#tokens = this.#burst;
  }

  get perSecond(): number {
    return this.#perSecond;
  }

  set perSecond(limit: number) {
    this.#refill();
    this.#perSecond = limit;
    this.#burst = Math.ceil(limit * BURST_SHARE);
    this.#perMillisecond = (limit - this.#burst + 1) / WINDOW;
  }

  /** A packet may leave now, and would pass nobody. */
  get isOpen(): boolean {
    return (this.#isServing || this.#backlogs.size === 0) && this.#refill() >= 1;
  }

  /** Whether the client's next question could have its turn in time, if no other client asked. */
  hasRoomFor(client: string): boolean {
    return (this.#backlogs.get(client)?.questions.size ?? 0) < this.#perMillisecond * MAX_RATE_WAIT;
  }

  /** Pays for one packet, and calls `send` now or when its turn comes. */
  pass(client: string, send: () => void): Ticket | undefined {
    const proceed = (): void => {
      this.#tokens--;
      send();
    };
    if (!this.isOpen) return this.#enqueue({ client, proceed }, 'packets');
    proceed();
    return undefined;
  }

  /** Calls `start` at a moment when one packet will pass at once, or else `giveUp`. Neither is called from here. */
  admit(client: string, start: () => void, giveUp: () => void): Ticket {
    const turn = { client, proceed: start };
    this.#deadlines.set(turn, { at: this.#clock.now() + MAX_RATE_WAIT, giveUp });
    return this.#enqueue(turn, 'questions');
  }

  #refill(): number {
    const now = this.#clock.now();
    this.#tokens = Math.min(this.#tokens + (now - this.#filledAt) * this.#perMillisecond, this.#burst);
    this.#filledAt = now;
    return this.#tokens;
  }

  #enqueue(turn: Turn, kind: keyof Backlog): Ticket {
    const backlog = this.#backlogs.get(turn.client) ?? { packets: new Set(), questions: new Set() };
    this.#backlogs.set(turn.client, backlog);
    backlog[kind].add(turn);
    this.#wakeBy(kind === 'questions' ? this.#clock.now() + MAX_RATE_WAIT : Number.POSITIVE_INFINITY);
    return { cancel: () => this.#remove(turn) };
  }

  #remove(turn: Turn): void {
    const backlog = this.#backlogs.get(turn.client);
    if (!backlog) return;
    if (backlog.questions.delete(turn)) this.#deadlines.delete(turn);
    else backlog.packets.delete(turn);
    if (backlog.packets.size + backlog.questions.size === 0) this.#backlogs.delete(turn.client);
  }

  /** Or when there is a token, if that is sooner. */
  #wakeBy(deadline: number): void {
    const now = this.#clock.now();
    const delay = Math.min((1 - this.#refill()) / this.#perMillisecond, deadline - now);
    if (now + delay + 1 >= this.#timerAt) return;
    this.#timer?.cancel();
    this.#timerAt = now + delay;
    this.#timer = this.#clock.after(Math.max(Math.ceil(delay), 1), () => this.#serve());
  }

  #serve(): void {
    this.#timerAt = Number.POSITIVE_INFINITY;
    this.#isServing = true;
    try {
      for (const [client, backlog] of this.#backlogs) {
        if (this.#refill() < 1) break;
        const [turn] = backlog.packets.size > 0 ? backlog.packets : backlog.questions;
        this.#backlogs.delete(client);
        this.#backlogs.set(client, backlog);
        this.#remove(turn as Turn);
        turn?.proceed();
      }
      for (const [turn, { at, giveUp }] of this.#deadlines) {
        if (at > this.#clock.now()) break;
        this.#remove(turn);
        giveUp();
      }
    } finally {
      this.#isServing = false;
      const [oldest] = this.#deadlines.values();
      if (this.#backlogs.size > 0) this.#wakeBy(oldest?.at ?? Number.POSITIVE_INFINITY);
    }
  }
}
