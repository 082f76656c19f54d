import { setTimeout as sleep } from 'node:timers/promises';
import { Load, type Sample, type Shape } from '../../bench/load.ts';
import type { NativePrograms } from '../../bench/machine.ts';
import type { Question } from '../../bench/questions.ts';
import type { ApiAccess } from '../../test/lab/api-access.ts';
import type { Command } from '../../test/lab/child.ts';
import { createPodNetwork, kubeadmCorefile, NODE_ADDRESS } from '../../test/lab/dns-pod.ts';
import { COREDNS, DnsServer, SERVER_COMMAND } from '../../test/lab/dns-server.ts';
import { underMemoryLimit } from '../../test/lab/memory-limit.ts';
import type { NetworkNamespace } from '../../test/lab/namespace.ts';

export const LARGEST = { services: 10_000, endpoints: 150_000 };
export const STOCK_LIMIT = 170;
export const STEADY_RSS = 110;
export const PATIENCE = { timeout: 300_000 };
/** Freed memory goes back to the system every two seconds. */
const SETTLING_TIME = 2500;
/** The probe does not report shorter turns. */
const SHORTEST_TURN = 3;

export interface PodSettings {
  readonly command?: Command;
  readonly corefile?: string;
  readonly timesTurns?: boolean;
}

/** A server in a pod of its own, on kubeadm's Corefile. truename runs under the stock limit where one can be set. */
export class SizedPod {
  readonly server: DnsServer;
  readonly isLimited: boolean;
  /** Milliseconds from its launch. */
  readonly readyAfter: number;
  readonly #namespace: NetworkNamespace;
  readonly #programs: NativePrograms;
  readonly #printedByReady: number;

  private constructor(
    server: DnsServer,
    namespace: NetworkNamespace,
    programs: NativePrograms,
    isLimited: boolean,
    readyAfter: number,
  ) {
    this.server = server;
    this.isLimited = isLimited;
    this.readyAfter = readyAfter;
    this.#namespace = namespace;
    this.#programs = programs;
    this.#printedByReady = this.#turns().length;
  }

  static async start(
    access: ApiAccess,
    programs: NativePrograms,
    settings: PodSettings = {},
  ): Promise<SizedPod> {
    const { command = SERVER_COMMAND, corefile = kubeadmCorefile(), timesTurns } = settings;
    const { namespace, node } = await createPodNetwork(access);
    node.spawn([programs.responder, 'resolve', NODE_ADDRESS]);
    const limit = command === COREDNS ? undefined : underMemoryLimit(STOCK_LIMIT);
    const env = { NODE_OPTIONS: timesTurns ? `--import=${new URL('long-turns.mjs', import.meta.url)}` : '' };
    const start = performance.now();
    const server = await DnsServer.launch(corefile, {
      command: [...(limit ?? []), ...command],
      namespace,
      env,
    });
    await server.process.waitFor(
      'readiness',
      async () => (await server.probe('ready')).status === 200,
      PATIENCE,
    );
    return new SizedPod(server, namespace, programs, limit !== undefined, performance.now() - start);
  }

  get peakRss(): number {
    return this.server.process.peakRssMiB();
  }

  async steadyRss(): Promise<number> {
    await sleep(SETTLING_TIME);
    return this.server.process.rssMiB();
  }

  /** Since it was ready, in milliseconds. Needs `timesTurns`. */
  longestTurn(): { ran: number; lasted: number } {
    const turns = this.#turns().slice(this.#printedByReady);
    const longest = (field: number): number =>
      turns.reduce((most, turn) => Math.max(most, Number(turn[field])), SHORTEST_TURN);
    return this.#printedByReady > 0
      ? { ran: longest(1), lasted: longest(2) }
      : { ran: Number.NaN, lasted: Number.NaN };
  }

  /** Gives a function that asks for `seconds` at a time until `isDone`, and adds up the outcomes. */
  asking(
    questions: readonly Question[],
    shape: Shape,
    seconds = 2,
  ): (isDone: (sum: Tally) => boolean) => Promise<Tally> {
    const { server } = this;
    const contender = {
      name: 'truename',
      process: server.process,
      namespace: this.#namespace,
      server,
    } as const;
    const load = new Load(this.#programs.generator, contender, questions);
    return async (isDone) => {
      const sum = { right: 0, wrong: 0, lost: 0 };
      while (!isDone(sum)) {
        if (!server.process.isRunning)
          throw new Error(`the server ended:\n${server.process.output.slice(-3000)}`);
        const sample = await load.run(shape, seconds);
        for (const outcome of ['right', 'wrong', 'lost'] as const) sum[outcome] += sample[outcome];
      }
      return sum;
    };
  }

  #turns(): RegExpExecArray[] {
    return [...this.server.process.output.matchAll(/turn: ran (\S+) ms, lasted (\S+) ms/g)];
  }
}

export type Tally = Pick<Sample, 'right' | 'wrong' | 'lost'>;
