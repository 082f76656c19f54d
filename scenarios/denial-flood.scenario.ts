import { setTimeout as sleep } from 'node:timers/promises';
import { BUDGET } from '../src/cluster/shared-reads.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { TRUENAME } from '../test/lab/dns-server.ts';
import { headlessService, service, slice } from '../test/lab/objects.ts';
import { CONTROL_PLANE, NAMESPACES } from '../test/lab/programs.ts';
import { scoped } from '../test/lab/resources.ts';
import { range, waitFor } from '../test/lab/waiting.ts';
import type { Report, Scenario } from './scenario.ts';
import { growBehindLateWatches } from './support/growing-job.ts';
import { MpiJob } from './support/incident.ts';
import { flood } from './support/outside-names.ts';
import { whileAsking } from './support/query-stream.ts';

const FLOOD_RATE = 10_000;

/** Covers the flooder's start, two seconds of flood alone, and the job's growth. */
const FLOOD_SECONDS = 18;

async function growDuringFlood(job: MpiJob, serviceCount: number, report: Report, how = ''): Promise<void> {
  const { server, namespace } = job;
  const services = range(serviceCount).map((index) => `flooded-${index}`);
  for (const name of services) {
    const endpoints = range(5).map((index) => job.newEndpoint(`pod-${index}`));
    await job.cluster.api.createAll(headlessService(namespace, name), slice(namespace, name, endpoints));
  }
  await job.caughtUp();

  const before = { reads: job.reads, cpu: server.process.cpuSeconds(), time: performance.now() };
  const parents = services.map((name) => `${name}.${namespace}.svc.cluster.local.`);
  let isFlooding = true;
  const flooding = flood(server, {
    seconds: FLOOD_SECONDS,
    freshRate: FLOOD_RATE,
    retryRate: 0,
    parents,
  }).finally(() => {
    isFlooding = false;
  });
  await waitFor('the flood to begin', () => job.reads > before.reads);
  await sleep(2000);
  const live = await growBehindLateWatches(job);
  const floodOutlastedJob = isFlooding;
  const rate = await flooding;
  const seconds = (performance.now() - before.time) / 1000;

  const label = (text: string): string => `flood under ${serviceCount}${how}: ${text}`;
  report.atLeast(label('missing names a second'), rate, FLOOD_RATE * 0.99);
  report.equal(label('it outlasted the job'), floodOutlastedJob, true);
  const budget = BUDGET.perSecond + BUDGET.burst / FLOOD_SECONDS;
  report.atMost(label('reads a second'), (job.reads - before.reads) / FLOOD_SECONDS, budget);
  report.atMost(label(`false denials in ${live.answered} lookups of the job`), live.denied, 0);
  report.atLeast(label("the job's lookups answered"), (100 * live.answered) / live.sent, 99.9, '%');
  report.note(label('share of one core'), (100 * (server.process.cpuSeconds() - before.cpu)) / seconds, '%');
  report.note(label('peak RSS'), server.process.peakRssMiB(), 'MiB');
}

async function searchPathMisses(job: MpiJob, report: Report): Promise<void> {
  await job.cluster.api.create(service(job.namespace, 'web'));
  await job.writeSlice('job-0', [job.newEndpoint('worker-0')]);
  await job.caughtUp();
  const suffixes = [`${job.namespace}.svc.cluster.local`, 'svc.cluster.local', 'cluster.local'];
  const asked = ['', '.example.net', '.net', '.web', '.worker-0.job'];
  const names = asked.flatMap((name) => suffixes.map((suffix) => `${name}.${suffix}`));

  const readsBefore = job.reads;
  const name = (serial: number): string => `host-${serial}${names[serial % names.length]}`;
  const { answered } = await whileAsking(job.server, { rate: 1000, name }, () => sleep(2000));
  report.atLeast('search-path misses answered', answered, 1000);
  report.atMost('reads that they caused', job.reads - readsBefore, 0);
}

export default {
  title:
    '10,000 missing names a second under 1 or 50 headless Services, while a job grows behind late watches',
  needs: [...CONTROL_PLANE, ...NAMESPACES],
  async run(report): Promise<void> {
    const cluster = await ControlPlane.start();
    await scoped(async () => searchPathMisses(await MpiJob.start(cluster, TRUENAME), report));
    for (const count of [1, 50])
      await scoped(async () => growDuringFlood(await MpiJob.start(cluster, TRUENAME), count, report));
    await scoped(async () =>
      growDuringFlood(await MpiJob.startBehindRelay(cluster), 50, report, ', relayed'),
    );
  },
} satisfies Scenario;
