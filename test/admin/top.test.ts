import { join } from 'node:path';
import { expect, it, vi } from 'vitest';
import { Child, run } from '../lab/child.ts';
import { TRUENAME } from '../lab/dns-server.ts';
import { releaseLater, scratchDirectory } from '../lab/resources.ts';
import { describeWith } from '../lab/suite.ts';
import { range } from '../lab/waiting.ts';
import { answering } from '../support/mock-upstream.ts';
import { operate, operateHere, SHOP_FILES, upstreamWith, WEB_POD } from './support.ts';

const WEB = 'web.shop.svc.cluster.local.';

async function startShop(extra = '') {
  const upstream = await upstreamWith((query) =>
    query.name === 'broken.test.' ? { rcode: 2 } : answering()(query),
  );
  const corefile = `. {
    bind 127.0.0.1
    ${extra}
    acl dropped.test {
      drop
    }
    kubernetes cluster.local {
      manifests cluster
    }
    forward . ${upstream.address}
  }`;
  return { upstream, ...(await operate(corefile, { files: SHOP_FILES })) };
}

/** Adds up the rows of one list over all views. */
function sums(views, list) {
  const totals = {};
  for (const { count, ...row } of views.flatMap((view) => view[list].rows)) {
    const key = Object.values(row).join(' ');
    totals[key] = (totals[key] ?? 0) + count;
  }
  return totals;
}

describeWith([], 'truename top', () => {
  it.each(['', 'multisocket 2'])('counts every query once, from the table or the chain %s', async (extra) => {
    const { server, admin, upstream } = await startShop(extra);
    await server.ask(WEB);
    const top = new Child([
      ...TRUENAME,
      'top',
      '--json',
      '--count',
      '0',
      '--interval',
      '100ms',
      '--admin',
      admin.path,
    ]);
    const views = () =>
      top.output
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line));
    await top.waitFor('first view', () => views().length > 0);

    for (const _ of range(60)) await server.ask(WEB, 'A', { from: WEB_POD });
    for (const _ of range(3)) await server.ask('cart.shop.svc.cluster.local', 'A', { tcp: true });
    await server.ask(WEB, 'AAAA');
    await server.ask('broken.test');
    await expect(server.ask('dropped.test', 'A', { timeout: 50 })).rejects.toThrow();

    await expect
      .poll(() => sums(views(), 'clients'))
      .toEqual({ [`${WEB_POD} shop/web-abc`]: 60, '127.0.0.1': 6 });
    expect(sums(views(), 'names')[`${WEB} A`]).toBe(60);
    expect(sums(views(), 'denials')).toEqual({
      'cart.shop.svc.cluster.local. A NXDOMAIN': 3,
      [`${WEB} AAAA NODATA`]: 1,
    });
    expect(sums(views(), 'failures')).toEqual({ 'broken.test. A SERVFAIL': 1, 'dropped.test. A DROPPED': 1 });
    expect(views().at(-1).upstreams).toMatchObject([
      { address: upstream.address, milliseconds: expect.any(Number) },
    ]);
    const { metrics } = await admin.get('status', {});
    expect(metrics.find(({ labels }) => labels.result === 'hit').value).toBeGreaterThanOrEqual(60);

    await server.process.stop();
    expect(await top.exited).toMatchObject({ status: 3, stderr: expect.stringContaining('went away') });
  });

  it('prints one plain view into a pipe', async () => {
    const { run: command, upstream } = await startShop();
    const { status, stdout } = await command('top', '--interval', '0.1');
    expect(stdout).toMatch(/^[\d:]{8} UTC {2}queries 0\/s/);
    expect(stdout).toContain(`${upstream.address}  up`);
    expect(stdout).not.toContain('\x1b');
    expect(status).toBe(0);
  });

  it('takes its tap off the server when the last watcher leaves, and admits four', async () => {
    const { server, admin } = await operateHere('. {\n bind 127.0.0.1\n whoami\n}');
    const setTap = vi.spyOn(server.server, 'setTap');
    const watchers = range(4).map(() => admin.stream('top', { interval: 100, rows: 1 }));
    await Promise.all(watchers.map((watcher) => watcher.next()));
    await expect(admin.get('top', { interval: 100, rows: 1 })).rejects.toThrow('4 others already watch');
    expect(setTap).toHaveBeenLastCalledWith(expect.any(Function));
    for (const watcher of watchers) await watcher.return(undefined);
    await expect.poll(() => setTap.mock.lastCall).toEqual([undefined]);
  });
});

describeWith(['tmux'], 'truename top on a terminal', () => {
  it('fits the screen as that changes, and leaves it as it was', async () => {
    const { server, admin } = await startShop();
    const socket = join(scratchDirectory(), 'tmux');
    const tmux = (...args: string[]) => run(['tmux', '-u', '-f', '/dev/null', '-S', socket, ...args]);
    const script = 'echo earlier; env -u NO_COLOR -u CI "$@"; echo "exit $?"; sleep 60';
    const words = [...TRUENAME, 'top', '--interval', '300ms', '--admin', admin.path];
    await tmux('new-session', '-d', '-x', '100', '-y', '30', 'sh', '-c', script, 'sh', ...words);
    releaseLater(() => tmux('kill-session'));
    const names = [
      '\\027[2j.test',
      `${'long'.repeat(15)}.test`,
      ...range(30).map((index) => `n${index}.test`),
    ];
    const screen = async (...flags: string[]) => {
      await Promise.all(
        [...names, names[0], names[1]].map((name) => server.ask(name, 'A', { from: WEB_POD })),
      );
      return tmux('capture-pane', '-p', ...flags);
    };

    await expect.poll(screen).toMatch(/queries.*shop\/web-abc.*\\027\[2j\.test\..*UPSTREAM/s);
    expect(await screen('-e')).toContain('\x1b[36m');
    await tmux('resize-window', '-x', '50', '-y', '12');
    await expect.poll(screen).toMatch(/queries.*long\w*… +A\n.*UPSTREAM/s);
    await tmux('send-keys', 'q');
    await expect.poll(screen).toMatch(/^earlier\nexit 0\n\s*$/);
    expect(await tmux('display-message', '-p', '#{cursor_flag} #{alternate_on} #{wrap_flag}')).toBe(
      '1 0 1\n',
    );
  });
});
