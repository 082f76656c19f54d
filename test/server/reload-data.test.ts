import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { writeKubeconfig } from '../lab/api-access.ts';
import { FaultProxy } from '../lab/fault-proxy.ts';
import { namespaceObject, service } from '../lab/objects.ts';
import { CONTROL_PLANE } from '../lab/programs.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { describeWith } from '../lab/suite.ts';
import { FedCluster, gistOf } from '../support/fed-cluster.ts';
import { ManualClock } from '../support/manual-clock.ts';
import { startServer } from '../support/test-server.ts';

const WEB = 'web.shop.svc.cluster.local';
const OBJECTS = [namespaceObject('shop'), service('shop', 'web', { clusterIP: '10.96.0.9' })];
const withPods = (mode, ttl = 5) => `. {\nkubernetes cluster.local {\npods ${mode}\nttl ${ttl}\n}\n}`;

async function startSynced() {
  const clock = new ManualClock();
  const cluster = new FedCluster();
  const starting = startServer(withPods('insecure'), { clock, provisions: cluster.provisions });
  await expect.poll(() => cluster.feeds.size).toBe(1);
  await cluster.relist(OBJECTS);
  const server = await starting;
  const ttl = async () => (await server.ask(WEB)).answer[0]?.ttl;
  async function outcomeOf(reloading) {
    let outcome;
    void reloading.then((result) => (outcome = result));
    await expect.poll(() => clock.advance(1000).then(() => outcome)).toBeDefined();
    return outcome;
  }
  return { cluster, server, ttl, outcomeOf };
}

describe('a reload that needs other cluster data', () => {
  it('fails while the data is missing, leaves the old answers, and ends when the data comes', async () => {
    const { cluster, server, ttl, outcomeOf } = await startSynced();
    expect(await outcomeOf(server.reload(withPods('verified', 7)))).toBe(false);
    expect(await ttl()).toBe(5);
    expect(server.runtime.metric('coredns_reload_failed_total')).toBe(1);
    expect(server.runtime.logLines.join('\n')).toMatch(/Restart failed: still waiting for .*pods/);
    expect(server.runtime.logLines.join('\n')).not.toContain('Reloading complete');

    expect(await outcomeOf(server.server.reload())).toBe(false);
    await cluster.relist(OBJECTS);
    await expect.poll(ttl).toBe(7);
    // Each attempt went on with the list that the first had begun.
    expect(cluster.opened).toBe(2);
    await expect.poll(() => cluster.feeds.size).toBe(1);
  });

  it('gives way to the next edit at once, and then stops watching', async () => {
    const { cluster, server, ttl } = await startSynced();
    const first = server.reload(withPods('verified', 7));
    await expect.poll(() => cluster.feeds.size).toBe(2);
    expect(await server.reload(withPods('insecure', 9))).toBe(true);
    expect(await first).toBe(false);
    expect([await ttl(), cluster.feeds.size]).toEqual([9, 1]);
    expect(server.runtime.metric('coredns_reload_failed_total')).toBe(0);
  });

  it('does not hold up the shutdown', async () => {
    const { cluster, server } = await startSynced();
    const reloading = server.reload(withPods('verified'));
    await expect.poll(() => cluster.feeds.size).toBe(2);
    await server.server.shutDown();
    expect([await reloading, cluster.feeds.size]).toEqual([false, 0]);
  });
});

describe('a reload with a data file that has gone bad', () => {
  const ZONE = '@ 60 SOA ns root 1 2 3 4 5\na 60 A 192.0.2.1\n';
  const directives = {
    hosts: ['hosts data/db.example', '192.0.2.1 a.example\n'],
    file: ['file data/db.example example', ZONE],
    auto: ['auto example {\ndirectory data\n}', ZONE],
  };
  const remove = (server) => rmSync(join(server.directory, 'data'), { recursive: true });

  it.each([
    ['hosts', 'is gone', remove],
    ['hosts', 'is too large', (server) => server.writeFile('data/db.example', '\n'.repeat(17 << 20))],
    ['file', 'is gone', remove],
    ['auto', 'is gone', remove],
    ['auto', 'has an error', (server) => server.writeFile('data/db.example', 'a 60 A nonsense\n')],
  ])('fails and keeps the records if that of %s %s', async (name, _, spoil) => {
    const [line, text] = directives[name];
    const server = await startServer(`. {\n${line}\n}`, { files: { 'data/db.example': text } });
    spoil(server);
    expect(await server.reload(`. {\nerrors\n${line}\n}`)).toBe(false);
    expect(gistOf(await server.ask('a.example'))).toBe('192.0.2.1');
    expect(server.runtime.logLines.join('\n')).toMatch(/Restart failed: .*data.* is still served/);
    expect(await server.reload('. {\nwhoami\n}')).toBe(true);
  });

  it('succeeds if the file never was there', async () => {
    const server = await startServer('. {\nhosts absent\n}');
    expect(await server.reload('. {\nerrors\nhosts absent\n}')).toBe(true);
  });
});

describeWith(CONTROL_PLANE, 'a reload to "pods verified" while pods may not be listed', () => {
  it('leaves every Service answered, and takes effect once they may', async () => {
    const cluster = await sharedCluster();
    const proxy = await FaultProxy.start(cluster);
    const allow = proxy.inject(({ resource }) => resource === 'pods', { status: 403 }, Infinity);
    const corefile = (mode) =>
      `. {\nkubernetes cluster.local {\nkubeconfig ${writeKubeconfig(proxy.dns)}\npods ${mode}\n}\n}`;
    const server = await startServer(corefile('insecure'));
    const answers = () =>
      Promise.all(
        ['kubernetes.default.svc', '10-1-2-3.default.pod'].map(async (name) =>
          gistOf(await server.ask(`${name}.cluster.local`)),
        ),
      );
    await expect.poll(answers).toEqual(['10.96.0.1', '10.1.2.3']);
    expect(await server.reload(corefile('verified'))).toBe(false);
    expect(await answers()).toEqual(['10.96.0.1', '10.1.2.3']);
    allow();
    await expect.poll(answers).toEqual(['10.96.0.1', 'NXDOMAIN']);
  });
});
