/** For one turn: as a rule, and at most. A TCP connection costs about two queries, and a TLS handshake ten to forty. */
const TCP_DIALS = { usual: 4, most: 32, perMillisecond: 4 };
const TLS_DIALS = { usual: 1, most: 8, perMillisecond: 0.5 };
/** A queue that would be gone in so many turns needs no more connections. */
const TURNS_TO_DRAIN = 8;

/**
 * How many connections may be opened in one turn of the event loop. Too many cause the backlog that calls for
 * more. A fixed number never ends it, since a backlog makes turns long. So while the queue grows for lack of
 * connections, their number follows the length of the turns, and while it drains none is opened.
 */
export class DialPace {
  readonly #dials: typeof TCP_DIALS;
  #left = 0;
  #replies = 0;
  #queuedBefore = 0;
  #beganAt = 0;

  constructor(isTls: boolean) {
    this.#dials = isTls ? TLS_DIALS : TCP_DIALS;
  }

  /** For the first turn in which requests wait. */
  begin(now: number, queued: number): void {
    this.#beganAt = now;
    this.#queuedBefore = queued;
    this.#replies = 0;
    this.#left = this.#dials.usual;
  }

  nextTurn(now: number, queued: number, connections: number): void {
    const { usual, most, perMillisecond } = this.#dials;
    const length = now - this.#beganAt;
    const growth = queued - this.#queuedBefore;
    // If most have replied within one turn, it is the process that they wait for, and handshakes would slow it further.
    const lacksConnections = growth > 0 && 2 * this.#replies <= connections;
    this.begin(now, queued);
    if (-growth * TURNS_TO_DRAIN >= queued) this.#left = 0;
    else if (lacksConnections) this.#left = Math.min(usual + Math.floor(length * perMillisecond), most);
  }

  replied(): void {
    this.#replies++;
  }

  take(): boolean {
    return this.#left-- > 0;
  }
}
