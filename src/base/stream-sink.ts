import type { Writable } from 'node:stream';
import type { Clock } from './clock.ts';
import { type LogFields, type LogLevel, type LogSink, printable } from './log.ts';
import type { Cell, Metrics } from './metrics.ts';

export type LogFormat = 'text' | 'json';

/** What may wait for a reader that has fallen behind. Lines past it are dropped and counted. */
const MAX_BACKLOG = 2 << 20;
/** INFO lines, of which the query log is made, leave this much room for warnings and errors. */
const RESERVE = 128 << 10;
const WRITE_SIZE = 32 << 10;
/** Lines are gathered for this many milliseconds, so that a busy server makes few writes. */
const GATHER_TIME = 5;

/** Writes whole lines in batches, and never waits for the reader. */
export class StreamSink implements LogSink {
  debugging = false;
  readonly #stream: Writable;
  readonly #format: LogFormat;
  readonly #clock: Clock;
  readonly #dropped: Cell;
  #gathered = '';
  #scheduled = false;

  constructor(stream: Writable, format: LogFormat, clock: Clock, metrics: Metrics) {
    this.#stream = stream;
    this.#format = format;
    this.#clock = clock;
    this.#dropped = metrics
      .counter({ name: 'truename_log_lines_dropped_total', help: 'Log lines that nobody read in time.' })
      .with();
    // A reader that has gone is no reason to stop serving.
    stream.on('error', () => undefined);
  }

  get takesFields(): boolean {
    return this.#format === 'json';
  }

  write(level: LogLevel, source: string, text: string, fields?: LogFields): void {
    const room = level === 'INFO' || level === 'DEBUG' ? MAX_BACKLOG - RESERVE : MAX_BACKLOG;
    if (this.#stream.writableLength > room || !this.#stream.writable) {
      this.#dropped.value++;
      return;
    }
    this.#gathered +=
      this.#format === 'json' ? this.#json(level, source, text, fields) : plainLine(level, source, text);
    if (this.#gathered.length >= WRITE_SIZE) this.#writeGathered();
    if (this.#scheduled) return;
    this.#scheduled = true;
    this.#clock.after(GATHER_TIME, () => {
      this.#scheduled = false;
      this.#writeGathered();
    });
  }

  /** Resolves once the reader has everything, which may be never. */
  flush(): Promise<void> {
    this.#writeGathered();
    return new Promise((resolve) => this.#stream.write('', () => resolve()));
  }

  #writeGathered(): void {
    // As bytes: a waiting string would keep every piece that it was joined from.
    if (this.#gathered) this.#stream.write(Buffer.from(this.#gathered));
    this.#gathered = '';
  }

  #json(level: LogLevel, source: string, msg: string, fields: LogFields | undefined): string {
    const time = new Date(this.#clock.wallTime()).toISOString();
    const plugin = source.replace(/^plugin\//, '') || undefined;
    return `${printable(JSON.stringify({ time, level, plugin, msg, ...fields }))}\n`;
  }
}

export function plainLine(level: LogLevel, source: string, text: string): string {
  return source ? `[${level}] ${source}: ${printable(text)}\n` : `[${level}] ${printable(text)}\n`;
}
