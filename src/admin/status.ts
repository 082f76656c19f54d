import { formatAddress } from '../base/address.ts';
import { Cell, type Metrics } from '../base/metrics.ts';
import { VERSION } from '../base/package-version.ts';
import { hashText, idOf, type Port } from '../cluster/objects.ts';
import { CLUSTER_VIEW, type ClusterView, UNTRACKED } from '../cluster/view.ts';
import type { ServerBlock } from '../corefile/corefile.ts';
import type { BlockPlan } from '../server/block-plan.ts';
import { FORWARD_LINE } from '../upstream/status.ts';
import { typeNames } from '../wire/mnemonics.ts';
import { NODE_STATUS } from './node-status.ts';
import type { ClusterStatus, InputOf, NamedQuestion, Sample, Status } from './protocol.ts';
import type { AdminContext } from './request.ts';

const SEEDS = [0x811c9dc5, 0x2545f491] as const;

function portsText(ports: readonly Port[]): string {
  return ports
    .map(({ name, protocol, port }) => `${name}/${protocol}/${port}`)
    .sort()
    .join();
}

/**
 * A sum of hashes, so the order in which objects arrived does not count. Nor does grace, which each
 * server times by itself. A change during the walk can make replicas differ, so ask again before believing it.
 */
export function* digestOf(view: ClusterView): Generator<undefined, NonNullable<ClusterStatus['digest']>> {
  let sums: number[] = SEEDS.map(() => 0);
  let services = 0;
  let endpoints = 0;
  function add(...fields: unknown[]): void {
    const text = fields.join(' ');
    sums = sums.map((sum, index) => (sum + hashText(text, SEEDS[index])) >>> 0);
  }
  for (const service of view.services()) {
    const id = idOf(service);
    services++;
    add(id, service.headless, service.clusterAddresses, service.externalName, portsText(service.ports));
    for (const { host, address, ports, inGrace } of view.readyEndpoints(service, UNTRACKED)) {
      if (inGrace) continue;
      endpoints++;
      add(id, host, address, portsText(ports));
      if (endpoints % 100 === 0) yield;
    }
    yield;
  }
  return { value: sums.map((sum) => sum.toString(16).padStart(8, '0')).join(''), services, endpoints };
}

function samplesOf(metrics: Metrics): Sample[] {
  return metrics.collect(false).flatMap((family) => {
    const { name, labels: keys = [] } = family.description;
    return [...family.series()].flatMap(({ cell, labelValues }) => {
      const labels = Object.fromEntries(keys.map((key, index) => [key, labelValues[index] ?? '']));
      return cell instanceof Cell ? { name, labels, value: cell.value } : [];
    });
  });
}

/** A command cannot read the files that a relay sent, so it is spared the directives that need them. */
function servedBlock({ source: { remote, ...block }, files }: BlockPlan): ServerBlock {
  const readsFiles = (name: string): boolean =>
    (files.get(name)?.served.size || files.get(name)?.failures.size || 0) > 0;
  return { ...block, directives: block.directives.filter(({ name }) => !remote || !readsFiles(name)) };
}

export function* status(subject: AdminContext, input: InputOf<'status'>): Generator<Status | undefined> {
  const { server, runtime, corefilePath } = subject;
  const clusters: ClusterStatus[] = [];
  for (const view of server.provided(CLUSTER_VIEW)) {
    const synced = view.isSynced(UNTRACKED);
    clusters.push({
      zones: view.zones,
      primaryZone: view.primaryZone,
      origin: view.origin,
      synced,
      ageSeconds: view.age() / 1000,
      localAddresses: view.localAddresses.map(formatAddress),
      ...(input.digest && synced ? { digest: yield* digestOf(view) } : {}),
    });
  }
  const { hash, warnings, blocks, listeners } = server.configuration.plan;
  const served = blocks.map(servedBlock);
  const [node] = server.provided(NODE_STATUS);
  yield {
    version: VERSION,
    pid: process.pid,
    uptimeSeconds: process.uptime(),
    corefile: { path: corefilePath, hash, warnings, blocks: served },
    listeners: listeners.map(({ server: label, scheme, host, port, routes }) => ({
      server: label,
      scheme,
      host,
      port,
      zones: routes.map(({ key }) => key.zone),
    })),
    forwards: server.provided(FORWARD_LINE).map((line) => line.status()),
    clusters,
    ...(node && { node: node() }),
    metrics: samplesOf(runtime.metrics),
  };
}

export function* clusterNames({ server }: AdminContext): Generator<NamedQuestion> {
  const views = server.provided(CLUSTER_VIEW);
  if (views.length === 0) throw new Error('the Corefile of this server has no "kubernetes" directive');
  // Blocks that serve the same zones on several ports or in several views would list every name twice.
  for (const view of new Map(views.map((each) => [each.zones.join(), each])).values()) {
    if (!view.isSynced(UNTRACKED)) throw new Error(`the cluster has not been read from ${view.origin} yet`);
    for (const { name, type } of view.questions()) yield { name, type: typeNames.format(type) };
  }
}
