import type { Clock } from '../base/clock.ts';
import type { Reply } from './reply.ts';

/** Like `then`, but without a promise unless there already is one. */
export function andThen<T, U>(value: T | Promise<T>, next: (value: T) => U | Promise<U>): U | Promise<U> {
  return value instanceof Promise ? value.then(next) : next(value);
}

/** The reply, or what `instead` gives if it takes more than `limit` milliseconds. The work itself goes on. */
export function withDeadline(
  clock: Clock,
  limit: number,
  reply: Reply | Promise<Reply>,
  instead: () => Reply | Promise<Reply>,
): Reply | Promise<Reply> {
  if (!(reply instanceof Promise)) return reply;
  return new Promise((resolve, reject) => {
    const timer = clock.after(limit, () => resolve(instead()));
    reply.then(resolve, reject).then(() => timer.cancel());
  });
}
