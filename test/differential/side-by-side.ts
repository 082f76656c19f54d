import { messageOf } from '../../src/base/errors.ts';
import type { StubResult } from '../../src/tools/common/stub-resolver.ts';
import { Flag } from '../../src/wire/constants.ts';
import { corefileText } from '../generators/corefiles.ts';
import { prepareCluster } from '../generators/objects.ts';
import type { GeneratedQuery } from '../generators/queries.ts';
import { filesOf, type Setup } from '../generators/setups.ts';
import { upstreamScript } from '../generators/upstreams.ts';
import type { Command } from '../lab/child.ts';
import { ControlPlane } from '../lab/control-plane.ts';
import { DnsServer, TRUENAME } from '../lab/dns-server.ts';
import { releaseLater, scoped } from '../lab/resources.ts';
import { inParallel } from '../lab/waiting.ts';
import { MockUpstream } from '../support/mock-upstream.ts';
import { searchAlone } from './search.ts';
import { type Difference, differencesOf } from './weighing.ts';

/** Gives every difference, explained or not. @throws if either server does not start. */
export type SideBySide = (setup: Setup, queries: readonly GeneratedQuery[]) => Promise<Difference[]>;

const COMPLETED = "`autopath` gave what the client's own search finds";

const QUERIES_AT_ONCE = 16;
const TIMEOUT = 5000;
/** On a loaded machine a server may give an upstream up. A failure after such a wait must come again to count. */
const STALL = 1000;
const ROUNDS = 3;

/** Like any client it asks again, since a server that is short of CPU drops what has waited too long. */
async function hear(server: DnsServer, query: GeneratedQuery, tries = 3): Promise<StubResult> {
  const { name, type, options } = query;
  try {
    const reply = await server.ask(name, type, { ...options, timeout: TIMEOUT });
    return reply.flags & Flag.TC ? await server.ask(name, type, { ...options, tcp: true }) : reply;
  } catch (error) {
    return tries > 1 ? hear(server, query, tries - 1) : { silence: messageOf(error) };
  }
}

function withoutAutopath(setup: Setup): Setup {
  const blocks = setup.blocks.map(({ keys, directives }) => ({
    keys,
    directives: directives.filter(({ head }) => !head.startsWith('autopath')),
  }));
  return { ...setup, blocks };
}

const uses = ({ blocks }: Setup, name: string): boolean =>
  blocks.some(({ directives }) => directives.some(({ head }) => head.startsWith(name)));

/** Starts a control plane, against which the result runs truename and `coredns` on one setup at a time. */
export async function openSideBySide(coredns: Command): Promise<SideBySide> {
  const cluster = await ControlPlane.start();
  const holdOnly = await prepareCluster(cluster.api);
  const KUBECONFIG = cluster.kubeconfig();

  async function start(command: Command, setup: Setup): Promise<DnsServer> {
    const env: Record<string, string> = { KUBECONFIG };
    for (const number of [1, 2]) {
      const upstream = await MockUpstream.start(upstreamScript(setup.upstream, number), { record: false });
      releaseLater(() => upstream.close());
      env[`UPSTREAM_${number}`] = upstream.address;
    }
    const corefile = corefileText(setup.blocks, ['bind 127.0.0.1', 'ready {$READY}']);
    const server = await DnsServer.start(corefile, { command, env, files: filesOf(setup) });
    await server.untilReady();
    return server;
  }

  const compareOnce = (
    setup: Setup,
    queries: readonly GeneratedQuery[],
    onStall: () => void,
  ): Promise<Difference[]> =>
    scoped(async () => {
      await holdOnly(setup.objects);
      const servers = await Promise.all([start(coredns, withoutAutopath(setup)), start(TRUENAME, setup)]);
      const askCoreDns = (query: GeneratedQuery): Promise<StubResult> => hear(servers[0], query);
      const began = performance.now();
      const age = (): number => (uses(setup, 'cache') ? Math.ceil((performance.now() - began) / 1000) : 0);
      const differences = await inParallel(queries, QUERIES_AT_ONCE, async (query) => {
        const askedAt = performance.now();
        const replies = await Promise.all([askCoreDns(query), hear(servers[1], query)]);
        if (performance.now() - askedAt > STALL) onStall();
        const found = differencesOf(query, ...replies, age());
        if (!uses(setup, 'autopath') || found.every(({ reason }) => reason)) return found;
        const searched = await searchAlone(query, replies, askCoreDns);
        if (!searched) return found;
        const rest = differencesOf(...searched, age()).map((difference) => ({ ...difference, query }));
        return [...found.map((difference) => ({ ...difference, reason: COMPLETED })), ...rest];
      });
      return differences.flat();
    });

  return async (setup, queries) => {
    for (let round = 1; ; round++) {
      let hasStalled = false;
      const differences = await compareOnce(setup, queries, () => {
        hasStalled = true;
      });
      if (!hasStalled || round === ROUNDS || differences.every(({ reason }) => reason)) return differences;
    }
  };
}
