import type { Timer } from '../../base/clock.ts';
import type { Query } from '../../chain/query.ts';
import { Attempt, type AttemptOptions, type AttemptTarget } from './attempt.ts';
import { stallSince } from './stall.ts';

const NOBODY = { attemptChanged(): void {} };

/** Sees an attempt to its end outside any client's query. `done` is called once, unless it is cancelled. */
export class BackgroundAttempt {
  readonly attempt: Attempt;
  readonly #done: (attempt: Attempt) => void;
  #timer: Timer | undefined;
  #wasPostponed = false;

  constructor(attempt: Attempt, done: (attempt: Attempt) => void) {
    this.attempt = attempt;
    this.#done = done;
    attempt.handOver(this);
    this.attemptChanged();
  }

  attemptChanged(): void {
    const { attempt } = this;
    const { clock } = attempt.peer;
    this.#timer?.cancel();
    if (!attempt.waiting) {
      attempt.cancel();
      this.#done(attempt);
      return;
    }
    this.#timer = clock.after(Math.ceil(attempt.wakeAt - clock.now()), () => {
      const now = clock.now();
      const stall = stallSince(attempt.wakeAt, now);
      // This is its only timer, so the stall may have begun at any time, and it waits afresh.
      if (stall > 0 && !this.#wasPostponed) attempt.postpone(now - attempt.sentAt, now);
      else if (now >= attempt.wakeAt) attempt.wake(now);
      this.#wasPostponed ||= stall > 0;
      this.attemptChanged();
    });
  }

  cancel(): void {
    this.#timer?.cancel();
    this.attempt.cancel();
  }
}

export function askOnce(
  peer: AttemptTarget,
  query: Query,
  options: AttemptOptions,
  done: (attempt: Attempt) => void,
): BackgroundAttempt {
  return new BackgroundAttempt(new Attempt(peer, query, options, NOBODY, peer.clock.now()), done);
}
