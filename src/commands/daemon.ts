import { rmSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { resolve } from 'node:path';
import { openAdminEndpoint } from '../admin/endpoint.ts';
import { systemClock, waitAtMost } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import { Logger } from '../base/log.ts';
import { Metrics } from '../base/metrics.ts';
import { VERSION } from '../base/package-version.ts';
import { secureRandom } from '../base/random.ts';
import type { Runtime } from '../base/runtime.ts';
import { type LogFormat, StreamSink } from '../base/stream-sink.ts';
import { Versions } from '../base/versions.ts';
import { Panics } from '../server/panics.ts';
import type { Server } from '../server/server.ts';
import { StateDirectory } from '../state/directory.ts';
import { type Flags, UsageError } from './flags.ts';

export const DAEMON_FLAGS = {
  pidfile: { value: 'FILE', help: 'write the process ID there once serving' },
  admin: { value: 'PATH', help: 'the socket for "explain", "top" and the like, or "off" (in /dev/shm)' },
  'state-dir': {
    value: 'DIR',
    help: 'where to save what a restart needs, or "off" ($TRUENAME_STATE_DIR; in a pod, /dev/shm)',
  },
  quiet: { help: 'print no start-up banner' },
  'log-format': { value: 'FORMAT', help: '"text" or "json" ($TRUENAME_LOG_FORMAT, or text)' },
} as const;

type DaemonFlags = Flags<keyof typeof DAEMON_FLAGS | 'conf' | 'dns.port'>;

/** What a process keeps running until it is told to end. */
export interface Daemon {
  /** What the admin endpoint speaks for. */
  readonly server: Server | undefined;
  /** Lines that say where it listens. */
  banner(): readonly string[];
  reload(): unknown;
  shutDown(): Promise<void>;
}

const FLUSH_LIMIT = 1000;
const LONGEST_TIMER = 2 ** 31 - 1;

export function versionLines(): string[] {
  return [`truename-${VERSION}`, `${process.platform}/${process.arch}, node ${process.version}`];
}

export function serviceOf(server: Server): Daemon {
  return {
    server,
    banner: () =>
      server.configuration.plan.listeners.flatMap(({ scheme, host, port, routes }) =>
        routes.map(
          ({ key }) => `${scheme === 'tls' ? 'tls://' : ''}${key.zone}:${port}${host && ` on ${host}`}`,
        ),
      ),
    reload: () => server.reload(),
    shutDown: () => server.shutDown(),
  };
}

/** Runs a service as CoreDNS runs in a pod: its log on standard output, its signals and its exit codes. */
export async function runDaemon(
  role: 'server' | 'node' | 'relay',
  flags: DaemonFlags,
  start: (runtime: Runtime) => Promise<Daemon>,
): Promise<number> {
  const format = logFormat(flags.text('log-format') ?? (process.env.TRUENAME_LOG_FORMAT || 'text'));
  const metrics = new Metrics();
  const sink = new StreamSink(process.stdout, format, systemClock, metrics);
  const log = new Logger(sink);
  const stateless: Runtime = {
    clock: systemClock,
    random: secureRandom(),
    log,
    metrics,
    versions: new Versions(),
  };
  const state = openState(role, flags, stateless);
  const runtime: Runtime = { ...stateless, state };
  const pidfile = flags.text('pidfile');
  // The clock's timers do not hold the process, and while it waits to start there may be no socket that does.
  setInterval(() => undefined, LONGEST_TIMER);
  // Every replica meets the same input, so a bug that it triggers must not end them all.
  const panics = new Panics(runtime);
  process.on('uncaughtException', (error) => panics.record(error));

  function announce(lines: readonly string[]): void {
    if (format === 'text') process.stdout.write(`${lines.join('\n')}\n`);
    else for (const line of lines) log.info(line);
  }

  const code = await superviseService(log, async () => {
    const service = await withAdminEndpoint(await start(runtime), flags, runtime);
    if (pidfile) writeFileSync(pidfile, `${process.pid}\n`);
    void sink.flush();
    if (!flags.isOn('quiet')) announce([...new Set(service.banner()), ...versionLines()]);
    return {
      ...service,
      async shutDown(): Promise<void> {
        // Closing a file waits for this.
        void state?.save();
        await service.shutDown();
      },
    };
  });
  if (pidfile && code !== 1) rmSync(pidfile, { force: true });
  await waitAtMost(systemClock, FLUSH_LIMIT, sink.flush());
  return code;
}

function openState(role: string, flags: DaemonFlags, runtime: Runtime): StateDirectory | undefined {
  const { TRUENAME_STATE_DIR, TRUENAME_POD_UID, KUBERNETES_SERVICE_HOST } = process.env;
  const directory =
    flags.text('state-dir') || TRUENAME_STATE_DIR || (KUBERNETES_SERVICE_HOST ? '/dev/shm' : 'off');
  if (directory === 'off') return undefined;
  const server = [role, flags.text('conf'), flags.text('dns.port')].join('\n');
  // On the host's network, every pod has the node's name.
  return StateDirectory.open({ directory, server, pod: TRUENAME_POD_UID || hostname() }, runtime);
}

async function withAdminEndpoint(service: Daemon, flags: DaemonFlags, runtime: Runtime): Promise<Daemon> {
  const { server } = service;
  const path = flags.text('admin');
  if (!server || path === 'off') return service;
  const conf = flags.text('conf') ?? server.configuration.plan.blocks[0]?.source.file ?? '';
  const corefilePath = conf === 'stdin' ? conf : resolve(conf);
  const endpoint = await openAdminEndpoint({ server, runtime, corefilePath }, path);
  process.on('exit', () => endpoint?.close());
  return {
    ...service,
    shutDown(): Promise<void> {
      // From now on, commands find the successor alone.
      endpoint?.close();
      return service.shutDown();
    },
  };
}

function logFormat(text: string): LogFormat {
  if (text === 'text' || text === 'json') return text;
  throw new UsageError(`the log format is "text" or "json", not ${JSON.stringify(text)}`);
}

/** Resolves with the exit code. */
function superviseService(log: Logger, start: () => Promise<Daemon>): Promise<number> {
  return new Promise((exit) => {
    let service: Daemon | undefined;
    let ending = false;
    let interrupts = 0;

    function fail(error: unknown): void {
      for (const line of messageOf(error).split('\n')) log.at('FATAL', line);
      exit(1);
    }

    function end(signal: string): void {
      if (ending) return;
      ending = true;
      log.info(`${signal}: Shutting down servers then terminating`);
      if (service) service.shutDown().then(() => exit(0), fail);
      else exit(0);
    }

    const started = start().then((running) => {
      service = running;
    }, fail);
    process.on('SIGTERM', () => end('SIGTERM'));
    process.on('SIGINT', () => (++interrupts > 1 ? exit(2) : end('SIGINT')));
    process.on('SIGQUIT', () => exit(0));
    process.on('SIGUSR1', () => void started.then(() => service?.reload()));
    process.on('SIGUSR2', () => log.warning('SIGUSR2 is ignored: the running program cannot be replaced'));
  });
}
