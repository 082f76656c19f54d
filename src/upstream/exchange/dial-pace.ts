/** A TCP connection costs about as much as two queries. A TLS handshake costs ten to forty. */
const TCP_PER_TURN = 16;
const MAX_TLS_PER_TURN = 16;
/** Of a long turn, one TLS handshake is allowed for so many milliseconds. */
const TIME_PER_TLS = 2;
/** A queue that would be gone in so many turns needs no more connections. */
const TURNS_TO_DRAIN = 8;

/**
 * How many connections may be opened in one turn of the event loop. Too many cause the backlog that calls for
 * more. Too few never end it, since a backlog makes turns long. So none is opened while the queue drains, and
 * otherwise their number follows the length of the turns.
 */
export class DialPace {
  readonly #isTls: boolean;
  #left = 0;
  #queuedBefore = 0;
  #beganAt = 0;

  constructor(isTls: boolean) {
    this.#isTls = isTls;
  }

  /** For the first turn in which requests wait. */
  begin(now: number, queued: number): void {
    this.#beganAt = now;
    this.#queuedBefore = queued;
    this.#left = this.#isTls ? 1 : TCP_PER_TURN;
  }

  nextTurn(now: number, queued: number): void {
    const length = now - this.#beganAt;
    const isDraining = (this.#queuedBefore - queued) * TURNS_TO_DRAIN >= queued;
    this.begin(now, queued);
    if (isDraining) this.#left = 0;
    else if (this.#isTls) this.#left = Math.min(1 + Math.floor(length / TIME_PER_TLS), MAX_TLS_PER_TURN);
  }

  take(): boolean {
    return this.#left-- > 0;
  }
}
