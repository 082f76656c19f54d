import { trace } from '../../admin/trace.ts';
import { type Address, parseAddress } from '../../base/address.ts';
import type { Runtime } from '../../base/runtime.ts';
import { makeReply } from '../../chain/reply.ts';
import type { Corefile, ServerBlock } from '../../corefile/corefile.ts';
import type { CustomPlugin } from '../../server/directives.ts';
import { Server } from '../../server/server.ts';
import { RecordType } from '../../wire/constants.ts';
import { isWithin, type LowerName } from '../../wire/name.ts';
import type { CorefileSummary } from './configuration.ts';

/** They decide what reaches `kubernetes` and under which name, and they contact nothing. */
const KEPT: readonly string[] = ['root', 'metadata', 'bind', 'view', 'rewrite', 'local', 'template', 'hosts'];
const STAND_IN = 'cluster';
const LOOPBACK = parseAddress('127.0.0.1') as Address;

/** The Corefile with a stand-in wherever the cluster's names are answered or forwarded. */
function reduced(corefile: Corefile, domain: LowerName): Corefile {
  const reduce = (block: ServerBlock): ServerBlock => {
    const isException = block.keys.every(({ zone }) => zone !== domain && isWithin(zone, domain));
    const isCluster = !isException || block.directives.some(({ name }) => name === 'kubernetes');
    const standIn = {
      file: block.file,
      line: block.line,
      name: STAND_IN,
      plugin: STAND_IN,
      args: [],
      options: [],
    };
    const kept = block.directives.filter(({ name }) => KEPT.includes(name));
    return { ...block, directives: isCluster ? [...kept, standIn] : kept };
  };
  return { ...corefile, blocks: corefile.blocks.map(reduce) };
}

/**
 * Sends a name down the front of the Corefile's chain, in a server that has no socket. Gives the name that the
 * cluster is then asked for, or undefined if something else answers, such as `hosts` or a stub domain.
 */
export async function nameInCluster(
  name: LowerName,
  { corefile, directory }: CorefileSummary,
  domain: LowerName,
  runtime: Runtime,
): Promise<LowerName | undefined> {
  let asked: LowerName | undefined;
  const standIn: CustomPlugin = {
    name: STAND_IN,
    before: 'kubernetes',
    configure: () => (host) =>
      host.use(() => (query) => {
        asked ??= query.name;
        return makeReply(STAND_IN, {});
      }),
  };
  const server = await Server.start({
    readCorefile: () => reduced(corefile, domain),
    runtime,
    workingDirectory: directory,
    plugins: [standIn],
    listen: false,
    batched: false,
  });
  try {
    const entrances = [...server.configuration.routers].map(([listener, router]) => ({
      listener,
      router,
      from: LOOPBACK,
    }));
    const entrance = entrances.find(({ listener }) =>
      listener.routes.some(({ key }) => isWithin(name, key.zone)),
    );
    const way = entrance && (await trace(entrance, name, RecordType.A, runtime.clock));
    return way?.repliedBy === STAND_IN ? asked : undefined;
  } finally {
    await server.close();
  }
}
