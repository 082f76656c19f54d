import { systemClock } from '../../base/clock.ts';
import { Logger } from '../../base/log.ts';
import { Metrics } from '../../base/metrics.ts';
import { secureRandom } from '../../base/random.ts';
import type { Runtime } from '../../base/runtime.ts';
import { Versions } from '../../base/versions.ts';

/** Runs a command's work with a runtime that logs nothing. */
export async function withRuntime<T>(work: (runtime: Runtime) => Promise<T>): Promise<T> {
  // The clock's timers do not hold the process, and during a pause there may be no socket that does.
  const hold = setInterval(() => undefined, 60_000);
  try {
    return await work({
      clock: systemClock,
      random: secureRandom(),
      log: new Logger({ debugging: false, write: () => undefined }),
      metrics: new Metrics(),
      versions: new Versions(),
    });
  } finally {
    clearInterval(hold);
  }
}
