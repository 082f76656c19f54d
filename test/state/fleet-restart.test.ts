import { expect, it } from 'vitest';
import { chartNodeTemplate } from '../lab/chart.ts';
import { FaultProxy } from '../lab/fault-proxy.ts';
import { Fleet } from '../lab/fleet.ts';
import { service } from '../lab/objects.ts';
import { CONTROL_PLANE } from '../lab/programs.ts';
import { scratchDirectory } from '../lab/resources.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { describeWith } from '../lab/suite.ts';
import { gistOf } from '../support/fed-cluster.ts';
import { savedText, untilSaved } from './saved-files.ts';

const COREFILE = '. {\n bind {$BIND}\n kubernetes cluster.local {\n kubeconfig {$KUBECONFIG}\n }\n}';
const QUICKLY = { timeout: 500 };

async function startFleet() {
  const cluster = await sharedCluster();
  const [proxy, fleet, shop] = [
    await FaultProxy.start(cluster),
    await Fleet.create(cluster),
    await cluster.newNamespace(),
  ];
  const [relayState, nodeState, template] = [
    scratchDirectory(),
    scratchDirectory(),
    await chartNodeTemplate(),
  ];
  const [clusterIP, token] = [cluster.newClusterIP(), await fleet.nodeToken()];
  await cluster.api.create(service(shop, 'web', { clusterIP }));
  await fleet.hub.forwardTcp('127.0.0.1', proxy.dns.port, proxy.dns.port);
  fleet.write({ Corefile: COREFILE });
  const startRelay = () => fleet.startRelay({ apiPort: proxy.dns.port, args: ['--state-dir', relayState] });
  const relay = await startRelay();
  const podNamed = (name) => ({ token, env: { TRUENAME_STATE_DIR: nodeState, TRUENAME_POD_UID: name } });
  const node = await fleet.startNode(template, podNamed('first'));
  const objects = { namespaces: shop, services: `web.${shop}`, endpointslices: '' };
  await untilSaved(relayState, { ...objects, tokens: 'expiresAt' });
  await untilSaved(nodeState, { ...objects, offer: 'cluster.local' });
  expect(savedText(relayState) + savedText(nodeState)).not.toContain(token.split('.')[2]);
  return {
    ...{ proxy, fleet, relay, node, clusterIP, startRelay },
    launchNode: (name, options = {}) => fleet.launchNode(template, { ...podNamed(name), ...options }),
    async web(server) {
      const reply = await server.ask(`web.${shop}.svc.cluster.local`, 'A', QUICKLY).catch(() => undefined);
      return reply && `${gistOf(reply)}${reply.edns.options.length > 0 ? ', marked' : ''}`;
    },
    async recreate() {
      const next = cluster.newClusterIP();
      await cluster.api.delete(service(shop, 'web'));
      await cluster.api.create(service(shop, 'web', { clusterIP: next }));
      return next;
    },
  };
}

describeWith([...CONTROL_PLANE, 'namespaces', 'ip', 'helm'], 'saved state in a fleet', () => {
  it('lets nodes resume from a relay that restarted without the API server', async () => {
    const { proxy, relay, node, clusterIP, startRelay, launchNode, web, recreate } = await startFleet();
    proxy.refuse();
    await relay.process.stop();
    const restarted = await startRelay();
    const starts = (from) => restarted.metric('truename_relay_feeds_started_total', { from });
    await expect.poll(() => starts('position')).toBe(1);
    const cold = await launchNode('other', { env: {} });
    await expect.poll(() => web(cold)).toBe(`${clusterIP}, marked`);
    expect(await web(node)).toBe(clusterIP);

    const next = await recreate();
    proxy.accept();
    await expect.poll(() => Promise.all([web(node), web(cold)])).toEqual([next, next]);
    // The relay's own DNS server took the other snapshot.
    expect([await starts('position'), await starts('snapshot')]).toEqual([1, 2]);
  }, 120_000);

  it('serves a new pod only once it has neither a predecessor nor a central server', async () => {
    const { fleet, relay, node, clusterIP, startRelay, launchNode, web, recreate } = await startFleet();
    await relay.process.stop();
    const next = await recreate();
    const { process } = await launchNode('second', { namespace: node.namespace });
    const isUsed = () => process.output.includes('saved state is used');
    await process.waitFor('its wait', () => process.output.includes('the earlier process answers'));
    await expect.poll(() => node.metric('truename_relay_client_restarts_total')).toBeGreaterThan(3);
    expect(isUsed()).toBe(false);

    await node.process.stop();
    await expect.poll(() => web(node)).toBe(`${clusterIP}, marked`);
    expect(isUsed()).toBe(true);
    const central = await fleet.startCentral();
    await expect.poll(() => web(node)).toBe(next);
    await central.process.stop();
    await expect.poll(() => web(node)).toBe(`${clusterIP}, marked`);
    await startRelay();
    await expect.poll(() => web(node)).toBe(next);
  }, 120_000);
});
