import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import type { HostPort } from '../../src/base/address.ts';
import type { Clock } from '../../src/base/clock.ts';
import type { SavedState } from '../../src/base/saved-state.ts';
import { readTextFile } from '../../src/base/text-file.ts';
import type { Corefile } from '../../src/corefile/corefile.ts';
import { parseCorefile } from '../../src/corefile/parse.ts';
import { Directives } from '../../src/server/directives.ts';
import { makePlan, type Plan } from '../../src/server/plan.ts';
import { Server, type ServerSettings } from '../../src/server/server.ts';
import { type Answer, type AskOptions, ask } from './dns-client.ts';
import { freePort } from './free-port.ts';
import { type TestRuntime, testRuntime } from './test-runtime.ts';

export interface CorefileSetting {
  /** Written beside the Corefile, by relative path. */
  readonly files?: Readonly<Record<string, string | Uint8Array>>;
  /** `{$PORT}` and `{$DIRECTORY}` are always set. */
  readonly environment?: Readonly<Record<string, string>>;
}

export interface TestServerOptions
  extends CorefileSetting,
    Pick<ServerSettings, 'table' | 'batched' | 'reusePort' | 'provisions' | 'plugins'> {
  readonly clock?: Clock;
  readonly state?: SavedState;
  /** The port of keys that name none. By default a free one. */
  readonly port?: number;
  /** For `beforeAll`: the caller closes the server. Otherwise it closes when the test ends. */
  readonly keepOpen?: boolean;
}

/** The real server, in this process, on real sockets. */
export interface TestServer {
  readonly server: Server;
  readonly port: number;
  readonly address: HostPort;
  /** Holds the Corefile and the files, and is the base of relative paths. */
  readonly directory: string;
  readonly runtime: TestRuntime;
  ask(name: string, type?: string | number, options?: AskOptions): Promise<Answer>;
  writeFile(path: string, content: string | Uint8Array): void;
  /** Tells whether the new Corefile serves. */
  reload(corefile: string): Promise<boolean>;
  close(): Promise<void>;
}

class Workspace {
  readonly directory: string = mkdtempSync(join(tmpdir(), 'truename-'));
  readonly #environment: Record<string, string>;
  readonly #port: number;

  constructor(corefile: string, { files, environment }: CorefileSetting, port: number) {
    this.#port = port;
    this.#environment = { PORT: String(port), DIRECTORY: this.directory, ...environment };
    for (const [path, content] of Object.entries({ ...files, Corefile: corefile })) this.write(path, content);
  }

  write(path: string, content: string | Uint8Array): void {
    mkdirSync(dirname(join(this.directory, path)), { recursive: true });
    writeFileSync(join(this.directory, path), content);
  }

  read(): Corefile {
    const path = join(this.directory, 'Corefile');
    const settings = { defaultPort: this.#port, environment: this.#environment };
    return parseCorefile(readTextFile(path, Number.POSITIVE_INFINITY), path, settings);
  }

  remove(): void {
    rmSync(this.directory, { recursive: true, force: true });
  }
}

export async function startServer(corefile: string, options: TestServerOptions = {}): Promise<TestServer> {
  const port = options.port ?? (await freePort());
  const address = { host: '127.0.0.1', port };
  const workspace = new Workspace(corefile, options, port);
  const runtime = { ...testRuntime(options.clock), state: options.state };
  let server: Server;
  try {
    const workingDirectory = workspace.directory;
    server = await Server.start({
      ...options,
      runtime,
      workingDirectory,
      readCorefile: () => workspace.read(),
    });
  } catch (error) {
    workspace.remove();
    throw error;
  }

  async function close(): Promise<void> {
    await server.close();
    workspace.remove();
  }

  if (!options.keepOpen) onTestFinished(close);
  return {
    server,
    port,
    address,
    directory: workspace.directory,
    runtime,
    ask: (name, type, askOptions) => ask(address, name, type, askOptions),
    writeFile: (path, content) => workspace.write(path, content),
    reload(text: string): Promise<boolean> {
      workspace.write('Corefile', text);
      return server.reload();
    },
    close,
  };
}

/** The plan as a relay makes it, with the text of its data files. */
export async function planOf(corefile: string, setting: CorefileSetting = {}): Promise<Plan> {
  const workspace = new Workspace(corefile, setting, 53);
  onTestFinished(() => workspace.remove());
  return makePlan(workspace.read(), new Directives(), workspace.directory, {
    longest: Infinity,
    onChange: () => {},
  });
}

/** What `truename check` would say, with paths relative to the Corefile. */
export async function checkCorefile(
  corefile: string,
  setting: CorefileSetting = {},
): Promise<{ errors: string[]; warnings: string[] }> {
  const workspace = new Workspace(corefile, setting, 53);
  const relative = (text: string): string => text.replaceAll(`${workspace.directory}/`, '');
  try {
    const { errors, warnings } = await makePlan(workspace.read(), new Directives(), workspace.directory);
    return { errors: errors.map(relative), warnings: warnings.map(relative) };
  } finally {
    workspace.remove();
  }
}
