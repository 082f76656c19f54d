import type { Clock, Timer } from '../../base/clock.ts';
import { clip } from '../common/terminal.ts';
import { counted } from '../common/words.ts';
import type { CompareCounts } from './comparison.ts';
import type { QuestionSource } from './source.ts';

const INTERVAL = 200;
const BAR_WIDTH = 24;
const CLEAR_LINE = '\r\x1b[K';

/** One line on standard error, and only if that is a terminal. */
export class Progress {
  readonly #timer: Timer | undefined;

  constructor(source: QuestionSource, tally: CompareCounts, clock: Clock) {
    const { stderr } = process;
    if (!stderr.isTTY || process.env.TERM === 'dumb') return;
    this.#timer = clock.every(INTERVAL, () => {
      stderr.write(CLEAR_LINE + clip(lineOf(source.progress(), tally), (stderr.columns || 80) - 1));
    });
  }

  /** Makes room for other output. The line comes back by itself. */
  clear(): void {
    if (this.#timer) process.stderr.write(CLEAR_LINE);
  }

  stop(): void {
    this.#timer?.cancel();
    this.clear();
  }
}

function lineOf(progress: number | undefined, { same, different, unanswered, open }: CompareCounts): string {
  const done = same + different + unanswered;
  const counts = `${counted(done, 'question')}, ${different} different`;
  if (progress === undefined) return counts;
  // The source has been read ahead by the questions that are still open.
  const share = Math.min((progress * done) / (done + open), 1) || 0;
  const bar = '#'.repeat(Math.floor(share * BAR_WIDTH)).padEnd(BAR_WIDTH, '-');
  return `[${bar}] ${String(Math.floor(share * 100)).padStart(3)}%  ${counts}`;
}
