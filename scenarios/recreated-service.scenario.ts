import type { Command } from '../test/lab/child.ts';
import type { Cluster } from '../test/lab/cluster.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { kubeadmCorefile, startDnsPod } from '../test/lab/dns-pod.ts';
import { caughtUp, reverseName } from '../test/lab/lookups.ts';
import {
  endpoint,
  externalNameService,
  headlessService,
  namespaceObject,
  type Service,
  service,
  slice,
} from '../test/lab/objects.ts';
import { range } from '../test/lab/waiting.ts';
import type { Scenario } from './scenario.ts';
import { INCIDENT_NEEDS, onBothServers, timeUntil } from './support/incident.ts';

const BOUND = 100;
/** A server that is still stale after this long will stay so until its cache expires. */
const LIMIT = 1000;
const COREFILE = kubeadmCorefile({ cache: 'cache 3600' }).replace('ttl 30', 'ttl 3600');

type Expectation = readonly [name: string, type: string, outcome: string];

/** For each change, the milliseconds from the API server's acknowledgement until both replicas agree with it. */
async function story(cluster: Cluster, command: Command, subnet: string): Promise<Map<string, number>> {
  const { api } = cluster;
  const options = { command, corefile: COREFILE };
  const replicas = [await startDnsPod(cluster.dns, options), await startDnsPod(cluster.dns, options)];
  const ns = await cluster.newNamespace();
  const name = `web.${ns}.svc.cluster.local.`;
  const web = service(ns, 'web');
  const times = new Map<string, number>();

  async function step(
    label: string,
    change: () => Promise<unknown>,
    ...expectations: Expectation[]
  ): Promise<void> {
    const lookups = replicas.flatMap(({ server }) => expectations.map((each) => ({ server, each })));
    // Whatever can remember the old answer gets the chance to.
    for (const { server, each } of lookups) await server.ask(each[0], each[1]);
    await change();
    const delays = lookups.map(({ server, each: [asked, type, outcome] }) =>
      timeUntil(server, [asked, type], outcome, LIMIT),
    );
    times.set(label, Math.max(times.get(label) ?? 0, ...(await Promise.all(delays))));
  }

  const recreateAs = (object: Service) => () => api.delete(web).then(() => api.create(object));

  await api.createAll(
    service(ns, 'web', { clusterIP: `${subnet}.1` }),
    slice(ns, 'web', [endpoint('10.1.0.6')]),
  );
  await caughtUp(cluster, ...replicas.map(({ server }) => server));
  for (const round of range(10)) {
    const [old, clusterIP, port] = [`${subnet}.${round + 1}`, `${subnet}.${round + 2}`, 8000 + round];
    await step(
      'a new cluster IP, with SRV and PTR',
      recreateAs(service(ns, 'web', { clusterIP, ports: [{ name: 'http', port }] })),
      [name, 'A', clusterIP],
      [`_http._tcp.${name}`, 'SRV', `0 100 ${port} ${name}`],
      // Until now this name fell through, and the upstream denied it.
      [reverseName(clusterIP), 'PTR', name],
      [reverseName(old), 'PTR', 'NXDOMAIN'],
    );
  }
  await step('to headless', recreateAs(headlessService(ns, 'web')), [name, 'A', '10.1.0.6']);
  await step('to ExternalName', recreateAs(externalNameService(ns, 'web', 'example.net')), [
    name,
    'A',
    'example.net.',
  ]);
  const inPlace = service(ns, 'web', { clusterIP: `${subnet}.100` });
  await step('back to a cluster IP, in place', () => api.replace(inPlace), [name, 'A', `${subnet}.100`]);
  await step('its namespace deleted', () => api.deleteNamespace(ns), [name, 'A', 'NXDOMAIN']);
  await step(
    'its namespace made again',
    () => api.createAll(namespaceObject(ns), service(ns, 'web', { clusterIP: `${subnet}.101` })),
    [name, 'A', `${subnet}.101`],
  );
  return times;
}

export default {
  title: 'a Service is deleted and made again, on two replicas with an hour of `cache` and `ttl`',
  needs: INCIDENT_NEEDS,
  async run(report): Promise<void> {
    const cluster = await ControlPlane.start();
    let runs = 0;
    const { coredns, truename } = await onBothServers((command) =>
      story(cluster, command, `10.96.${++runs}`),
    );
    const stale = [...coredns.values()].filter((time) => time > LIMIT).length;
    report.atLeast(`CoreDNS: changes of ${coredns.size} still unseen after ${LIMIT} ms`, stale, 1);
    for (const [label, time] of truename) report.atMost(label, time, BOUND, 'ms');
  },
} satisfies Scenario;
