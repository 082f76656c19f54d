import { mkdirSync, renameSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { makeReply } from '../../src/chain/reply.ts';
import { httpRequest } from '../lab/http.ts';
import { ask, dataOf } from '../support/dns-client.ts';
import { freePort } from '../support/free-port.ts';
import { ManualClock } from '../support/manual-clock.ts';
import { scripted } from '../support/scripted-plugin.ts';
import { startServer } from '../support/test-server.ts';

const withHost = (address, ...lines) =>
  `. {\n${lines.join('\n')}\nhosts /dev/null {\n${address} a.example\n}\n}\n`;
const addressOf = async (server) => dataOf((await server.ask('a.example')).answer).join();

describe('a reload', () => {
  it('keeps the old configuration and its endpoints through a broken Corefile', async () => {
    const clock = new ManualClock();
    const port = await freePort();
    const lines = [
      'reload 2s',
      ...['health', 'ready', 'prometheus'].map((name) => `${name} 127.0.0.1:${port}`),
    ];
    const service =
      'apiVersion: v1\nkind: Service\nmetadata: {name: web, namespace: shop}\nspec: {clusterIP: 10.96.0.9}\n';
    const corefile = (hosts, extra = '') =>
      `. {\n${lines.join('\n')}\n${extra}\nhosts /dev/null {\n${hosts}\nfallthrough\n}\nkubernetes cluster.local {\nmanifests m\n}\n}`;
    const server = await startServer(corefile(''), { clock, files: { 'm/web.yaml': service } });
    async function expectServing() {
      const pages = await Promise.all(
        ['health', 'ready', 'metrics'].map((page) => httpRequest(`http://127.0.0.1:${port}/${page}`)),
      );
      expect(pages.map(({ status }) => status)).toEqual([200, 200, 200]);
      expect(dataOf((await server.ask('web.shop.svc.cluster.local')).answer)).toEqual(['10.96.0.9']);
    }
    const pollAfterPause = (probe) => expect.poll(() => clock.advance(500).then(expectServing).then(probe));

    server.writeFile('Corefile', corefile('', 'nonsense'));
    await pollAfterPause(() => server.runtime.metric('coredns_reload_failed_total')).toBeGreaterThan(0);
    expect(server.runtime.logLines.join('\n')).toMatch(
      /Restart failed: .*Corefile:6: nonsense: unknown directive/,
    );
    server.writeFile('Corefile', corefile('192.0.2.1 a.example'));
    await pollAfterPause(() => addressOf(server)).toBe('192.0.2.1');
    await expectServing();
  });

  it("follows an import through a ConfigMap's symlink swap, and not a change of layout", async () => {
    const clock = new ManualClock();
    const files = {
      'v1/zone': withHost('192.0.2.1', 'reload 2s'),
      'v2/zone': withHost('192.0.2.2', 'reload 2s'),
    };
    const server = await startServer('import v1/zone', { clock, files });
    const at = (path) => join(server.directory, path);
    mkdirSync(at('map'));
    symlinkSync('../v1', at('map/..data'));
    symlinkSync('..data/zone', at('map/zone'));
    server.writeFile('Corefile', '# moved\n\nimport map/zone\n');
    await clock.advance(10_000);
    expect(server.runtime.logLines).not.toContain('[INFO] Reloading');
    symlinkSync('../v2', at('map/..next'));
    renameSync(at('map/..next'), at('map/..data'));
    await expect.poll(() => clock.advance(3000).then(() => addressOf(server))).toBe('192.0.2.2');
    expect(server.runtime.metric('coredns_reload_version_info')).toBe(1);
  });

  it('moves between a wildcard and one address of the same port', async () => {
    const server = await startServer(withHost('192.0.2.1'));
    const other = { host: '127.0.0.2', port: server.port };
    expect(await server.reload(withHost('192.0.2.2', 'bind 127.0.0.1'))).toBe(true);
    expect(await addressOf(server)).toBe('192.0.2.2');
    await expect(ask(other, 'a.example')).rejects.toThrow(/ECONNREFUSED/);
    expect(await server.reload(withHost('192.0.2.3'))).toBe(true);
    expect(dataOf((await ask(other, 'a.example')).answer)).toEqual(['192.0.2.3']);
  });

  it('is undone whole if a port cannot be bound', async () => {
    const clock = new ManualClock();
    const [taken, health] = [await startServer(withHost('192.0.2.9')), await freePort()];
    const server = await startServer(withHost('192.0.2.1'), { clock });
    const timers = clock.pendingTimers;
    const next = `${withHost('192.0.2.2', `health 127.0.0.1:${health}`)}b:${taken.port} {\nwhoami\n}`;
    expect(await server.reload(next)).toBe(false);
    expect(await addressOf(server)).toBe('192.0.2.1');
    await expect(httpRequest(`http://127.0.0.1:${health}/health`)).rejects.toThrow(/ECONNREFUSED/);
    expect(clock.pendingTimers).toBe(timers);
  });

  it('lets the old configuration answer its waiting queries, and stores none of them for the new', async () => {
    let release;
    const plugins = scripted((_query, trail) => {
      trail.dependOnConfiguration();
      return new Promise((resolve) => {
        release = () => resolve(makeReply('scripted', {}));
      });
    });
    const server = await startServer('. {\nscripted\n}', { plugins });
    const waiting = addressOf(server);
    await expect.poll(() => release).toBeDefined();
    await server.reload(withHost('192.0.2.2'));
    release();
    expect([await waiting, await addressOf(server)]).toEqual(['', '192.0.2.2']);
  });

  it('carries a shared resource over, and closes it after its last user', async () => {
    const events = [];
    const open = () => {
      events.push('open');
      return { close: () => events.push('close') };
    };
    const plugins = [{ name: 'keeper', before: 'whoami', configure: () => (host) => host.share('it', open) }];
    const server = await startServer('a {\nkeeper\n}\nb {\nkeeper\n}', { plugins });
    await server.reload('c {\nkeeper\n}');
    expect(events).toEqual(['open']);
    await server.reload('c {\nwhoami\n}');
    expect(events).toEqual(['open', 'close']);
  });
});
