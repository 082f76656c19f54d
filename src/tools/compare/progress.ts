import { SingleBar } from 'cli-progress';
import type { Clock, Timer } from '../../base/clock.ts';
import { counted } from '../common/words.ts';
import type { CompareCounts } from './comparison.ts';
import type { QuestionSource } from './source.ts';

const INTERVAL = 200;
const LOOK = {
  barsize: 24,
  barCompleteChar: '#',
  barIncompleteChar: '-',
  linewrap: true,
  clearOnComplete: true,
};

/** One line on standard error, and only if that is a terminal. */
export class Progress {
  readonly #bar: SingleBar;
  readonly #timer: Timer;

  constructor(source: QuestionSource, counts: CompareCounts, clock: Clock) {
    const format = source.progress() === undefined ? '{counts}' : '[{bar}] {percentage}%  {counts}';
    const bar = new SingleBar({ ...LOOK, format });
    this.#bar = bar;
    this.#timer = clock.every(INTERVAL, () => {
      const done = counts.same + counts.different + counts.unanswered;
      // The source has been read ahead by the questions that are still open.
      const share = ((source.progress() ?? 0) * done) / (done + counts.open) || 0;
      const words = { counts: `${counted(done, 'question')}, ${counts.different} different` };
      if (bar.isActive) bar.update(share, words);
      else bar.start(1, share, words);
    });
  }

  /** Makes room for other output. The line comes back by itself. */
  clear(): void {
    this.#bar.stop();
  }

  stop(): void {
    this.#timer.cancel();
    this.clear();
  }
}
