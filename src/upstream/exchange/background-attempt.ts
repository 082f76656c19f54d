import type { Timer } from '../../base/clock.ts';
import type { Query } from '../../chain/query.ts';
import { Attempt, type AttemptOptions, type AttemptTarget } from './attempt.ts';

const NOBODY = { attemptChanged(): void {} };

/** Sees an attempt to its end outside any client's query. `done` is called once, unless it is cancelled. */
export class BackgroundAttempt {
  readonly attempt: Attempt;
  readonly #done: (attempt: Attempt) => void;
  #timer: Timer | undefined;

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
      if (clock.now() >= attempt.wakeAt) attempt.wake(clock.now());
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
  manner: AttemptOptions,
  done: (attempt: Attempt) => void,
): BackgroundAttempt {
  return new BackgroundAttempt(new Attempt(peer, query, manner, NOBODY, peer.clock.now()), done);
}
