import { setTimeout as sleep } from 'node:timers/promises';
import type { Report } from '../scenarios/scenario.ts';
import { API_SERVICE_ADDRESS } from '../test/lab/namespace.ts';
import { type Attempt, SteadyLoad } from '../test/lab/steady-load.ts';
import { PROTOCOLS, type Protocol } from './client.ts';
import { type Cluster, OUTSIDE_ADDRESS } from './cluster.ts';
import { KUBE_DNS_ADDRESS } from './control-plane.ts';
import { say } from './progress.ts';

/** Each round is one lookup over UDP and one over TCP. */
const ROUND = 400;
export const LOOKUPS_PER_SECOND: number = (PROTOCOLS.length * 1000) / ROUND;
/** The load goes on this long after a step's action, for what kube-proxy does a moment later. */
const AFTERMATH = 5000;
/** How long glibc waits before it tries again. */
const LATE = 5000;
const RIGHT = 'right';

/** When each kind of loss began and ended, by the clock of the guest's logs. */
function describeLosses(lost: readonly Attempt[]): string {
  const clock = (at: number): string => new Date(performance.timeOrigin + at).toISOString().slice(11, 21);
  const lines = [...new Set(lost.map(({ outcome }) => outcome))].map((kind) => {
    const times = lost.filter(({ outcome }) => outcome === kind).map(({ sentAt }) => sentAt);
    return `    ${times.length}, ${clock(Math.min(...times))} to ${clock(Math.max(...times))}: ${kind}`;
  });
  return lines.join('\n');
}

/** Runs a job's steps under a steady load from the client pod. A step that fails does not end the job. */
export class Steps {
  /** The addresses that the pod asks in turn. */
  servers: readonly string[] = [KUBE_DNS_ADDRESS];
  readonly #cluster: Cluster;
  readonly #report: Report;

  constructor(cluster: Cluster, report: Report) {
    this.#cluster = cluster;
    this.#report = report;
  }

  /** With `mayLose` infinite, the loss is only reported. */
  async run(label: string, action: () => Promise<unknown>, mayLose = 0): Promise<void> {
    say(label);
    const load = new SteadyLoad(
      PROTOCOLS.map((protocol) => this.#asker(protocol)),
      ROUND,
    );
    try {
      await action();
      await this.#cluster.settled();
    } catch (error) {
      say(`${error}\n${await this.#cluster.kubectl('get pods --output=wide')}`);
      this.#report.equal(`${label}: ran to its end`, false, true);
    }
    await sleep(AFTERMATH);
    const attempts = await load.stop();
    const lost = attempts.filter(({ outcome }) => outcome !== RIGHT);
    const late = attempts.filter(
      ({ outcome, sentAt, endedAt }) => outcome === RIGHT && endedAt - sentAt > LATE,
    );
    say(`  lost ${lost.length} of ${attempts.length}, and ${late.length} came late\n${describeLosses(lost)}`);
    const figure = `${label}: lost of ${attempts.length.toLocaleString('en-US')} lookups`;
    if (Number.isFinite(mayLose)) this.#report.atMost(figure, lost.length, mayLose);
    else this.#report.note(figure, lost.length);
    if (late.length > 0) this.#report.note(`  answered after more than ${LATE / 1000} s`, late.length);
  }

  /** Every other name is the cluster's. The rest are new outside names, which no cache can know. */
  #asker(protocol: Protocol): () => Promise<string> {
    let round = 0;
    return async () => {
      const isOutside = round % 2 === 1;
      const server = this.servers[(round++ >> 1) % this.servers.length] ?? '';
      const [name, right] = isOutside
        ? [`${protocol}-${Date.now()}.outside.example`, OUTSIDE_ADDRESS]
        : ['kubernetes.default.svc.cluster.local', API_SERVICE_ADDRESS];
      const outcome = await this.#cluster.client.lookUp(server, protocol, name);
      return outcome === right
        ? RIGHT
        : `${outcome} for ${isOutside ? 'an outside' : 'a cluster'} name, ${protocol} to ${server}`;
    };
  }
}
