import { messageOf } from '../base/errors.ts';
import type { Cell } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import { failure, type Reply } from '../chain/reply.ts';
import { ExtendedError, Rcode } from '../wire/constants.ts';

/** A fault that every query meets must not flood the log. */
const LOG_INTERVAL = 1000;

/** A bug fails the query that met it, never the server. */
export class Panics {
  readonly #runtime: Runtime;
  readonly #count: Cell;
  #quietUntil = Number.NEGATIVE_INFINITY;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#count = runtime.metrics
      .counter({ name: 'coredns_panics_total', help: 'Unexpected errors that the server recovered from.' })
      .with();
  }

  record(error: unknown): void {
    const { clock, log } = this.#runtime;
    this.#count.value++;
    if (clock.now() < this.#quietUntil) return;
    this.#quietUntil = clock.now() + LOG_INTERVAL;
    log.error(`Recovered from panic: ${(error instanceof Error && error.stack) || messageOf(error)}`);
  }

  replyFor(error: unknown): Reply {
    this.record(error);
    return failure('', Rcode.SERVFAIL, ExtendedError.OTHER, 'internal error; see the log of the server');
  }
}
