import { RecordType } from '../src/wire/constants.ts';
import { createPodNetwork, NODE_ADDRESS } from '../test/lab/dns-pod.ts';
import { CURRENT_COREDNS, DnsServer, SERVER_COMMAND } from '../test/lab/dns-server.ts';
import { programPath } from '../test/lab/programs.ts';
import { scoped } from '../test/lab/resources.ts';
import { type Authority, createAuthority } from '../test/support/certificates.ts';
import type { Contender, ContenderName } from './contenders.ts';
import { Load, type Shape } from './load.ts';
import { onServerCore } from './machine.ts';
import type { Question } from './questions.ts';
import { inRounds } from './session.ts';
import type { Settings } from './settings.ts';

export const FORWARDING_ROWS = ['forward-tcp', 'forward-tls'] as const;
type RowName = (typeof FORWARDING_ROWS)[number];

/** In milliseconds. */
const DELAYS = [2, 10, 50];
/** `erratic` gives every name this address. */
const QUESTIONS: Question[] = [['########.site.example', RecordType.A, '192.0.2.53']];

/** A CoreDNS that takes `delay` over each query, and a connection's queries one by one. */
async function startUpstream(
  namespace: Contender['namespace'],
  delay: number,
  authority: Authority,
): Promise<Contender> {
  const { certFile, keyFile } = authority.issue([NODE_ADDRESS]);
  const erratic = `erratic {\ndelay 1 ${delay}ms\n}`;
  const corefile = `.:53 {\n${erratic}\n}\ntls://.:853 {\ntls ${certFile} ${keyFile}\n${erratic}\n}`;
  const server = await DnsServer.start(corefile, { command: CURRENT_COREDNS, namespace });
  return { name: 'upstream', process: server.process, namespace, server };
}

async function startForwarder(
  name: ContenderName,
  namespace: Contender['namespace'],
  forward: string,
): Promise<Contender> {
  const [program = '', ...args] = name === 'truename' ? SERVER_COMMAND : CURRENT_COREDNS;
  const command = onServerCore([programPath(program), ...args]);
  const server = await DnsServer.start(`.:53 {\nerrors\nprometheus :9153\ncache 30\n${forward}\n}`, {
    command,
    namespace,
  });
  return { name, process: server.process, namespace, server };
}

/** Clients ask over UDP for names that never repeat. The upstream is also asked directly, for its own latency. */
export async function measureForwarding(settings: Settings, row: RowName, rate: number): Promise<void> {
  const { programs, results, rounds, seconds } = settings;
  const shape: Shape = { protocol: 'udp', sockets: 4, burst: 1, window: 0, rate };
  const overTls = row === 'forward-tls';
  for (const delay of DELAYS) {
    await scoped(async () => {
      const authority = createAuthority();
      const forward = overTls
        ? `forward . tls://${NODE_ADDRESS} {\ntls ${authority.certFile}\n}`
        : `forward . ${NODE_ADDRESS} {\nforce_tcp\n}`;
      const contenders: Contender[] = [];
      for (const name of ['truename', 'CoreDNS'] as const) {
        const { namespace, node } = await createPodNetwork();
        const upstream = await startUpstream(node, delay, authority);
        contenders.push(await startForwarder(name, namespace, forward));
        if (name === 'CoreDNS') contenders.push(upstream);
      }
      const loads = contenders.map((contender) => new Load(programs.generator, contender, QUESTIONS));
      results.forwarding(
        `Forwarding ${rate} queries a second over ${overTls ? 'TLS' : 'TCP'} to a CoreDNS that takes ${delay} ms`,
        await inRounds(loads, shape, rounds, (load) => load.run(shape, seconds)),
        new Map(contenders.map(({ name, process }) => [name, process.peakRssMiB()])),
      );
    });
  }
}
