import { ManualClock } from './manual-clock.ts';
import { answering, type MockUpstream, type Script, startUpstream } from './mock-upstream.ts';
import { startServer, type TestServer, type TestServerOptions } from './test-server.ts';

export interface ForwardingServer {
  readonly server: TestServer;
  readonly upstream: MockUpstream;
  /** The server's, and the one on which the upstream's delays run. */
  readonly clock: ManualClock;
  /** How often the upstream was asked about the name. */
  asked(name: string): number;
  metric(name: string, labels?: Readonly<Record<string, string>>): number;
}

/** A block of `directives` and a `forward`. A semicolon stands for the end of a line. */
export function forwardingBlock(directives: string, upstream: MockUpstream): string {
  const lines = directives.replaceAll(';', '\n').replace(/\{ /g, '{\n').replace(/ \}/g, '\n}');
  return `. {\n${lines}\nforward . ${upstream.address}\n}`;
}

/** A server with `directives` in front of a scripted upstream, on a clock that the test moves. */
export async function startInFrontOf(
  directives: string,
  script: Script = answering(),
  options: TestServerOptions = {},
): Promise<ForwardingServer> {
  const clock = new ManualClock();
  const upstream = await startUpstream(script, { clock });
  const server = await startServer(forwardingBlock(directives, upstream), { ...options, clock });
  return {
    server,
    upstream,
    clock,
    asked: (name) => upstream.queriesFor(name).length,
    metric: (name, labels) => server.runtime.metric(name, labels),
  };
}
