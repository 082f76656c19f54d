import { readdirSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { chartNodeTemplate } from '../test/lab/chart.ts';
import type { Cluster } from '../test/lab/cluster.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { NODE_ADDRESS, POD_ADDRESS } from '../test/lab/dns-pod.ts';
import { answererAt, Fleet, type FleetNode } from '../test/lab/fleet.ts';
import { pod } from '../test/lab/objects.ts';
import { CONTROL_PLANE, NAMESPACES } from '../test/lab/programs.ts';
import { scoped } from '../test/lab/resources.ts';
import { NODE_CACHE_TEMPLATE } from '../test/lab/stock-manifests.ts';
import { inParallel } from '../test/lab/waiting.ts';
import { differenceIn, isSentByStock } from '../test/relay/same-replies.ts';
import { probesFor } from './corefiles/questions.ts';
import { type Survey, surveyCorefile } from './corefiles/survey.ts';
import { buildWorld, fillCluster } from './corefiles/world.ts';
import type { Scenario } from './scenario.ts';

/** On loopback, so that the same pod can ask in every namespace. */
const CLIENT = '127.0.0.2';
const DIFFERENCES_SHOWN = 4;

interface Tally {
  readonly asked: number;
  readonly left: number;
  readonly differences: readonly string[];
}

/** The relay's own DNS is the central server here, since a Corefile binds its addresses only once. */
async function examine(
  cluster: Cluster,
  path: string,
  survey: Survey,
  chartTemplate: string,
): Promise<Tally> {
  const { namespace: hub, node: outside } = await buildWorld(cluster, survey);
  await hub.run(['sysctl', '-qw', 'net.ipv4.ip_forward=1', 'net.ipv6.conf.all.forwarding=1']);
  await outside.ip(`route add 10.9.0.0/16 via ${POD_ADDRESS}`, 'route add fd00:9::/32 via fd00:244::53');
  const fleet = await Fleet.create(cluster, { hub, resolver: NODE_ADDRESS });
  const relay = await fleet.startRelay({ corefile: path });
  const listener = survey.listeners.find(({ port }) => port === 53) ?? survey.listeners[0];
  const { host, port } = { host: listener?.host || POD_ADDRESS, port: listener?.port ?? 53 };
  const central = answererAt(relay.process, hub, host, port);
  const all = probesFor({ ...survey, listeners: [{ host, port }] }).map((probe) => ({
    ...probe,
    options: { ...probe.options, from: CLIENT },
  }));

  const start = (template: string): Promise<FleetNode> =>
    fleet.startNode(template.replaceAll('__PILLAR__CLUSTER__DNS__', `${host}:${port}`), {
      centralAddress: host,
      args: ['-cluster-domain=cluster.local'],
    });
  const nodes = await Promise.all([start(chartTemplate), start(NODE_CACHE_TEMPLATE)]);
  const pairs = all.flatMap((probe) =>
    nodes.slice(0, isSentByStock(probe) ? 2 : 1).map((node) => ({ probe, node })),
  );
  const found = await inParallel(pairs, 8, ({ probe, node }) => differenceIn(probe, central, node));
  const left = await Promise.all(nodes.map((node) => node.metric('truename_node_central_queries_total')));
  // A denial whose confirming read came late has a TTL of 1, on whichever server that happened.
  const differences: string[] = [];
  for (const { probe, node } of pairs.filter((_, index) => found[index])) {
    const difference =
      (await differenceIn(probe, central, node)) && (await differenceIn(probe, central, node));
    if (difference) differences.push(difference);
  }
  return { asked: pairs.length, left: left.reduce((sum, count) => sum + count), differences };
}

export default {
  title:
    'for each *.Corefile in TRUENAME_COREFILES that has kubernetes, nodes reply as the central server does',
  needs: [...CONTROL_PLANE, ...NAMESPACES, 'helm'],
  onlyWhenNamed: true,
  async run(report): Promise<void> {
    const directory = process.env.TRUENAME_COREFILES;
    if (!directory) throw new Error('set TRUENAME_COREFILES to a directory of files named *.Corefile');
    const only = new RegExp(process.env.TRUENAME_COREFILES_MATCHING ?? '');
    const paths = readdirSync(directory)
      .filter((file) => file.endsWith('.Corefile') && !file.startsWith('unsupported-') && only.test(file))
      .map((file) => resolve(directory, file));
    const cluster = await ControlPlane.start();
    await fillCluster(cluster);
    await cluster.api.create(pod('default', 'asker', [CLIENT]));
    const template = await chartNodeTemplate();

    const tallies: Tally[] = [];
    for (const path of paths.sort()) {
      const survey = surveyCorefile(path);
      if (!survey.directives.has('kubernetes')) continue;
      const tally = await scoped(() => examine(cluster, path, survey, template));
      const { asked, left, differences } = tally;
      console.log(
        `  ${basename(path)}: ${asked} replies compared, ${left} left the node, ${differences.length} differ`,
      );
      for (const difference of differences.slice(0, DIFFERENCES_SHOWN)) console.log(`    ${difference}`);
      tallies.push(tally);
    }
    const sum = (of: (tally: Tally) => number): number =>
      tallies.reduce((total, tally) => total + of(tally), 0);
    report.atLeast('Corefiles', tallies.length, 1);
    report.note(
      'replies compared',
      sum(({ asked }) => asked),
    );
    report.note(
      'queries that left the node',
      sum(({ left }) => left),
    );
    report.atMost(
      'replies that differ',
      sum(({ differences }) => differences.length),
      0,
    );
  },
} satisfies Scenario;
