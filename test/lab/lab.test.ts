import { existsSync, readFileSync } from 'node:fs';
import { get } from 'node:https';
import { expect, it } from 'vitest';
import { ask, rcodeOf } from '../support/dns-client.ts';
import { denying } from '../support/mock-upstream.ts';
import { urlOf } from './api-access.ts';
import { ApiClient } from './api-client.ts';
import { Child } from './child.ts';
import { startUpstreamIn } from './dns-pod.ts';
import { FaultProxy } from './fault-proxy.ts';
import { NetworkNamespace } from './namespace.ts';
import { service } from './objects.ts';
import { CONTROL_PLANE, NAMESPACES } from './programs.ts';
import { sharedCluster } from './shared-cluster.ts';
import { describeWith } from './suite.ts';
import { range } from './waiting.ts';

describeWith(['setpriv'], 'a child process', () => {
  it('dies with a parent that is killed outright', async () => {
    const script = `import { Child } from '${import.meta.dirname}/child.ts';
      const child = new Child(['sh', '-c', 'echo up; exec sleep 600']);
      await child.waitFor('start', () => child.output);
      console.log(child.pid);`;
    const parent = new Child([process.execPath, '--import=tsx', '--input-type=module', '--eval', script]);
    await parent.waitFor('process id', () => /^\d+\n/.test(parent.output));
    const stat = `/proc/${Number.parseInt(parent.output, 10)}/stat`;
    const isAlive = () => existsSync(stat) && !/\) Z /.test(readFileSync(stat, 'utf8'));
    expect(isAlive()).toBe(true);
    await parent.stop();
    await expect.poll(isAlive).toBe(false);
  });
});

describeWith(NAMESPACES, 'a network namespace', () => {
  it('has its own resolv.conf and no route out', async () => {
    const namespace = await NetworkNamespace.create({ resolvConf: 'nameserver 10.0.0.2\n' });
    expect(await namespace.run(['cat', '/etc/resolv.conf'])).toBe('nameserver 10.0.0.2\n');
    expect(await namespace.run(['ip', 'route'])).toBe('');
  });

  it('gets the sockets that are made inside it, also when calls overlap', async () => {
    const [one, other] = [await NetworkNamespace.create(), await NetworkNamespace.create()];
    await startUpstreamIn(one, '127.0.0.1', denying, 5300);
    await startUpstreamIn(other, '127.0.0.1', () => ({}), 5300);
    const replies = range(20).map((n) =>
      (n % 2 ? one : other).inside(() =>
        ask({ host: '127.0.0.1', port: 5300 }, 'a.test', 'A', { tcp: n > 9 }),
      ),
    );
    expect((await Promise.all(replies)).map(rcodeOf)).toEqual(
      range(20).map((n) => (n % 2 ? 'NXDOMAIN' : 'NOERROR')),
    );
  });
});

describeWith(CONTROL_PLANE, 'the control plane', () => {
  it("gives the DNS account kubeadm's role: list, and no get", async () => {
    const api = new ApiClient((await sharedCluster()).dns);
    expect(await api.list(service('default', ''))).not.toEqual([]);
    await expect(api.get(service('default', 'kubernetes'))).rejects.toHaveProperty('status', 403);
  });

  it('fails through the proxy as often as it is told to', async () => {
    const proxy = await FaultProxy.start(await sharedCluster());
    const list = () => new ApiClient(proxy.dns).list(service('default', ''));
    proxy.inject(() => true, { status: 429 });
    proxy.inject(() => true, { cutAfterBytes: 10 });
    await expect(list()).rejects.toHaveProperty('status', 429);
    await expect(list()).rejects.toThrow('aborted');
    proxy.refuse();
    await expect(list()).rejects.toThrow();
    proxy.accept();
    expect(await list()).not.toEqual([]);
  });

  it('keeps watch events back while lists are prompt', async () => {
    const cluster = await sharedCluster();
    const proxy = await FaultProxy.start(cluster);
    const ns = await cluster.newNamespace();
    const release = proxy.holdWatches();
    let events = '';
    const options = { ca: proxy.dns.ca, headers: { authorization: `Bearer ${proxy.dns.token}` } };
    get(
      `${urlOf(proxy.dns)}/api/v1/namespaces/${ns}/services?watch=1&resourceVersion=0`,
      options,
      (response) =>
        response
          .on('error', () => {})
          .on('data', (chunk) => {
            events += chunk;
          }),
    ).on('error', () => {});
    await expect.poll(() => proxy.openWatches).toHaveLength(1);
    await cluster.api.create(service(ns, 'web'));
    expect(await new ApiClient(proxy.dns).list(service(ns, ''))).toHaveLength(1);
    expect(events).toBe('');
    release();
    await expect.poll(() => events).toContain('"ADDED"');
  });
});
