/** Control characters but the tab, and what else moves a cursor or turns text around. */
const UNPRINTABLE = /[^\t\x20-\x7e\xa0-\u2027\u202f-\u2065\u206a-\uffff]/g;

/** Text that stays on its line and cannot steer a terminal. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => {
    if (character === '\n') return '\\n';
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  });
}

export type LogLevel = 'DEBUG' | 'INFO' | 'WARNING' | 'ERROR' | 'FATAL';

export type LogFields = Readonly<Record<string, string | number | undefined>>;

/** Where lines go. `source` is `plugin/<name>`, or empty for the server and the query log. */
export interface LogSink {
  /** Whether DEBUG lines are wanted. */
  debugging: boolean;
  /** Whether a line's fields are written. */
  readonly takesFields?: boolean;
  write(level: LogLevel, source: string, text: string, fields?: LogFields): void;
}

export class Logger {
  readonly sink: LogSink;
  readonly #source: string;

  constructor(sink: LogSink, source = '') {
    this.sink = sink;
    this.#source = source;
  }

  forPlugin(name: string): Logger {
    return new Logger(this.sink, `plugin/${name}`);
  }

  at(level: LogLevel, text: string): void {
    if (level !== 'DEBUG' || this.sink.debugging) this.sink.write(level, this.#source, text);
  }

  debug(text: string): void {
    this.at('DEBUG', text);
  }

  info(text: string, fields?: LogFields): void {
    this.sink.write('INFO', this.#source, text, fields);
  }

  warning(text: string): void {
    this.at('WARNING', text);
  }

  error(text: string): void {
    this.at('ERROR', text);
  }
}
