import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { startUpstreamIn } from '../lab/dns-pod.ts';
import { TRUENAME } from '../lab/dns-server.ts';
import { httpRequest, metricIn } from '../lab/http.ts';
import { deadRelayFlags, LOCAL_ADDRESSES, LoneNode, whoAnswers } from '../lab/lone-node.ts';
import { outcomeOf } from '../lab/lookups.ts';
import { NODE_SITE, RESOLVER } from '../lab/node-site.ts';
import { releaseLater, scratchDirectory } from '../lab/resources.ts';
import { SteadyLoad, tally } from '../lab/steady-load.ts';
import { describeWith } from '../lab/suite.ts';
import { ask } from '../support/dns-client.ts';
import { answering } from '../support/mock-upstream.ts';

const [LOCAL] = LOCAL_ADDRESSES;
const STALLABLE = [process.execPath, '--import', join(import.meta.dirname, '../lab/stall.mjs'), TRUENAME[1]];
const UNSYNCED_TEMPLATE = `.:53 {
  bind __PILLAR__LOCAL__DNS__
  health
  ready
  kubernetes cluster.local {
    startup_timeout 10ms
  }
}`;

const get = ({ node }: LoneNode, url: string, options = {}) =>
  node.namespace.inside(() => httpRequest(url, options));

function loadOn(lone: LoneNode) {
  const askers = [lone.pod, lone.node].flatMap((client) =>
    lone.addresses.flatMap((address) =>
      [false, true].map((tcp) => () => whoAnswers(client, address, { tcp })),
    ),
  );
  const load = new SteadyLoad(askers, 25);
  releaseLater(() => load.stop());
  return load;
}

describeWith([...NODE_SITE, 'openssl'], "a node's server", () => {
  it('hands over to an overlapping process, in either direction, without losing a query', async () => {
    const lone = await LoneNode.create();
    const old = await lone.start();
    const load = loadOn(lone);

    const rolledBack = await lone.start();
    await load.proceed(50);
    expect((await rolledBack.stop('SIGTERM')).status).toBe(0);
    const successor = await lone.start();
    await load.proceed(50);
    // Connections made back to back keep some waiting in the old listener's queue at every moment.
    const rush = async () => {
      const outcomes = [];
      while (old.isRunning) outcomes.push(await whoAnswers(lone.pod, LOCAL, { tcp: true }));
      return outcomes;
    };
    const rushed = Promise.all(Array.from({ length: 32 }, rush));
    await load.proceed(50);
    expect((await old.stop('SIGTERM')).status).toBe(0);
    expect([...new Set((await rushed).flat())]).toEqual(['node']);
    await load.proceed(50);

    expect(Object.keys(tally(await load.stop()))).toEqual(['node']);
    expect(await lone.node.trackedQueries(lone.pod.addresses)).toEqual([]);
    await successor.stop('SIGTERM');
    expect(await lone.node.rules()).not.toContain('TRUENAME');
  }, 240_000);

  it('ends when it spins, as process 1 too, but not when it gets no CPU; the central servers take over', async () => {
    const [stuck, starved] = [await LoneNode.create(), await LoneNode.create()];
    const [init, plain] = await Promise.all([
      stuck.start([], { command: ['unshare', '--pid', '--fork', '--kill-child', ...STALLABLE] }),
      starved.start(),
    ]);

    plain.signal('SIGSTOP');
    process.kill(Number(readFileSync(`/proc/${init.pid}/task/${init.pid}/children`, 'utf8')), 'SIGURG');
    expect((await init.exited).status).toBe(14);
    for (const lone of [stuck, starved]) {
      expect(await lone.answerers(lone.node)).toEqual(['central']);
      expect(await lone.answerers(lone.pod)).toEqual(['central']);
    }

    plain.signal('SIGCONT');
    await expect.poll(() => starved.answerers(starved.pod)).toEqual(['node']);
  }, 240_000);

  it('has a Corefile that doctor accepts', async () => {
    const lone = await LoneNode.create();
    const admin = `-admin=${join(lone.directory, 'socket')}`;
    await lone.start([admin]);
    const report = await lone.node.namespace.run([...TRUENAME, 'doctor', admin]);
    expect(report).toMatch(/ok +truename accepts/);
  });

  it('follows the kube-dns ConfigMap by itself, and keeps its last valid settings', async () => {
    const lone = await LoneNode.create();
    await startUpstreamIn(lone.site.router.namespace, RESOLVER, answering('192.0.2.77'));
    const server = await lone.start();
    const stubbed = async (host = LOCAL) =>
      outcomeOf(await lone.pod.namespace.inside(() => ask({ host, port: 53 }, 'db.corp.example')));
    expect(await stubbed()).toBe('192.0.2.1');

    writeFileSync(join(lone.directory, 'stubDomains'), `{"corp.example": ["${RESOLVER}"]}`);
    await expect.poll(stubbed, { interval: 200 }).toBe('192.0.2.77');
    expect(await stubbed(lone.node.addresses[0])).toBe('192.0.2.77');
    expect(readFileSync(join(lone.directory, 'Corefile'), 'utf8')).toContain('corp.example:53 {');

    writeFileSync(join(lone.directory, 'stubDomains'), '{"corp.example": ["not an address"]}');
    server.signal('SIGUSR1');
    await expect.poll(() => server.output.match(/Reloading complete/g)).toHaveLength(2);
    expect(server.output).toContain('"not an address" is not an IP address');
    expect(await stubbed()).toBe('192.0.2.77');
    const { body } = await get(lone, 'http://127.0.0.1:9353/metrics');
    expect(metricIn(body, 'coredns_nodecache_setup_errors_total', { errortype: 'configmap' })).toBe(1);
  });

  it('leaves queries with the central servers while it waits for a relay, and if ended then', async () => {
    const lone = await LoneNode.create();
    writeFileSync(join(lone.directory, 'Corefile.base'), UNSYNCED_TEMPLATE);
    const server = lone.launch(deadRelayFlags());
    await expect.poll(() => server.output).toContain('not listening');
    // A failed liveness probe would end it for nothing.
    expect((await get(lone, `http://${LOCAL}:8080/health`)).status).toBe(200);
    expect((await get(lone, `http://${LOCAL}:8181/ready`)).status).toBe(503);
    expect(await lone.answerers(lone.node)).toEqual(['central']);
    expect(await lone.answerers(lone.pod)).toEqual(['central']);

    expect((await server.stop('SIGTERM')).status).toBe(0);
    expect(server.output).not.toContain('FATAL');
    expect(await lone.node.rules()).not.toContain('TRUENAME');
    expect(await lone.answerers(lone.node)).toEqual(['central']);
    expect(await lone.answerers(lone.pod)).toEqual(['central']);
  });

  it('touches nothing of a serving process while it cannot serve itself, and answers its own probes', async () => {
    const lone = await LoneNode.create();
    const [oldProbes, newProbes] = [scratchDirectory(), scratchDirectory()];
    await lone.start([`-probe-directory=${oldProbes}`]);
    const rules = await lone.node.allRules();
    writeFileSync(join(lone.directory, 'broken'), UNSYNCED_TEMPLATE);
    const broken = lone.launch([
      ...deadRelayFlags(),
      `-basecorefile=${join(lone.directory, 'broken')}`,
      `-probe-directory=${newProbes}`,
      '-clients=192.0.2.0/24',
    ]);
    await expect.poll(() => broken.output).toContain('the earlier process answers meanwhile');

    await expect.poll(() => readdirSync(oldProbes)).toEqual(['alive', 'ready']);
    await expect.poll(() => readdirSync(newProbes)).toEqual(['alive']);
    expect(await lone.node.namespace.run(['ss', '-Hlntup'])).not.toContain(`pid=${broken.pid},`);
    expect(await lone.node.allRules()).toBe(rules);
    await broken.stop('SIGTERM');
    expect(await lone.node.allRules()).toBe(rules);
    expect(await lone.answerers(lone.pod)).toEqual(['node']);
  });

  it('leaves queries with the central servers if its Corefile is broken', async () => {
    const lone = await LoneNode.create();
    writeFileSync(
      join(lone.directory, 'Corefile.base'),
      '.:53 {\n bind __PILLAR__LOCAL__DNS__\n nonsense\n}',
    );
    const { status, stdout } = await lone.launch().exited;
    expect([status, stdout]).toEqual([1, expect.stringContaining('Corefile.base:3')]);
    expect(await lone.answerers(lone.pod)).toEqual(['central']);
  });
});
