import { Rcode } from '../../src/wire/constants.ts';
import type { Command } from '../../test/lab/child.ts';
import type { Cluster } from '../../test/lab/cluster.ts';
import { kubeadmCorefile, startDnsPod } from '../../test/lab/dns-pod.ts';
import { COREDNS, DnsServer, TRUENAME } from '../../test/lab/dns-server.ts';
import { FaultProxy } from '../../test/lab/fault-proxy.ts';
import { caughtUp, lookUp } from '../../test/lab/lookups.ts';
import { type Endpoint, endpoint, headlessService, slice } from '../../test/lab/objects.ts';
import { CONTROL_PLANE, NAMESPACES, type Need } from '../../test/lab/programs.ts';
import { RelayLab } from '../../test/lab/relay.ts';
import { scoped } from '../../test/lab/resources.ts';
import { type StreamTotals, whileAsking } from './query-stream.ts';

export const INCIDENT_NEEDS: readonly Need[] = [...CONTROL_PLANE, ...NAMESPACES, 'coredns'];

/** Plays one story on CoreDNS, to prove that it bites, and then on truename. */
export async function onBothServers<T>(
  story: (command: Command) => Promise<T>,
): Promise<{ coredns: T; truename: T }> {
  return { coredns: await scoped(() => story(COREDNS)), truename: await scoped(() => story(TRUENAME)) };
}

/** Milliseconds until a name has this outcome, or infinity if it has not within `limit`. */
export async function timeUntil(
  server: DnsServer,
  [name, type]: readonly [name: string, type: string],
  outcome: string,
  limit: number,
): Promise<number> {
  const start = performance.now();
  while (performance.now() - start < limit) {
    if ((await lookUp(server, name, type)) === outcome) return performance.now() - start;
    await new Promise((resolve) => setTimeout(resolve, 2));
  }
  return Number.POSITIVE_INFINITY;
}

/** The Corefile of the MPI incident: `endpoint_pod_names`, `pods insecure`, `cache 30` and the default TTL. */
const MPI_COREFILE = kubeadmCorefile({ option: 'endpoint_pod_names' }).replace('ttl 30', '');

export interface Verdicts extends StreamTotals {
  /** Replies other than an address. */
  readonly denied: number;
  /** Those of them that were SERVFAIL. */
  readonly failed: number;
}

/** A DNS pod behind a fault proxy, and a namespace for the pods of the headless Service `job`. */
export class MpiJob {
  readonly cluster: Cluster;
  readonly proxy: FaultProxy;
  readonly server: DnsServer;
  readonly namespace: string;

  private constructor(cluster: Cluster, proxy: FaultProxy, server: DnsServer, namespace: string) {
    this.cluster = cluster;
    this.proxy = proxy;
    this.server = server;
    this.namespace = namespace;
  }

  /** With a selector the real controller writes the slices; without, `writeSlice` does. */
  static async start(cluster: Cluster, command: Command, selector?: Record<string, string>): Promise<MpiJob> {
    const namespace = await cluster.newNamespace('mpi');
    await cluster.api.create(headlessService(namespace, 'job', { selector, ports: [] }));
    const proxy = await FaultProxy.start(cluster);
    const { server } = await startDnsPod(proxy.dns, { command, corefile: MPI_COREFILE });
    return new MpiJob(cluster, proxy, server, namespace);
  }

  /** The same, on loopback and with a relay between the proxy and the server. */
  static async startBehindRelay(cluster: Cluster): Promise<MpiJob> {
    const namespace = await cluster.newNamespace('mpi');
    await cluster.api.create(headlessService(namespace, 'job', { ports: [] }));
    const proxy = await FaultProxy.start(cluster);
    const lab = await RelayLab.create(cluster);
    const relay = await lab.startRelay({ apiPort: proxy.dns.port });
    const args = lab.flagsFor([relay.url], await lab.nodeToken());
    const corefile =
      '. {\n bind 127.0.0.1\n ready {$READY}\n kubernetes cluster.local {\n endpoint_pod_names\n }\n cache 30\n}';
    const server = await DnsServer.start(corefile, { command: TRUENAME, args });
    await server.untilReady();
    return new MpiJob(cluster, proxy, server, namespace);
  }

  /** The requests that were not watches: after start-up, the confirmations. */
  get reads(): number {
    return this.proxy.requests.filter(({ isWatch }) => !isWatch).length;
  }

  nameOf(pod: string, serviceName = 'job'): string {
    return `${pod}.${serviceName}.${this.namespace}.svc.cluster.local.`;
  }

  newEndpoint(pod: string): Endpoint {
    return endpoint(this.cluster.newPodAddress(), { pod });
  }

  readonly #slices = new Set<string>();

  async writeSlice(name: string, endpoints: readonly Endpoint[]): Promise<void> {
    const object = slice(this.namespace, 'job', [...endpoints], { name, ports: [] });
    await (this.#slices.has(name) ? this.cluster.api.replace(object) : this.cluster.api.create(object));
    this.#slices.add(name);
  }

  caughtUp(): Promise<void> {
    return caughtUp(this.cluster, this.server);
  }

  /** Asks for pods that are alive, in turn, for as long as `work` takes. `pods` may grow meanwhile. */
  async askForLivePods(
    pods: readonly string[],
    rate: number,
    work: () => Promise<unknown>,
  ): Promise<Verdicts> {
    let denied = 0;
    let failed = 0;
    const totals = await whileAsking(
      this.server,
      {
        rate,
        name: (serial) => this.nameOf(pods[serial % pods.length] as string),
        onReply({ rcode, answer }): void {
          if (rcode !== Rcode.NOERROR || answer.length === 0) denied++;
          if (rcode === Rcode.SERVFAIL) failed++;
        },
      },
      work,
    );
    return { ...totals, denied, failed };
  }
}
