import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { RecordType } from '../../src/wire/constants.ts';
import { startUpstreamIn } from '../lab/dns-pod.ts';
import { httpRequest } from '../lab/http.ts';
import { deadRelayFlags, HASTY, LOCAL_ADDRESSES, LoneNode, whoAnswers } from '../lab/lone-node.ts';
import { type Host, NODE_SITE } from '../lab/node-site.ts';
import { endpoint, service, slice } from '../lab/objects.ts';
import { CONTROL_PLANE } from '../lab/programs.ts';
import { releaseLater, scratchDirectory } from '../lab/resources.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { SteadyLoad, tally } from '../lab/steady-load.ts';
import { describeWith } from '../lab/suite.ts';
import { answering } from '../support/mock-upstream.ts';

const [LOCAL] = LOCAL_ADDRESSES;
const PORTS = ['UDP', 'TCP'].map((protocol) => ({ name: protocol.toLowerCase(), port: 53, protocol }));
const FORWARDING_TEMPLATE = `.:53 {
  bind __PILLAR__LOCAL__DNS__
  health
  forward . __PILLAR__CLUSTER__DNS__
}
cluster.local:53 {
  bind __PILLAR__LOCAL__DNS__
  kubernetes {
    startup_timeout 10ms
  }
}`;

const health = async ({ node }: LoneNode) =>
  (await node.namespace.inside(() => httpRequest('http://127.0.0.1:8080/health'))).status;

async function answerers(client: Host, addresses: readonly string[], options = {}) {
  const asked = addresses.flatMap((address) =>
    [false, true].map((tcp) => whoAnswers(client, address, { tcp, ...options })),
  );
  return [...new Set(await Promise.all(asked))];
}

describeWith([...NODE_SITE, ...CONTROL_PLANE, 'kube-proxy', 'openssl'], "a node's fallback", () => {
  it.each(['legacy', 'nftables'] as const)(
    'follows the Service through kube-proxy on %s, with no relay and no process',
    async (mode) => {
      const cluster = await sharedCluster();
      const namespace = await cluster.newNamespace();
      const lone = await LoneNode.create(namespace);
      const { node, pod } = lone;
      const [first, second] = [lone.central, await node.addPod()];
      const central = await startUpstreamIn(first.namespace, first.addresses[0], answering('192.0.2.2'));
      await startUpstreamIn(second.namespace, second.addresses[0], answering('192.0.2.3'));
      const [taken, upstream] = await Promise.all(
        ['dns', 'upstream'].map(async (name) => {
          await cluster.api.create(slice(namespace, name, [endpoint(first.addresses[0])], { ports: PORTS }));
          return (await cluster.api.create(service(namespace, name, { ports: PORTS }))).spec.clusterIP;
        }),
      );
      await node.register(cluster);
      await node.startKubeProxy(cluster, mode);
      await expect.poll(() => answerers(pod, [taken, upstream], HASTY)).toEqual(['central']);

      const addresses = [LOCAL, taken, node.addresses[0]];
      const flags = [
        `-localip=${LOCAL},${taken}`,
        `-nodeip=${node.addresses[0]}`,
        '-fallback=',
        '-upstreamsvc=upstream',
      ];
      const options = { env: { UPSTREAM_SERVICE_HOST: upstream } };
      const server = await lone.start(flags, options);
      await expect.poll(() => server.output).toContain(`go to the pods of the Service at ${upstream}`);
      expect(await answerers(pod, addresses)).toEqual(['node']);

      await server.stop('SIGKILL');
      central.queries.length = 0;
      expect(await answerers(pod, addresses)).toEqual(['central']);
      const sources = central.queries
        .filter(({ type }) => type === RecordType.A)
        .map((one) => one.sourceAddress);
      expect(sources).toEqual(Array(6).fill(pod.addresses[0]));
      expect(await answerers(node, addresses)).toEqual(['central']);

      // Slow answers keep connections to the central server open while the node's comes back.
      central.script = (query) => ({ ...answering('192.0.2.2')(query), delay: 300 });
      const askers = addresses.flatMap((address) =>
        [false, true].map((tcp) => () => whoAnswers(pod, address, { tcp })),
      );
      const load = new SteadyLoad(askers, 40);
      releaseLater(() => load.stop());
      const restarted = await lone.start(flags, options);
      await load.proceed(30);
      expect((await restarted.stop('SIGTERM')).status).toBe(0);
      await load.proceed(30);
      expect(Object.keys(tally(await load.stop())).sort()).toEqual(['central', 'node']);
      expect(await node.allRules()).not.toContain('TRUENAME');

      for (const name of ['dns', 'upstream'])
        await cluster.api.replace(slice(namespace, name, [endpoint(second.addresses[0])], { ports: PORTS }));
      await expect.poll(() => answerers(pod, addresses, HASTY)).toEqual(['192.0.2.3']);
      expect(await answerers(node, addresses)).toEqual(['192.0.2.3']);

      // What is left must not stand in the way of whoever serves the address next.
      await node.namespace.addAddresses([LOCAL]);
      await startUpstreamIn(node.namespace, LOCAL, answering('192.0.2.4'));
      expect(await answerers(pod, [LOCAL])).toEqual(['192.0.2.4']);
    },
    240_000,
  );

  it('is the process itself where no rule can do it, and is not claimed while nothing answers', async () => {
    const lone = await LoneNode.create();
    const [address] = lone.central.addresses;
    writeFileSync(join(lone.directory, 'Corefile.base'), FORWARDING_TEMPLATE);
    const flags = [
      ...deadRelayFlags(),
      '-fallback=',
      '-upstreamsvc=upstream',
      `-localip=${LOCAL}`,
      '-nodeip=',
    ];
    // As on a kernel without nftables.
    const programs = scratchDirectory();
    writeFileSync(join(programs, 'nft'), '#!/bin/sh\necho "Operation not supported" >&2; exit 1', {
      mode: 0o755,
    });
    const server = await lone.start(flags, {
      env: { UPSTREAM_SERVICE_HOST: address, PATH: `${programs}:${process.env.PATH}` },
    });
    expect(await health(lone)).toBe(503);

    await startUpstreamIn(lone.central.namespace, address, answering('192.0.2.2'));
    await expect.poll(() => health(lone)).toBe(200);
    await expect.poll(() => answerers(lone.pod, [LOCAL], HASTY)).toEqual(['central']);
    expect(server.output).toContain('no central server replies through the rules');
    expect(server.output).not.toContain('go to');
  });

  it('takes pods back from an unsynced process once it works, and is removed at the end if it does not', async () => {
    const lone = await LoneNode.create();
    const [address] = lone.central.addresses;
    writeFileSync(join(lone.directory, 'Corefile.base'), FORWARDING_TEMPLATE);
    const flags = [
      ...deadRelayFlags(),
      `-fallback=${address}`,
      '-upstreamsvc=upstream',
      `-localip=${LOCAL}`,
      '-nodeip=',
    ];
    const server = await lone.start(flags, { env: { UPSTREAM_SERVICE_HOST: address } });

    const central = await startUpstreamIn(lone.central.namespace, address, (query) =>
      answering(query.sourceAddress)(query),
    );
    await expect.poll(() => answerers(lone.pod, [LOCAL], HASTY)).toEqual([lone.pod.addresses[0]]);
    await central.close();
    await server.stop('SIGTERM');
    expect(await lone.node.allRules()).not.toMatch(/truename/i);
  });
});
