import { setTimeout as sleep } from 'node:timers/promises';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { startDnsPod } from '../test/lab/dns-pod.ts';
import { type DnsServer, TRUENAME } from '../test/lab/dns-server.ts';
import { caughtUp } from '../test/lab/lookups.ts';
import { type EndpointSlice, headlessService } from '../test/lab/objects.ts';
import { CONTROL_PLANE, NAMESPACES } from '../test/lab/programs.ts';
import { slicesOfSeeded, writeToEtcd } from '../test/lab/seed.ts';
import { range } from '../test/lab/waiting.ts';
import type { Report, Scenario } from './scenario.ts';
import { whileAsking } from './support/query-stream.ts';

const SMALL = 200;
const LARGE = 20_000;
const RATE = 1000;
const SECONDS = 3;
const CHANGES_PER_SECOND = 20;
const MAX_RATIO = 3;

/** What stands before the Service's name, and the type. `fresh` never repeats, so the answer table cannot help. */
type Question = (fresh: number, pod: number) => readonly [prefix: string, type: string];

const unusedType = (fresh: number): string => `TYPE${1000 + (fresh % 60_000)}`;
const QUESTIONS: Readonly<Record<string, Question>> = {
  'a missing SRV name': (fresh) => [`_port-${fresh}._tcp.`, 'SRV'],
  'a missing pod': (fresh) => [`none-${fresh}.`, 'A'],
  'another type': (fresh) => ['', unusedType(fresh)],
  "one pod's name": (fresh, pod) => [`worker-${pod}.`, unusedType(fresh)],
  'the truncated addresses': () => ['', 'A'],
  'the truncated SRV records': () => ['_http._tcp.', 'SRV'],
};

interface Job {
  readonly pods: number;
  readonly name: string;
  readonly firstSlice: EndpointSlice;
}

class Costs {
  readonly #plane: ControlPlane;
  readonly #server: DnsServer;
  #fresh = 0;

  constructor(plane: ControlPlane, server: DnsServer) {
    this.#plane = plane;
    this.#server = server;
  }

  async seedJob(pods: number): Promise<Job> {
    const plane = this.#plane;
    const namespace = await plane.newNamespace();
    const endpoints = range(pods).map((it) => ({ pod: `worker-${it}`, address: plane.newPodAddress() }));
    const slices = slicesOfSeeded({ namespace, name: 'job', clusterIP: undefined, endpoints });
    await plane.api.create(headlessService(namespace, 'job'));
    await this.#write(slices);
    return { pods, name: `job.${namespace}.svc.cluster.local.`, firstSlice: slices[0] as EndpointSlice };
  }

  /** Microseconds of CPU for each reply, with all else that the server does meanwhile. */
  async ofQuestion(
    { pods, name }: Job,
    question: Question,
    meanwhile: () => Promise<unknown>,
  ): Promise<number> {
    const first = this.#fresh;
    const asked = (serial: number): ReturnType<Question> => question(first + serial, (serial * 101) % pods);
    const before = this.#server.process.cpuSeconds();
    const { sent, answered } = await whileAsking(
      this.#server,
      { rate: RATE, name: (serial) => asked(serial)[0] + name, type: (serial) => asked(serial)[1] },
      meanwhile,
    );
    this.#fresh += sent;
    return (1e6 * (this.#server.process.cpuSeconds() - before)) / answered;
  }

  async flapOnePod({ firstSlice }: Job): Promise<void> {
    for (const change of range(SECONDS * CHANGES_PER_SECOND)) {
      Object.assign(firstSlice.endpoints[0] ?? {}, { conditions: { ready: change % 2 === 1 } });
      await Promise.all([writeToEtcd(this.#plane, [firstSlice]), sleep(1000 / CHANGES_PER_SECOND)]);
    }
  }

  /** Microseconds of CPU for each Service, when the three pods behind all of them are replaced. */
  async ofSharedPods(services: number): Promise<number> {
    const plane = this.#plane;
    const namespace = await plane.newNamespace();
    const names = range(services).map((index) => `tenant-${index}`);
    const slicesFor = (generation: string): EndpointSlice[] => {
      const endpoints = range(3).map((it) => ({
        pod: `${generation}-${it}`,
        address: plane.newPodAddress(),
      }));
      return names.flatMap((name) => slicesOfSeeded({ namespace, name, clusterIP: undefined, endpoints }));
    };
    await writeToEtcd(
      plane,
      names.map((name) => headlessService(namespace, name)),
    );
    await this.#write(slicesFor('old'));
    const before = this.#server.process.cpuSeconds();
    await this.#write(slicesFor('new'));
    // Grace has to end as well.
    await sleep(2500);
    return (1e6 * (this.#server.process.cpuSeconds() - before)) / services;
  }

  /** In steps, or the API server would drop the watch. */
  async #write(slices: readonly EndpointSlice[]): Promise<void> {
    for (let at = 0; at < slices.length; at += 50) {
      await Promise.all([writeToEtcd(this.#plane, slices.slice(at, at + 50)), sleep(50)]);
    }
    await caughtUp(this.#plane, this.#server);
  }
}

function compare(report: Report, label: string, small: number, large: number, bound: number): void {
  report.atMost(`${label}: ${small.toFixed(0)} and ${large.toFixed(0)} µs`, large / small, bound, 'times');
}

export default {
  title: 'the CPU of a question at 20,000 endpoints against 200, and of a change when Services share pods',
  needs: [...CONTROL_PLANE, ...NAMESPACES],
  async run(report): Promise<void> {
    const plane = await ControlPlane.start();
    const costs = new Costs(plane, (await startDnsPod(plane.dns, { command: TRUENAME })).server);
    const [small, large] = [await costs.seedJob(SMALL), await costs.seedJob(LARGE)];
    for (const [label, question] of Object.entries(QUESTIONS)) {
      for (const job of [small, large]) await costs.ofQuestion(job, question, () => sleep(1000));
      const atRest = (job: Job): Promise<number> =>
        costs.ofQuestion(job, question, () => sleep(1000 * SECONDS));
      const inFlux = (job: Job): Promise<number> =>
        costs.ofQuestion(job, question, () => costs.flapOnePod(job));
      compare(report, label, await atRest(small), await atRest(large), MAX_RATIO);
      compare(
        report,
        `  with ${CHANGES_PER_SECOND} changes a second`,
        await inFlux(small),
        await inFlux(large),
        MAX_RATIO,
      );
    }
    const [few, many] = [await costs.ofSharedPods(1000), await costs.ofSharedPods(4000)];
    compare(report, 'each Service, when the pods behind 1,000 and 4,000 are replaced', few, many, 1.5);
  },
} satisfies Scenario;
