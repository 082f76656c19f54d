import type { Clock } from '../base/clock.ts';
import type { Reply } from './reply.ts';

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
