import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { join, resolve } from 'node:path';
import { systemClock } from '../base/clock.ts';
import { codeOf } from '../base/errors.ts';
import { Logger, type LogSink } from '../base/log.ts';
import { Metrics } from '../base/metrics.ts';
import { secureRandom } from '../base/random.ts';
import { plainLine } from '../base/stream-sink.ts';
import { Versions } from '../base/versions.ts';
import { parseCorefile } from '../corefile/parse.ts';
import { Server } from '../server/server.ts';
import { adaptPlugin } from './adapt-plugin.ts';
import type { RunningServer, ServerOptions } from './types.ts';

/** A port that was free for TCP a moment ago may be in use for UDP, or taken by now. */
const PORT_ATTEMPTS = 5;

/**
 * Starts a server in this process, and resolves once it takes queries. It handles no signals.
 * @example
 * const server = await startServer({ corefile: '. {\n bind 127.0.0.1\n whoami\n}' });
 * // Ask 127.0.0.1 at server.port.
 * await server.close();
 * @throws if the Corefile has errors, which the message lists, or a port cannot be bound.
 */
export async function startServer(options: ServerOptions): Promise<RunningServer> {
  const { corefile, port } = options;
  if (typeof corefile !== 'string') throw new TypeError('"corefile" must be the text of a Corefile');
  if (port !== undefined && !(Number.isInteger(port) && port >= 0 && port <= 0xffff)) {
    throw new RangeError(`"port" must be a whole number up to 65535, not ${port}`);
  }
  if (port) return startOn(port, options);
  for (let attempt = 1; ; attempt++) {
    try {
      return await startOn(await freePort(), options);
    } catch (error) {
      const isTaken = error instanceof Error && codeOf(error.cause) === 'EADDRINUSE';
      if (!isTaken || attempt === PORT_ATTEMPTS) throw error;
    }
  }
}

async function startOn(
  port: number,
  { corefile, directory = '.', plugins = [], log }: ServerOptions,
): Promise<RunningServer> {
  const workingDirectory = resolve(directory);
  const settings = { defaultPort: port, environment: process.env };
  // The clock's timers do not hold the process, and while it starts or ends there may be no socket that does.
  const keepAlive = setInterval(() => undefined, 2 ** 31 - 1);
  const release = (): void => clearInterval(keepAlive);
  try {
    const server = await Server.start({
      readCorefile: () => parseCorefile(corefile, join(workingDirectory, 'Corefile'), settings),
      runtime: {
        clock: systemClock,
        random: secureRandom(),
        log: new Logger(sinkOf(log)),
        metrics: new Metrics(),
        versions: new Versions(),
      },
      workingDirectory,
      plugins: plugins.map(adaptPlugin),
    });
    return {
      port,
      shutDown: () => server.shutDown().finally(release),
      close: () => server.close().finally(release),
    };
  } catch (error) {
    release();
    throw error;
  }
}

function sinkOf(log: ServerOptions['log']): LogSink {
  return {
    debugging: false,
    write(level, source, text): void {
      if (log) log(plainLine(level, source, text).slice(0, -1));
      else if (level !== 'INFO' && level !== 'DEBUG') process.stderr.write(plainLine(level, source, text));
    },
  };
}

async function freePort(): Promise<number> {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return port;
}
