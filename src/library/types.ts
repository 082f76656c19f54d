// The package's whole public surface. It imports nothing, so that no inner type becomes a promise.

export interface ServerOptions {
  /** The text of a Corefile. */
  readonly corefile: string;
  /** The port of zones that name none. By default a free one is chosen. */
  readonly port?: number;
  /** The base of relative paths and imports. By default the working directory. */
  readonly directory?: string;
  readonly plugins?: readonly Plugin[];
  /** Gets each line of the log. By default warnings and errors go to standard error. */
  readonly log?: (line: string) => void;
}

export interface RunningServer {
  /** The UDP and TCP port of zones that name none. */
  readonly port: number;
  /** Does what SIGTERM does to the command: waits out `lameduck`, answers what has arrived, and closes. */
  shutDown(): Promise<void>;
  /** Closes at once. */
  close(): Promise<void>;
}

/** A directive of your own. */
export interface Plugin {
  /** As it is written in a Corefile. */
  readonly name: string;
  /** The directive that it stands just ahead of in the chain, whether or not the Corefile uses that one. */
  readonly before: string;
  /**
   * Called for each line that names the directive, with that line's arguments. An error that it throws is
   * reported with the line's place. The function that it returns is called for every query that gets so far,
   * and returns `undefined` to pass the query on.
   */
  setup(args: readonly string[]): (question: Question) => Answer | undefined | Promise<Answer | undefined>;
}

export interface Question {
  /** In lower case, with the final dot. */
  readonly name: string;
  /** Such as `A` or `SRV`. */
  readonly type: string;
  /** The client's IP address. */
  readonly client: string;
}

/** Each record is a line of a zone file, such as `web.example. 30 A 192.0.2.1`. */
export interface Answer {
  /** By default `NOERROR`. */
  readonly rcode?: 'NOERROR' | 'NXDOMAIN' | 'SERVFAIL' | 'REFUSED';
  readonly answer?: readonly string[];
  readonly authority?: readonly string[];
}
