import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { urlOf } from '../test/lab/api-access.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { DnsServer, TRUENAME } from '../test/lab/dns-server.ts';
import { httpRequest } from '../test/lab/http.ts';
import { lookUp } from '../test/lab/lookups.ts';
import { type EndpointSlice, service } from '../test/lab/objects.ts';
import { CONTROL_PLANE } from '../test/lab/programs.ts';
import { RelayLab, type RelayProcess } from '../test/lab/relay.ts';
import { scratchDirectory } from '../test/lab/resources.ts';
import { type SeededService, seedCluster, slicesOfSeeded } from '../test/lab/seed.ts';
import { inParallel, range, waitFor } from '../test/lab/waiting.ts';
import { freePort } from '../test/support/free-port.ts';
import type { Report, Scenario } from './scenario.ts';
import { timeUntil } from './support/incident.ts';
import { SimulatedNodes } from './support/simulated-nodes.ts';

const NODES = Number(process.env.TRUENAME_NODES ?? 5000);
const CHANGES_PER_SECOND = 100;
const SECONDS = 20;
const COREFILE = '. {\n bind 127.0.0.1\n ready {$READY}\n kubernetes cluster.local\n}';
const PATIENCE = { timeout: 600_000, interval: 100 };

const WATCHED_KINDS = ['services', 'endpointslices', 'namespaces'];
const WATCHED = new RegExp(`resource="(${WATCHED_KINDS.join('|')})"`);

/** From the API server's own metrics. A proxy in this process would starve behind the simulated nodes. */
async function apiCount({ admin }: ControlPlane, metric: string, verb: string): Promise<number> {
  const headers = { authorization: `Bearer ${admin.token}` };
  const { body } = await httpRequest(`${urlOf(admin)}/metrics`, { headers, ca: admin.ca });
  const lines = body
    .split('\n')
    .filter((line) => line.startsWith(`${metric}{`) && line.includes(`verb="${verb}"`) && WATCHED.test(line));
  if (lines.length === 0) throw new Error(`the API server has no ${metric} for ${verb}`);
  return lines.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

/** Marks one endpoint after another unready. Gives the time at which each new version was acknowledged. */
async function churn(plane: ControlPlane, services: readonly SeededService[]): Promise<Map<string, number>> {
  const acknowledged = new Map<string, number>();
  const start = performance.now();
  await inParallel(services.slice(0, CHANGES_PER_SECOND * SECONDS), 50, async (seeded, index) => {
    await sleep(Math.max(0, start + (index * 1000) / CHANGES_PER_SECOND - performance.now()));
    const slice = slicesOfSeeded(seeded)[0] as EndpointSlice;
    const endpoints = slice.endpoints.map((each, at) =>
      at === 0 ? { ...each, conditions: { ready: false } } : each,
    );
    const { metadata } = await plane.api.replace({ ...slice, endpoints });
    acknowledged.set(metadata?.resourceVersion ?? '', performance.now());
  });
  return acknowledged;
}

async function measureChurn(
  plane: ControlPlane,
  services: readonly SeededService[],
  relay: RelayProcess,
  nodes: SimulatedNodes,
  report: Report,
): Promise<void> {
  const [start, cpuBefore, bytesBefore] = [performance.now(), relay.process.cpuSeconds(), nodes.bytes];
  const acknowledged = await churn(plane, services);
  const seconds = (performance.now() - start) / 1000;
  report.atLeast('endpoint changes a second', acknowledged.size / seconds, 0.98 * CHANGES_PER_SECOND);
  report.note("the relay's CPU", (100 * (relay.process.cpuSeconds() - cpuBefore)) / seconds, '% of a core');
  report.note('sent to each node, before TLS', (nodes.bytes - bytesBefore) / NODES / seconds, 'bytes/s');
  await sleep(5000);

  const delays = new Float32Array(NODES * acknowledged.size).fill(Number.POSITIVE_INFINITY);
  let count = 0;
  for (const { versions, arrivals } of nodes.frames.values()) {
    for (const version of versions) {
      const acknowledgedAt = acknowledged.get(version) ?? Number.NaN;
      for (const arrival of arrivals) delays[count++] = arrival - acknowledgedAt;
    }
  }
  delays.sort();
  report.equal('changes delivered, over all nodes', count, delays.length);
  report.note('from acknowledgement to node, median', delays[delays.length >> 1] as number, 'ms');
  report.atMost(
    'from acknowledgement to node, p99',
    delays[Math.floor(delays.length * 0.99)] as number,
    1000,
    'ms',
  );
}

async function timeEdit(relay: RelayProcess, nodes: SimulatedNodes): Promise<number> {
  const start = performance.now();
  const arrivals = (): number[] =>
    [...nodes.frames.values()].flatMap(({ offer, arrivals: all }) =>
      offer ? all.filter((at) => at > start) : [],
    );
  relay.process.signal('SIGUSR1');
  await waitFor('the edit at every node', () => arrivals().length >= NODES, PATIENCE);
  return Math.max(...arrivals()) - start;
}

export default {
  title: `${NODES} nodes on one relay, with 150,000 endpoints and 100 changes a second, and the relay's restart`,
  needs: CONTROL_PLANE,
  onlyWhenNamed: true,
  async run(report): Promise<void> {
    const plane = await ControlPlane.start();
    const services = await seedCluster(plane, { services: 10_000, endpoints: 150_000 });
    const lab = await RelayLab.create(plane);
    const tokens = await inParallel(range(NODES + 1), 8, () => lab.nodeToken());
    // A watch is absent for a moment while it is renewed, and the API server has some of its own.
    const openWatches = async (): Promise<number> => {
      const count = (): Promise<number> => apiCount(plane, 'apiserver_longrunning_requests', 'WATCH');
      return Math.max(...(await inParallel(range(5), 1, () => sleep(100).then(count))));
    };
    const corefile = join(scratchDirectory(), 'Corefile');
    const dnsPort = await freePort();
    const setTtl = (ttl: number): void =>
      writeFileSync(
        corefile,
        `.:${dnsPort} {\n bind 127.0.0.1\n kubernetes cluster.local {\n ttl ${ttl}\n }\n}`,
      );
    setTtl(5);
    const args = ['-conf', corefile, '--state-dir', scratchDirectory()];
    const relay = await lab.startRelay({ args });
    const real = await DnsServer.start(COREFILE, {
      command: TRUENAME,
      args: lab.flagsFor([relay.url], await lab.nodeToken()),
    });
    await real.untilReady();
    const watchesForOne = await openWatches();
    report.note("the relay's RSS with one node", relay.process.rssMiB(), 'MiB');

    const nodes = new SimulatedNodes(relay.url, lab.authority.cert);
    let start = performance.now();
    for (const [index, token] of tokens.entries()) {
      nodes.add(token, index === 0);
      if (index % 100 === 0) await sleep(100);
    }
    await waitFor('all nodes', () => nodes.following === NODES, PATIENCE);
    report.note('cold start of all nodes', (performance.now() - start) / 1000, 's');
    report.note('sent to each node for it', nodes.bytes / NODES / 1024, 'KiB');
    report.equal(
      'watches on the API server, its own included, against those for one node',
      await openWatches(),
      watchesForOne,
    );
    await measureChurn(plane, services, relay, nodes, report);
    setTtl(7);
    report.atMost(
      "from the relay's reload until the last node has the edit",
      await timeEdit(relay, nodes),
      2000,
      'ms',
    );
    report.note("the relay's RSS", relay.process.rssMiB(), 'MiB');
    report.note("the relay's peak RSS", relay.process.peakRssMiB(), 'MiB');
    report.note("a real node's peak RSS", real.process.peakRssMiB(), 'MiB');

    await relay.process.stop();
    await waitFor('the nodes to notice', () => nodes.following === 0);
    const added = await plane.api.create(service('default', 'added'));
    const known = services[0] as SeededService;
    const answer = await lookUp(real, `${known.name}.${known.namespace}.svc.cluster.local`);
    report.equal('a known name, with the relay down', answer, known.clusterIP ?? '');
    const listsSoFar = (): Promise<number> => apiCount(plane, 'apiserver_request_total', 'LIST');
    const listsBefore = await listsSoFar();
    start = performance.now();
    const successor = await lab.startRelay({ port: relay.port, args });
    report.note('restart: until the relay is ready', (performance.now() - start) / 1000, 's');
    await waitFor('all nodes', () => nodes.following === NODES, PATIENCE);
    const seconds = (performance.now() - start) / 1000;
    const reviews = await successor.metric('truename_relay_token_reviews_total');
    report.atMost('restart: until all nodes follow again', seconds, 15, 's');
    report.equal(
      'restart: lists, one for each kind',
      (await listsSoFar()) - listsBefore,
      WATCHED_KINDS.length,
    );
    report.atMost('restart: TokenReviews a second', reviews / seconds, 300);
    const question = ['added.default.svc.cluster.local', 'A'] as const;
    report.atMost(
      'restart: then until the real node has what it missed',
      await timeUntil(real, question, added.spec?.clusterIP ?? '', 60_000),
      8000,
      'ms',
    );
  },
} satisfies Scenario;
