import { chownSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, it } from 'vitest';
import { OptionCode } from '../../src/wire/constants.ts';
import { Child } from '../lab/child.ts';
import type { Cluster } from '../lab/cluster.ts';
import { DnsServer, TRUENAME } from '../lab/dns-server.ts';
import { FaultProxy } from '../lab/fault-proxy.ts';
import { lookUp, outcomeOf } from '../lab/lookups.ts';
import { endpoint, headlessService, pod, service, slice } from '../lab/objects.ts';
import { CONTROL_PLANE, NAMESPACES } from '../lab/programs.ts';
import { scratchDirectory } from '../lab/resources.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { describeWith } from '../lab/suite.ts';
import { savedText, untilSaved } from './saved-files.ts';

const PAGES = 'bind 127.0.0.1\n ready {$READY}\n prometheus {$METRICS}';

/** The outcome, and the code of any extended error. */
async function marked(server, name) {
  const reply = await server.ask(name);
  const error = reply.edns.options.find(({ code }) => code === OptionCode.EXTENDED_ERROR);
  return `${outcomeOf(reply)}${error ? ` (${error.data.charCodeAt(1)})` : ''}`;
}

describeWith(CONTROL_PLANE, 'a server that restarts', () => {
  let cluster: Cluster;
  beforeAll(async () => {
    cluster = await sharedCluster();
  });

  async function start(option = '') {
    const [proxy, shop, state] = [
      await FaultProxy.start(cluster),
      await cluster.newNamespace(),
      scratchDirectory(),
    ];
    const [clusterIP, address] = [cluster.newClusterIP(), cluster.newPodAddress()];
    await cluster.api.createAll(
      service(shop, 'web', { clusterIP }),
      headlessService(shop, 'job'),
      slice(shop, 'job', [endpoint(address, { hostname: 'first' })]),
      pod(shop, 'first', [address]),
    );
    const corefile = `. {\n ${PAGES}\n kubernetes cluster.local {\n kubeconfig ${proxy.kubeconfig()}\n pods verified\n ${option}\n }\n}`;
    const server = await DnsServer.start(corefile, { args: ['--state-dir', state] });
    await untilSaved(state, { namespaces: shop, services: `web.${shop}`, endpointslices: shop, pods: shop });
    const inShop = (name) => `${name}.${shop}.svc.cluster.local`;
    async function recreate() {
      const next = cluster.newClusterIP();
      await cluster.api.delete(service(shop, 'web'));
      await cluster.api.create(service(shop, 'web', { clusterIP: next }));
      await cluster.api.replace(slice(shop, 'job', []));
      return next;
    }
    return { proxy, state, server, shop, inShop, clusterIP, address, recreate };
  }

  it('answers as before while the API server refuses, says so, and then catches up', async () => {
    const { proxy, state, server, shop, inShop, clusterIP, address, recreate } =
      await start('startup_timeout 1h');
    proxy.refuse();
    await server.restart();
    await server.untilListening();
    await server.untilReady();
    const podName = `${address.replaceAll('.', '-')}.${shop}.pod.cluster.local`;
    const names = [inShop('web'), inShop('first.job'), podName, inShop('example.org'), inShop('second.job')];
    const answers = () => Promise.all(names.map((name) => marked(server, name)));
    const stale = [`${clusterIP} (3)`, `${address} (3)`, `${address} (3)`, 'NXDOMAIN (19)', 'NXDOMAIN (19)'];
    expect([await answers(), await answers()]).toEqual([stale, stale]);
    expect(await server.metric('truename_cluster_from_saved_state')).toBe(1);
    expect(await server.metric('truename_cluster_data_age_seconds', { kind: 'services' })).toBeGreaterThan(1);
    expect(savedText(state)).not.toContain(cluster.dns.token);

    const next = await recreate();
    proxy.accept();
    await expect.poll(() => server.metric('truename_cluster_from_saved_state'), { timeout: 60_000 }).toBe(0);
    await expect
      .poll(answers, { timeout: 60_000 })
      .toEqual([next, 'NXDOMAIN', address, 'NXDOMAIN', 'NXDOMAIN']);
  });

  it('never gives a saved address while the API server is only slow', async () => {
    const { proxy, server, inShop, recreate } = await start('startup_timeout 1h');
    await server.process.stop();
    const next = await recreate();
    proxy.inject(({ isWatch }) => !isWatch, { delay: 6000 }, 4);
    await server.restart();
    await server.untilListening();
    expect([await marked(server, inShop('web')), await marked(server, inShop('first.job'))]).toEqual([
      next,
      'NXDOMAIN',
    ]);
  });

  it("uses saved objects after startup_timeout, but not another pod's", async () => {
    const { proxy, server, inShop, clusterIP } = await start('startup_timeout 300ms');
    proxy.inject(() => true, { status: 503 }, Infinity);
    await server.restart();
    await server.untilListening();
    expect(await marked(server, inShop('web'))).toBe(`${clusterIP} (3)`);
    await server.restart({ TRUENAME_POD_UID: 'successor' });
    await server.untilListening();
    expect([await lookUp(server, inShop('web')), (await server.probe('ready')).status]).toEqual([
      'SERVFAIL',
      503,
    ]);
  });
});

describeWith(NAMESPACES, 'a Corefile that cannot start', () => {
  const GOOD = `. {\n ${PAGES}\n reload 2s 0s\n hosts names {\n reload 50ms\n fallthrough\n }\n import custom/*.override\n}`;
  const files = {
    names: '192.0.2.1 db.test\n',
    'custom/a.override':
      'template IN A {\n answer "{{ .Name }} 5 A 192.0.2.9"\n match ^other\n fallthrough\n}',
  };

  async function start() {
    const state = scratchDirectory();
    const server = await DnsServer.start(GOOD, { files, args: ['--state-dir', state] });
    await untilSaved(state, { corefile: 'db.test' });
    return { state, server, write: (name, text) => writeFileSync(join(server.directory, name), text) };
  }

  it.each([
    ['has a typo', ({ write }) => write('Corefile', '. {\n forwrad . 192.0.2.53\n}')],
    ['is empty', ({ write }) => write('Corefile', '')],
    ['is gone', ({ server }) => rmSync(join(server.directory, 'Corefile'))],
    ['imports a typo', ({ write }) => write('custom/b.override', 'forwrad')],
  ])('is replaced by the last good one, with its files, if it %s', async (_, spoil) => {
    const lab = await start();
    const { server } = lab;
    await server.process.stop();
    spoil(lab);
    rmSync(join(server.directory, 'custom/a.override'));
    for (const _restart of [1, 2]) {
      await server.restart();
      await server.untilListening();
      expect([await lookUp(server, 'db.test'), await lookUp(server, 'other.test')]).toEqual([
        '192.0.2.1',
        '192.0.2.9',
      ]);
    }
    await server.process.waitFor('its complaint', () =>
      /\[ERROR\].*the last good one serves/.test(server.process.output),
    );
    expect(await server.metric('coredns_reload_failed_total')).toBeGreaterThan(0);
    expect(await server.metric('truename_corefile_last_good')).toBe(1);
  });

  it('serves a data file that is gone, follows it when it is back, and yields to the mended Corefile', async () => {
    const { server, write } = await start();
    await server.process.stop();
    write('Corefile', '. {\n forwrad\n}');
    rmSync(join(server.directory, 'names'));
    await server.restart();
    await server.untilListening();
    expect(await lookUp(server, 'db.test')).toBe('192.0.2.1');
    const doctor = await new Child(
      [
        ...TRUENAME,
        'doctor',
        '--metrics',
        `http://127.0.0.1:${server.ports.metrics}/metrics`,
        '--conf',
        'Corefile',
      ],
      { cwd: server.directory },
    ).exited;
    expect(doctor.stdout.replace(/\s+/g, ' ')).toContain('serves the last good one');
    write('names', '192.0.2.2 db.test\n');
    await expect.poll(() => lookUp(server, 'db.test'), { timeout: 30_000 }).toBe('192.0.2.2');
    write('Corefile', GOOD);
    await expect.poll(() => server.metric('truename_corefile_last_good'), { timeout: 30_000 }).toBe(0);
  });

  it("still fails in another pod, and with another user's state", async () => {
    const { state, server, write } = await start();
    write('Corefile', '. {\n forwrad\n}');
    await server.restart({ TRUENAME_POD_UID: 'successor' });
    expect((await server.process.exited).status).toBe(1);
    const path = join(state, 'truename-state');
    for (const name of readdirSync(path)) chownSync(join(path, name), 4242, 4242);
    await server.restart();
    expect(await server.process.exited).toMatchObject({
      status: 1,
      stdout: expect.stringContaining('it belongs to another user'),
    });
  });
});
