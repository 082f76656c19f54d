import { setTimeout as sleep } from 'node:timers/promises';
import { BUDGET } from '../src/cluster/shared-reads.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { TRUENAME } from '../test/lab/dns-server.ts';
import { headlessService, service, slice } from '../test/lab/objects.ts';
import { CONTROL_PLANE, NAMESPACES } from '../test/lab/programs.ts';
import { scoped } from '../test/lab/resources.ts';
import { range } from '../test/lab/waiting.ts';
import type { Report, Scenario } from './scenario.ts';
import { growBehindLateWatches } from './support/growing-job.ts';
import { MpiJob } from './support/incident.ts';
import { whileAsking } from './support/query-stream.ts';

const FLOOD_RATE = 10_000;

async function flood(job: MpiJob, serviceCount: number, report: Report): Promise<void> {
  const label = (text: string): string => `flood under ${serviceCount}: ${text}`;
  for (const name of range(serviceCount).map((index) => `flooded-${index}`)) {
    const endpoints = range(5).map((index) => job.newEndpoint(`pod-${index}`));
    await job.cluster.api.createAll(
      headlessService(job.namespace, name),
      slice(job.namespace, name, endpoints),
    );
  }
  await job.caughtUp();

  const readsBefore = job.reads;
  const name = (serial: number): string =>
    job.nameOf(`missing-${serial}`, `flooded-${serial % serviceCount}`);
  const cpuBefore = job.server.process.cpuSeconds();
  let reads = Number.NaN;
  const { sent, answered, seconds } = await whileAsking(job.server, { rate: FLOOD_RATE, name }, async () => {
    await sleep(2000);
    const live = await growBehindLateWatches(job);
    reads = job.reads - readsBefore;
    report.atMost(label(`false denials in ${live.answered} lookups of the job`), live.denied, 0);
    report.atLeast(label("the job's lookups answered"), (100 * live.answered) / live.sent, 99.9, '%');
  });
  report.atLeast(label('missing names a second'), sent / seconds, FLOOD_RATE * 0.99);
  report.note(label('missing names answered'), (100 * answered) / sent, '%');
  report.atMost(label('reads a second'), reads / seconds, BUDGET.perSecond + BUDGET.burst / seconds);
  report.note(
    label('share of one core'),
    (100 * (job.server.process.cpuSeconds() - cpuBefore)) / seconds,
    '%',
  );
  report.note(label('peak RSS'), job.server.process.peakRssMiB(), 'MiB');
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
      await scoped(async () => flood(await MpiJob.start(cluster, TRUENAME), count, report));
  },
} satisfies Scenario;
