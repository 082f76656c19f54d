import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Node } from 'kubernetes-types/core/v1.d.ts';
import { codeOf } from '../src/base/errors.ts';
import { CHART_SITE, Release } from '../test/lab/chart.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { startUpstreamIn } from '../test/lab/dns-pod.ts';
import { RunningPod, type Workload } from '../test/lab/kubelet.ts';
import { type Host, RESOLVER, Site, type SiteNode } from '../test/lab/node-site.ts';
import { node as nodeObject, service } from '../test/lab/objects.ts';
import { type Attempt, SteadyLoad, tally } from '../test/lab/steady-load.ts';
import { range, waitFor } from '../test/lab/waiting.ts';
import { type Answer, ask, rcodeOf } from '../test/support/dns-client.ts';
import { answering } from '../test/support/mock-upstream.ts';
import type { Report, Scenario } from './scenario.ts';

const LOCAL = '169.254.20.10';
const TAINT = 'example.com/dns-not-ready';
const NODES = 3;
const ROUND_INTERVAL = 8;
/** Queries before and after each event. */
const MARGIN = 3000;
/** Long, so that a busy machine's late answer does not count as lost. */
const TIMEOUT = 15_000;

/** The central servers' TTL tells their answers from the node's. */
const CENTRAL_TTL = 30;
const CENTRAL_COREFILE = `.:53 {
  health
  ready
  kubernetes cluster.local {
    ttl ${CENTRAL_TTL}
  }
  forward . /etc/resolv.conf
}`;
const NODE_COREFILE = `.:53 {
  bind __PILLAR__LOCAL__DNS__
  kubernetes cluster.local
  forward . /etc/resolv.conf
}`;

const isLost = ({ outcome }: Attempt): boolean => outcome.startsWith('lost');

/** Each of the node's addresses over UDP and TCP, from a new port each time, and slow outside names. */
function loadFrom(client: Host, addresses: readonly string[]): SteadyLoad {
  let serial = 0;
  const asking = (
    host: string,
    name: string,
    tcp: boolean,
    judge: (ttl: number) => string,
  ): Promise<string> =>
    client.namespace
      .inside(() => ask({ host, port: 53 }, name, 'A', { tcp, timeout: TIMEOUT }))
      .then(
        (reply: Answer) => (reply.answer[0] ? judge(reply.answer[0].ttl) : `wrong ${rcodeOf(reply)}`),
        (error) => `lost ${tcp ? 'tcp' : 'udp'} ${codeOf(error) ?? ''}`,
      );
  const answerer = (ttl: number): string => (ttl === CENTRAL_TTL ? 'central' : 'node');
  const clusterNames = addresses.flatMap((host) =>
    [false, true].map((tcp) => () => asking(host, 'web.default.svc.cluster.local', tcp, answerer)),
  );
  const outside = (): Promise<string> => asking(LOCAL, `n${serial++}.example.net`, false, () => 'outside');
  return new SteadyLoad([...clusterNames, outside], ROUND_INTERVAL);
}

async function measureDeath(
  report: Report,
  title: string,
  load: SteadyLoad,
  pod: RunningPod,
  end: () => void,
): Promise<void> {
  await load.proceed(MARGIN);
  const faultAt = performance.now();
  end();
  await pod.container.monitor.exited;
  const goneAt = performance.now();
  await load.proceed(MARGIN);
  const restartAt = performance.now();
  await pod.startContainer();
  await pod.untilReady();
  const backAt = performance.now();
  await load.proceed(MARGIN);
  const attempts = await load.stop();

  const sent = (from: number, to: number): Attempt[] =>
    attempts.filter(({ sentAt }) => sentAt >= from && sentAt < to);
  const count = (some: readonly Attempt[], ...outcomes: string[]): number =>
    some.filter(({ outcome }) => outcomes.some((start) => outcome.startsWith(start))).length;
  const away = sent(goneAt, restartAt);
  const back = sent(backAt, Number.POSITIVE_INFINITY);
  report.note(`${title}: queries`, attempts.length);
  report.note(`${title}: lost, of those sent before the process was gone`, count(sent(0, goneAt), 'lost'));
  const lastLostAt = Math.max(faultAt, ...attempts.filter(isLost).map(({ sentAt }) => sentAt));
  report.atMost(`${title}: last lost query, after the fault`, lastLostAt - faultAt, 3100, 'ms');
  report.note(`${title}: fault to exit`, goneAt - faultAt, 'ms');
  report.atLeast(`${title}: answered centrally while it was gone`, count(away, 'central'), MARGIN / 2);
  report.atMost(`${title}: lost while it was gone`, count(away, 'lost'), 0);
  report.note(`${title}: restart to ready`, backAt - restartAt, 'ms');
  report.atMost(`${title}: UDP queries lost to the restart`, count(sent(restartAt, backAt), 'lost udp'), 0);
  report.atMost(
    `${title}: TCP connections cut by the restart`,
    count(sent(restartAt, backAt), 'lost tcp'),
    0,
  );
  report.atMost(`${title}: lost or central afterwards`, count(back, 'lost', 'central'), 0);
  report.atMost(`${title}: wrong answers`, count(attempts, 'wrong'), 0);
  for (const [outcome, times] of Object.entries(tally(back)))
    report.note(`${title}: afterwards, ${outcome}`, times);
  for (const [pause] of pod.output.matchAll(/answered no query for \d+ ms/g))
    report.note(`${title}: afterwards`, pause);
}

async function measureUpgrade(
  report: Report,
  load: SteadyLoad,
  old: RunningPod,
  launch: () => Promise<RunningPod>,
): Promise<void> {
  let current = old;
  for (const _ of range(5)) {
    await load.proceed(MARGIN / 3);
    const next = await launch();
    await next.untilReady();
    const { status, stdout } = await current.container.stop('SIGTERM');
    if (status !== 0) throw new Error(`the old process exited with ${status}:\n${stdout}`);
    current = next;
  }
  await load.proceed(MARGIN / 3);
  const attempts = await load.stop();
  for (const [outcome, count] of Object.entries(tally(attempts)))
    report.note(`5 upgrades: ${outcome}`, count);
  report.atMost('5 upgrades: lost', attempts.filter(isLost).length, 0);
  const elsewhere = attempts.filter(({ outcome }) => outcome === 'central' || outcome.startsWith('wrong'));
  report.atMost('5 upgrades: wrong, or not answered on the node', elsewhere.length, 0);
}

async function stallable(cluster: ControlPlane, release: Release): Promise<Workload> {
  const script = readFileSync(join(import.meta.dirname, '../test/lab/stall.mjs'), 'utf8');
  const metadata = { namespace: release.namespace, name: 'truename-node-template' };
  await cluster.api.patch(
    { apiVersion: 'v1', kind: 'ConfigMap', metadata },
    { data: { 'stall.mjs': script } },
  );
  const workload = await release.workload('node');
  workload.spec.template.spec?.containers[0]?.env?.push({
    name: 'NODE_OPTIONS',
    value: '--import=/etc/coredns/stall.mjs',
  });
  return workload;
}

async function run(report: Report): Promise<void> {
  const cluster = await ControlPlane.start({ controllers: true });
  await cluster.api.create(service('default', 'web'));
  const clusterIp = '10.96.0.10';
  const release = await Release.install(cluster, {
    shape: 'daemonset',
    corefile: CENTRAL_COREFILE,
    service: { clusterIP: clusterIp },
    node: { startupTaint: TAINT, localIPs: [LOCAL, clusterIp], corefile: NODE_COREFILE },
  });
  const site = await Site.create();
  await startUpstreamIn(site.router.namespace, RESOLVER, (query) => ({ ...answering()(query), delay: 50 }));
  const nodes = await Promise.all(range(NODES).map(() => site.addNode()));
  for (const node of nodes) await node.register(cluster, [TAINT]);
  await Promise.all(nodes.map((node) => node.startKubeProxy(cluster)));
  const [worker, ...others] = nodes as [SiteNode, ...SiteNode[]];

  const workload = await stallable(cluster, release);
  const pods = await Promise.all(nodes.map((node) => RunningPod.launch(cluster, node, workload)));
  const relay = await release.workload('relay');
  await Promise.all(others.map((node) => RunningPod.start(cluster, node, relay)));
  const relaysAt = performance.now();
  const isTainted = async ({ name }: SiteNode): Promise<boolean> =>
    (await cluster.api.get<Node>(nodeObject(name))).spec?.taints?.some(({ key }) => key === TAINT) ?? false;
  await waitFor('the taints to go', async () => !(await Promise.all(nodes.map(isTainted))).includes(true));
  report.atMost(
    `cold start: relays ready to ${NODES} nodes untainted`,
    performance.now() - relaysAt,
    15_000,
    'ms',
  );

  const pod = pods[0] as RunningPod;
  await pod.untilReady();
  await waitFor('the fallback', () =>
    ['go to the pods', 'go to ['].every((line) => pod.output.includes(line)),
  );
  report.note("the node's server: resident memory", Number(pod.container.status('VmRSS')) / 1024, 'MiB');
  const client = await worker.addPod();
  const load = (): SteadyLoad => loadFrom(client, [LOCAL, clusterIp, ...worker.addresses]);
  const signal = (name: NodeJS.Signals) => (): void => void process.kill(pod.container.pid, name);

  await measureDeath(report, 'SIGKILL', load(), pod, signal('SIGKILL'));
  await measureDeath(report, 'stall', load(), pod, signal('SIGURG'));
  await worker.namespace.run(['conntrack', '--flush']);
  await measureUpgrade(report, load(), pod, () => RunningPod.launch(cluster, worker, workload));
  report.atMost(
    "5 upgrades: conntrack entries of the pod's",
    (await worker.trackedQueries(client.addresses)).length,
    0,
  );
}

export default {
  title: "a node's server under load through a cold start, SIGKILL, a stall and overlapping upgrades",
  needs: CHART_SITE,
  run,
} satisfies Scenario;
