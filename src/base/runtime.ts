import type { Clock } from './clock.ts';
import type { Logger } from './log.ts';
import type { Metrics } from './metrics.ts';
import type { Random } from './random.ts';
import type { SavedState } from './saved-state.ts';
import type { Versions } from './versions.ts';

/** What every part is handed in place of globals. */
export interface Runtime {
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
  readonly metrics: Metrics;
  readonly versions: Versions;
  readonly state?: SavedState | undefined;
}
