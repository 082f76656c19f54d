import { createSocket, type Socket } from 'node:dgram';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { systemClock } from '../src/base/clock.ts';
import { openApiSource } from '../src/cluster/api/source.ts';
import { ClusterStore } from '../src/cluster/store/store.ts';
import { Rcode } from '../src/wire/constants.ts';
import { encodeMessage } from '../src/wire/encode.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { CURRENT_COREDNS, DnsServer, TRUENAME } from '../test/lab/dns-server.ts';
import { caughtUp } from '../test/lab/lookups.ts';
import { headlessService, pod } from '../test/lab/objects.ts';
import { CONTROL_PLANE } from '../test/lab/programs.ts';
import { releaseLater } from '../test/lab/resources.ts';
import { inParallel, range } from '../test/lab/waiting.ts';
import { makeQuery } from '../test/support/dns-client.ts';
import { seededRandom, testRuntime } from '../test/support/test-runtime.ts';
import type { Scenario } from './scenario.ts';

const PODS = 5000;
const PEERS = 20;
const RETRY_AFTER = 1000;
/** A resolver's. */
const TIMEOUT = 5000;
const GIVE_UP_AFTER = 600_000;

/** The job's pods, as they wait for their names on one server. */
class Waiters {
  denials = 0;
  falseDenials = 0;
  failures = 0;
  readonly server: DnsServer;
  readonly #socket: Socket;
  #lastId = 0;
  readonly #pending = new Map<number, { name: Buffer; resolve(rcode: number | undefined): void }>();

  private constructor(server: DnsServer, socket: Socket) {
    this.server = server;
    this.#socket = socket;
    socket.on('message', (reply) => {
      const pending = this.#pending.get(reply.readUint16BE(0));
      if (pending && reply.includes(pending.name)) pending.resolve(reply.readUint8(3) & 0xf);
    });
  }

  static async on(server: DnsServer): Promise<Waiters> {
    const socket = createSocket({ type: 'udp4', recvBufferSize: 4 << 20 });
    releaseLater(() => socket.close());
    socket.connect(server.address.port, server.address.host);
    await once(socket, 'connect');
    return new Waiters(server, socket);
  }

  /** As a start-up script does: one name after the other, each until it resolves. Gives the time at the end. */
  async waitFor(names: readonly string[], isListed: (name: string) => boolean): Promise<number> {
    const deadline = performance.now() + GIVE_UP_AFTER;
    for (const name of names) {
      for (;;) {
        const wasListed = isListed(name);
        const rcode = await this.#ask(name);
        if (rcode === Rcode.NOERROR) break;
        if (rcode !== Rcode.NXDOMAIN) this.failures++;
        else if (wasListed) this.falseDenials++;
        else this.denials++;
        if (performance.now() > deadline) return Number.POSITIVE_INFINITY;
        await sleep(RETRY_AFTER);
      }
    }
    return performance.now();
  }

  #ask(name: string): Promise<number | undefined> {
    // A late reply to a try from before the pod was listed must not count for this one.
    const id = ++this.#lastId & 0xffff;
    const query = Buffer.from(encodeMessage(makeQuery(name, 'A', { id, edns: false })));
    let timer: NodeJS.Timeout;
    return new Promise<number | undefined>((resolve) => {
      timer = setTimeout(() => resolve(undefined), TIMEOUT);
      this.#pending.set(id, { name: query.subarray(12), resolve });
      this.#socket.send(query);
    }).finally(() => clearTimeout(timer));
  }
}

/** A watch of our own. What it has delivered, the API server had before. */
async function watchSlices(plane: ControlPlane): Promise<ClusterStore> {
  const runtime = testRuntime(systemClock);
  const kinds = ['endpointslices'] as const;
  const store = new ClusterStore(kinds, runtime);
  const source = await openApiSource({ kubeconfig: { file: plane.kubeconfig() } }, runtime);
  releaseLater(() => source.close());
  source.start({ kinds, labelSelector: '', namespaceSelector: '', podsOnNode: '', podLabels: false }, store);
  await store.whenSynced;
  return store;
}

export default {
  title: '5,000 pods start under the real controller, and each waits for its own name and 20 peers',
  needs: [...CONTROL_PLANE, ...CURRENT_COREDNS],
  async run(report): Promise<void> {
    const plane = await ControlPlane.start({ controllers: true });
    const namespace = await plane.newNamespace('mpi');
    const labels = { job: 'mpi' };
    await plane.api.create(headlessService(namespace, 'job', { selector: labels }));
    // Not in pods, whose way to the API server would lead through this busy process.
    const corefile = `. {
      bind 127.0.0.1
      prometheus {$METRICS}
      kubernetes cluster.local {
        kubeconfig ${plane.kubeconfig()}
        ttl 30
      }
      cache 30
      loadbalance
    }`;
    const coredns = await Waiters.on(await DnsServer.start(corefile, { command: CURRENT_COREDNS }));
    const truename = await Waiters.on(await DnsServer.start(corefile, { command: TRUENAME }));
    await caughtUp(plane, coredns.server, truename.server);
    const { endpoints } = (await watchSlices(plane)).local;
    const isListed = (name: string): boolean =>
      endpoints
        .named(`job.${namespace}`, name.slice(0, name.indexOf('.')))
        .some(({ endpoint }) => endpoint.ready);

    const random = seededRandom(1);
    const start = performance.now();
    const ends = new Map([coredns, truename].map((waiters) => [waiters, [] as Promise<number>[]]));
    await inParallel(range(PODS), 16, async (id) => {
      const spec = { hostname: `worker-${id}`, subdomain: 'job' };
      await plane.api.create(pod(namespace, spec.hostname, [plane.newPodAddress()], { labels, spec }));
      const wanted = [id, ...range(PEERS).map(() => random.below(PODS))];
      const names = wanted.map((peer) => `worker-${peer}.job.${namespace}.svc.cluster.local.`);
      for (const [waiters, times] of ends) times.push(waiters.waitFor(names, isListed));
    });
    report.note('the last pod started after', (performance.now() - start) / 1000, 's');

    const secondsOf = async (waiters: Waiters): Promise<number> =>
      (Math.max(...(await Promise.all(ends.get(waiters) ?? []))) - start) / 1000;
    const theirs = await secondsOf(coredns);
    report.note('CoreDNS: all resolved after', theirs, 's');
    report.atMost('all resolved after', await secondsOf(truename), theirs, 's');
    report.note('CoreDNS: false denials', coredns.falseDenials);
    report.atMost(`false denials, beside ${truename.denials} true ones`, truename.falseDenials, 0);
    for (const outcome of ['found', 'absent', 'unconfirmed', 'doubtful']) {
      const count = await truename.server.metric('truename_cluster_confirmations_total', { outcome });
      report.note(`confirmations: ${outcome}`, count);
    }
    for (const [prefix, { failures, server }] of [
      ['CoreDNS: ', coredns],
      ['', truename],
    ] as const) {
      report.note(`${prefix}SERVFAIL or no reply`, failures);
      report.note(`${prefix}CPU`, server.process.cpuSeconds(), 's');
      report.note(`${prefix}peak RSS`, server.process.peakRssMiB(), 'MiB');
    }
  },
} satisfies Scenario;
