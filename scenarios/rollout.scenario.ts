import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { DaemonSet } from 'kubernetes-types/apps/v1.d.ts';
import { codeOf, messageOf } from '../src/base/errors.ts';
import { CHART_SITE, Release } from '../test/lab/chart.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { RunningPod } from '../test/lab/kubelet.ts';
import { outcomeOf } from '../test/lab/lookups.ts';
import { type Host, Site, type SiteNode } from '../test/lab/node-site.ts';
import { service } from '../test/lab/objects.ts';
import { PodRunner } from '../test/lab/pod-runner.ts';
import { releaseLater, scoped } from '../test/lab/resources.ts';
import { SteadyLoad, tally } from '../test/lab/steady-load.ts';
import { waitFor } from '../test/lab/waiting.ts';
import { ask } from '../test/support/dns-client.ts';
import type { Report, Scenario } from './scenario.ts';

const LOCAL = '169.254.20.10';
const CLUSTER_IP = '10.96.0.10';
const VALUES = {
  shape: 'daemonset',
  service: { clusterIP: CLUSTER_IP },
  node: { localIPs: [LOCAL, CLUSTER_IP] },
};
const PROXY_MODES = ['nft', 'legacy', 'nftables'] as const;
const ROUND_INTERVAL = 150;
/** Far more than the controller needs to go through three nodes. */
const WATCH_BROKEN = 40_000;
const PATIENCE = { timeout: 400_000, interval: 500 };

/** Three nodes, each with a client pod and kube-proxy in another mode, under the real DaemonSet controller. */
class Rollouts {
  readonly #report: Report;
  readonly #cluster: ControlPlane;
  readonly #nodes: SiteNode[] = [];
  readonly #askers: (() => Promise<string>)[] = [];
  #relays: RunningPod[] = [];
  release!: Release;
  runner!: PodRunner;

  private constructor(report: Report, cluster: ControlPlane) {
    this.#report = report;
    this.#cluster = cluster;
  }

  static async start(report: Report, values: object, chart?: string): Promise<Rollouts> {
    const cluster = await ControlPlane.start({
      controllers: true,
      moreControllers: ['daemonset-controller'],
    });
    const site = await Site.create();
    const made = new Rollouts(report, cluster);
    const web = (await cluster.api.create(service('default', 'web'))).spec?.clusterIP;
    const asker = (client: Host, host: string, tcp: boolean) => (): Promise<string> =>
      client.namespace
        .inside(() => ask({ host, port: 53 }, 'web.default.svc.cluster.local', 'A', { tcp }))
        .then(
          (reply) => (outcomeOf(reply) === web ? 'right' : outcomeOf(reply)),
          (error) => `${host} ${tcp ? 'tcp' : 'udp'} ${codeOf(error) ?? messageOf(error)}`,
        );
    for (const mode of PROXY_MODES) {
      const node = await site.addNode();
      await node.register(cluster);
      await node.startKubeProxy(cluster, mode);
      const client = await node.addPod();
      made.#nodes.push(node);
      for (const host of [LOCAL, CLUSTER_IP, node.addresses[0]])
        made.#askers.push(asker(client, host, false), asker(client, host, true));
    }
    made.release = await Release.install(cluster, values, chart);
    await made.replaceRelays();
    made.runner = new PodRunner(cluster, made.release.namespace, made.#nodes);
    await made.untilRolledOut();
    return made;
  }

  /** As their Deployment would. */
  async replaceRelays(): Promise<void> {
    const workload = await this.release.workload('relay');
    const old = this.#relays;
    this.#relays = await Promise.all(
      this.#nodes.slice(1).map((node) => RunningPod.start(this.#cluster, node, workload)),
    );
    for (const { object, container } of old) {
      await this.#cluster.api.delete(object, 30);
      await container.stop('SIGTERM');
      await this.#cluster.api.delete(object);
    }
  }

  /** Also waits for the old pods to have ended. */
  async untilRolledOut(): Promise<void> {
    const isDone = async (): Promise<boolean> => {
      const { metadata, status } = (await this.release.workload('node')) as DaemonSet;
      const pods = await this.#cluster.api.list(
        { apiVersion: 'v1', kind: 'Pod', metadata },
        'app.kubernetes.io/component=node',
      );
      const counts = [pods.length, status?.updatedNumberScheduled, status?.numberAvailable];
      return (
        status?.observedGeneration === metadata?.generation &&
        counts.every((count) => count === this.#nodes.length)
      );
    };
    await waitFor('the rollout', isDone, PATIENCE);
  }

  /** Reports how long `work` takes and what it costs the clients. */
  async measure(title: string, work: () => Promise<void>): Promise<void> {
    const load = new SteadyLoad(this.#askers, ROUND_INTERVAL);
    releaseLater(() => load.stop());
    const startedAt = performance.now();
    await work();
    this.#report.note(`${title}: took`, (performance.now() - startedAt) / 1000, 's');
    await load.proceed(20 * this.#askers.length);
    const { right = 0, ...others } = tally(await load.stop());
    this.#report.atLeast(`${title}: right answers`, right, 1);
    this.#report.equal(`${title}: lost or wrong`, JSON.stringify(others), '{}');
  }

  /** To pods that can never reach a relay, and back with `repair`. */
  async measureBroken(title: string, repair: () => Promise<void>): Promise<void> {
    const old = [...this.runner.pods.keys()];
    await this.measure(title, async () => {
      const extraArgs = ['--relay-server-name=wrong.example'];
      await this.release.upgrade({ ...VALUES, node: { ...VALUES.node, extraArgs } });
      await sleep(WATCH_BROKEN);
      this.#report.equal(
        `${title}: new pods`,
        [...this.runner.pods.keys()].filter((name) => !old.includes(name)).length,
        1,
      );
      const serving = old.filter((name) => this.runner.pods.get(name)?.container.monitor.isRunning);
      this.#report.atLeast(`${title}: old pods still serving`, serving.length, 2);
      await repair();
    });
  }

  async deletePods(): Promise<void> {
    const old = [...this.runner.pods.values()];
    for (const { object } of old) await this.#cluster.api.delete(object, 30);
    for (const { container } of old) await container.monitor.exited;
    await waitFor('new pods', () => this.runner.pods.size === old.length, PATIENCE);
    await this.untilRolledOut();
  }
}

async function fromThisVersion(report: Report): Promise<void> {
  const rollouts = await Rollouts.start(report, VALUES);
  const rollOut = async (serial: string): Promise<void> => {
    await rollouts.release.upgrade({ ...VALUES, node: { ...VALUES.node, podAnnotations: { serial } } });
    await rollouts.untilRolledOut();
  };
  await rollouts.measure('two healthy rollouts, back to back', async () => {
    await rollOut('1');
    await rollOut('2');
  });
  await rollouts.measureBroken('a broken upgrade, undone', () => rollOut('2'));
  await rollouts.measure('every pod deleted', () => rollouts.deletePods());
}

async function fromRelease(report: Report, checkout: string, first: 'nodes' | 'relays'): Promise<void> {
  const images = { image: { tag: 'previous' }, nodeImage: { tag: 'previous' } };
  const rollouts = await Rollouts.start(report, { ...VALUES, ...images }, join(checkout, 'chart'));
  await rollouts.measureBroken(`from the release, ${first} first, broken and then mended`, async () => {
    if (first === 'relays') await rollouts.replaceRelays();
    await rollouts.release.upgrade(VALUES);
    await rollouts.untilRolledOut();
    if (first === 'nodes') await rollouts.replaceRelays();
  });
}

export default {
  title:
    "the chart's rollouts on three nodes under the real controller; with TRUENAME_PREVIOUS, upgrades from that checkout",
  needs: CHART_SITE,
  onlyWhenNamed: true,
  async run(report: Report): Promise<void> {
    const checkout = process.env.TRUENAME_PREVIOUS;
    if (!checkout) return fromThisVersion(report);
    for (const first of ['nodes', 'relays'] as const)
      await scoped(() => fromRelease(report, checkout, first));
  },
} satisfies Scenario;
