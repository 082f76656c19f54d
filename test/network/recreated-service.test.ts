import { beforeAll, beforeEach, expect } from 'vitest';
import type { Cluster } from '../lab/cluster.ts';
import { type DnsPod, startDnsPod } from '../lab/dns-pod.ts';
import { caughtUp, lookUp, reverseName } from '../lab/lookups.ts';
import {
  endpoint,
  externalNameService,
  headlessService,
  namespaceObject,
  type Service,
  service,
  slice,
} from '../lab/objects.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { describeServer, unlikeCoreDns } from './suite.ts';

const itIgnoresTheCache = unlikeCoreDns('answers from its cache');

describeServer('a recreated Service, on two replicas with `cache 30`', () => {
  let cluster: Cluster;
  let replicas: DnsPod[];
  let ns: string;
  let name: string;

  const settle = () => caughtUp(cluster, ...replicas.map(({ server }) => server));

  async function create(object: Service) {
    const created = await cluster.api.create(object);
    await settle();
    return created.spec?.clusterIP as string;
  }

  async function recreate(object: Service) {
    await cluster.api.delete(object);
    return create(object);
  }

  /** Twice, since the second answer may come from memory. */
  async function expectEverywhere(question: string, type: string, outcome: string) {
    for (const { server } of [...replicas, ...replicas])
      expect(await lookUp(server, question, type)).toBe(outcome);
  }

  beforeAll(async () => {
    cluster = await sharedCluster();
    replicas = [await startDnsPod(cluster.dns), await startDnsPod(cluster.dns)];
  });

  beforeEach(async () => {
    ns = await cluster.newNamespace();
    name = `web.${ns}.svc.cluster.local.`;
  });

  itIgnoresTheCache('a denial does not outlive the missing Service', async () => {
    await create(service(ns, 'web'));
    await cluster.api.delete(service(ns, 'web'));
    await settle();
    await expectEverywhere(name, 'A', 'NXDOMAIN');
    await expectEverywhere(name, 'A', await create(service(ns, 'web')));
  });

  itIgnoresTheCache('its address, SRV and PTR records follow', async () => {
    const old = await create(service(ns, 'web'));
    await expectEverywhere(name, 'A', old);
    await expectEverywhere(`_http._tcp.${name}`, 'SRV', `0 100 80 ${name}`);
    await expectEverywhere(reverseName(old), 'PTR', name);

    const clusterIP = cluster.newClusterIP();
    await recreate(service(ns, 'web', { clusterIP, ports: [{ name: 'http', port: 8080 }] }));
    await expectEverywhere(name, 'A', clusterIP);
    await expectEverywhere(`_http._tcp.${name}`, 'SRV', `0 100 8080 ${name}`);
    await expectEverywhere(reverseName(clusterIP), 'PTR', name);
    await expectEverywhere(reverseName(old), 'PTR', 'NXDOMAIN');
  });

  itIgnoresTheCache('a reverse name that the upstream had denied follows', async () => {
    const clusterIP = cluster.newClusterIP();
    await expectEverywhere(reverseName(clusterIP), 'PTR', 'NXDOMAIN');
    for (const { upstream } of replicas) expect(upstream.queriesFor(reverseName(clusterIP))).toHaveLength(1);
    await create(service(ns, 'web', { clusterIP }));
    await expectEverywhere(reverseName(clusterIP), 'PTR', name);
  });

  itIgnoresTheCache('a change of type follows', async () => {
    const podAddress = cluster.newPodAddress();
    await cluster.api.create(slice(ns, 'web', [endpoint(podAddress)]));
    await expectEverywhere(name, 'A', await create(service(ns, 'web')));
    await recreate(headlessService(ns, 'web'));
    await expectEverywhere(name, 'A', podAddress);
    await recreate(externalNameService(ns, 'web', 'www.example.net'));
    await expectEverywhere(name, 'A', 'www.example.net.');

    const { spec } = await cluster.api.replace(service(ns, 'web'));
    await settle();
    await expectEverywhere(name, 'A', spec?.clusterIP as string);
  });

  itIgnoresTheCache('an ExternalName that points at it follows', async () => {
    const alias = `alias.${ns}.svc.cluster.local.`;
    await cluster.api.create(externalNameService(ns, 'alias', name));
    await expectEverywhere(alias, 'A', `${await create(service(ns, 'web'))}, ${name}`);
    const clusterIP = await recreate(service(ns, 'web', { clusterIP: cluster.newClusterIP() }));
    await expectEverywhere(alias, 'A', `${clusterIP}, ${name}`);
  });

  itIgnoresTheCache('a namespace that is deleted and made again follows', async () => {
    const podName = `192-0-2-9.${ns}.pod.cluster.local.`;
    const everywhere = () => Promise.all(replicas.map(({ server }) => lookUp(server, podName)));
    await expectEverywhere(name, 'A', await create(service(ns, 'web')));

    await cluster.api.deleteNamespace(ns);
    await settle();
    await expectEverywhere(name, 'A', 'NXDOMAIN');
    await expect.poll(everywhere).toEqual(['NXDOMAIN', 'NXDOMAIN']);

    await cluster.api.create(namespaceObject(ns));
    await expectEverywhere(name, 'A', await create(service(ns, 'web')));
    await expect.poll(everywhere).toEqual(['192.0.2.9', '192.0.2.9']);
  });
});
