import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { chartNodeTemplate } from '../test/lab/chart.ts';
import type { Command } from '../test/lab/child.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { kubeadmCorefile, startDnsPod, startUpstreamIn } from '../test/lab/dns-pod.ts';
import { CURRENT_COREDNS, TRUENAME } from '../test/lab/dns-server.ts';
import { type Answerer, Fleet, RESOLVER_ADDRESS } from '../test/lab/fleet.ts';
import { outcomeOf } from '../test/lab/lookups.ts';
import { service } from '../test/lab/objects.ts';
import { CONTROL_PLANE, NAMESPACES } from '../test/lab/programs.ts';
import { scoped, scratchDirectory } from '../test/lab/resources.ts';
import { answering, type MockUpstream, silent } from '../test/support/mock-upstream.ts';
import type { Report, Scenario } from './scenario.ts';

const OUTSIDE = { name: 'api.example.org', address: '192.0.2.1' };
const TYPO = '.:53 {\n  forwrad . /etc/resolv.conf\n}\n';
const SAVED_WITHIN = 5000;
const LIMIT = 20_000;

/** What stands between a pod and the API server. */
interface Site {
  readonly ask: Answerer['ask'];
  readonly upstream: MockUpstream;
  /** Breaks every Corefile, kills every process, and starts each again. */
  crash(): Promise<void>;
}

async function deployment(plane: ControlPlane, command: Command): Promise<Site> {
  const { server, upstream } = await startDnsPod(plane.dns, { command });
  return {
    ask: (...question) => server.ask(...question),
    upstream,
    crash(): Promise<void> {
      server.writeCorefile(TYPO);
      return server.restart();
    },
  };
}

async function fleetOf(plane: ControlPlane, isRelayBack: boolean): Promise<Site> {
  const fleet = await Fleet.create(plane);
  const upstream = await startUpstreamIn(fleet.hub, RESOLVER_ADDRESS, silent);
  fleet.write({ Corefile: kubeadmCorefile().replace('errors', 'errors\n bind {$BIND}') });
  const relay = await fleet.startRelay();
  const options = { token: await fleet.nodeToken(), args: ['--state-dir', scratchDirectory()] };
  const { process, ask, namespace, directory } = await fleet.startNode(await chartNodeTemplate(), options);
  return {
    ask,
    upstream,
    async crash(): Promise<void> {
      fleet.write({ Corefile: TYPO });
      writeFileSync(join(directory, 'Corefile.base'), TYPO);
      await Promise.all([relay.process.stop(), process.stop()]);
      await fleet.launchNode('', { ...options, namespace, directory });
      void sleep(isRelayBack ? 0 : 6000).then(() => fleet.startRelay());
    },
  };
}

/** Seconds from `since` until each name has its outcome. */
async function secondsUntil(site: Site, outcomes: Record<string, string>, since: number): Promise<number> {
  for (const [name, outcome] of Object.entries(outcomes)) {
    while ((await site.ask(name, 'A', { timeout: 100 }).then(outcomeOf, () => '')) !== outcome) {
      if (performance.now() - since > LIMIT) return Number.POSITIVE_INFINITY;
      await sleep(20);
    }
  }
  return (performance.now() - since) / 1000;
}

async function story(
  open: (plane: ControlPlane) => Promise<Site>,
): Promise<Record<'cluster' | 'outside' | 'fresh', number>> {
  const plane = await ControlPlane.start();
  const web = 'web.default.svc.cluster.local';
  const [before, after] = [plane.newClusterIP(), plane.newClusterIP()];
  await plane.api.create(service('default', 'web', { clusterIP: before }));
  const site = await open(plane);
  site.upstream.script = answering(OUTSIDE.address, 2);
  await secondsUntil(site, { [web]: before, [OUTSIDE.name]: OUTSIDE.address }, performance.now());
  await sleep(SAVED_WITHIN);

  await plane.stopApiServer();
  site.upstream.script = silent;
  await site.crash();
  const searched = `${OUTSIDE.name}.default.svc.cluster.local`;
  const cluster = await secondsUntil(site, { [web]: before, [searched]: 'NXDOMAIN' }, performance.now());
  const askedAt = performance.now();
  const reply = await site.ask(OUTSIDE.name, 'A', { timeout: 5000 }).then(outcomeOf, () => '');
  const outside = reply === OUTSIDE.address ? (performance.now() - askedAt) / 1000 : Number.POSITIVE_INFINITY;

  await plane.startApiServer();
  const returnedAt = performance.now();
  await plane.api.delete(service('default', 'web'));
  await plane.api.create(service('default', 'web', { clusterIP: after }));
  return { cluster, outside, fresh: await secondsUntil(site, { [web]: after }, returnedAt) };
}

async function judge(
  report: Report,
  label: string,
  open: (plane: ControlPlane) => Promise<Site>,
): Promise<void> {
  const { cluster, outside, fresh } = await scoped(() => story(open));
  report.atMost(`${label}: from the restart until cluster names and denials are right`, cluster, 3, 's');
  report.atMost(`${label}: an outside name that had expired`, outside, 2, 's');
  report.atMost(`${label}: from the API server's return until all is fresh`, fresh, 15, 's');
}

export default {
  title: 'the API server is down, the upstream silent and the Corefile broken, and then the server is killed',
  needs: [...CONTROL_PLANE, ...NAMESPACES, 'helm', ...CURRENT_COREDNS],
  async run(report): Promise<void> {
    const theirs = await scoped(() => story((plane) => deployment(plane, CURRENT_COREDNS)));
    report.equal('CoreDNS: answers again', Object.values(theirs).some(Number.isFinite), false);
    await judge(report, 'a Deployment', (plane) => deployment(plane, TRUENAME));
    await judge(report, 'a node and its relay', (plane) => fleetOf(plane, true));
    await judge(report, 'a node whose relay comes back late', (plane) => fleetOf(plane, false));
  },
} satisfies Scenario;
