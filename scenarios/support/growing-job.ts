import { setTimeout as sleep } from 'node:timers/promises';
import { range } from '../../test/lab/waiting.ts';
import type { Report } from '../scenario.ts';
import type { MpiJob, Verdicts } from './incident.ts';

const PODS = 400;
const PODS_PER_SLICE = 100;
const PODS_PER_WRITE = 10;

/**
 * The job grows to 400 pods in ten seconds while watch events are 1 to 2 s late. Every pod is asked for,
 * at 2,000 queries a second in all, from the moment the API server has acknowledged it.
 */
export async function growBehindLateWatches(job: MpiJob): Promise<Verdicts> {
  const names = range(PODS).map((index) => `worker-${index}`);
  const endpoints = names.map((name) => job.newEndpoint(name));
  const live: string[] = [];

  async function addPods(): Promise<void> {
    const end = live.length + PODS_PER_WRITE;
    const sliceIndex = Math.floor(live.length / PODS_PER_SLICE);
    job.proxy.watchDelay = 1000 + (1000 * end) / PODS;
    await job.writeSlice(`job-${sliceIndex}`, endpoints.slice(sliceIndex * PODS_PER_SLICE, end));
    live.push(...names.slice(live.length, end));
  }

  await addPods();
  return job.askForLivePods(live, 2000, async () => {
    while (live.length < PODS) await Promise.all([addPods(), sleep(250)]);
    // The late events arrive, and must not undo what the reads found.
    await sleep(2500);
  });
}

/** The figures of every story in which live pods are asked for. */
export function reportVerdicts(
  report: Report,
  { coredns, truename }: Record<'coredns' | 'truename', Verdicts>,
): void {
  report.atLeast(`CoreDNS: false denials in ${coredns.answered} lookups`, coredns.denied, 1);
  report.atMost(`false denials in ${truename.answered} lookups`, truename.denied, 0);
  report.atLeast('lookups answered', (100 * truename.answered) / truename.sent, 99.9, '%');
}
