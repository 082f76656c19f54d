import { Agent } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { kubeadmCorefile, POD_ADDRESS, startDnsPod } from '../lab/dns-pod.ts';
import { httpRequest } from '../lab/http.ts';
import { lookUp } from '../lab/lookups.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { describeServer, unlikeCoreDns } from './suite.ts';

const API_SERVICE = 'kubernetes.default.svc.cluster.local';

describeServer('the server as a pod', () => {
  it('answers its probes, counts queries, and is reached by the system resolver', async () => {
    const { server, namespace } = await startDnsPod((await sharedCluster()).dns);
    expect(await server.probe('health')).toEqual({ status: 200, body: 'OK' });
    expect(await server.probe('ready')).toEqual({ status: 200, body: 'OK' });

    for (const tcp of [false, false, true]) await server.ask(API_SERVICE, 'SRV', { tcp });
    const labels = { server: 'dns://:53', zone: '.', family: '1', type: 'SRV' };
    const counted = (proto: string) => server.metric('coredns_dns_requests_total', { ...labels, proto });
    await expect.poll(async () => [await counted('udp'), await counted('tcp')]).toEqual([2, 1]);

    const short = await namespace.run(['dig', '+short', '@::1', API_SERVICE]);
    expect(short).toBe('10.96.0.1\n');
  });

  unlikeCoreDns('cannot read `disable` before 1.10.0')("starts on kubeadm's newer Corefile", async () => {
    const cache = 'cache 30 {\n disable success cluster.local\n disable denial cluster.local\n}';
    const started = startDnsPod((await sharedCluster()).dns, { corefile: kubeadmCorefile({ cache }) });
    expect(await started.then(({ server }) => lookUp(server, API_SERVICE), String)).toBe('10.96.0.1');
  });

  it('after SIGTERM it serves through the lame duck period', async () => {
    const corefile = kubeadmCorefile().replace('lameduck 5s', 'lameduck 10m');
    const { server } = await startDnsPod((await sharedCluster()).dns, { corefile });
    server.process.signal('SIGTERM');
    await expect.poll(() => server.process.output).toContain('Going into lameduck mode');
    for (let round = 0; round < 10; round++) {
      expect((await server.probe('health')).status).toBe(200);
      expect(await lookUp(server, API_SERVICE)).toBe('10.96.0.1');
      expect(await lookUp(server, API_SERVICE, 'A', { tcp: true })).toBe('10.96.0.1');
      await sleep(200);
    }
    server.process.signal('SIGKILL');
  });

  it('exits with 0 once the lame duck period is over', async () => {
    const { server } = await startDnsPod((await sharedCluster()).dns);
    const signalledAt = performance.now();
    server.process.signal('SIGTERM');
    expect((await server.process.exited).status).toBe(0);
    expect(performance.now() - signalledAt).toBeGreaterThanOrEqual(5000);
  });

  it('readiness ends with SIGTERM', async () => {
    const corefile = kubeadmCorefile().replace('lameduck 5s', 'lameduck 10m');
    const { server } = await startDnsPod((await sharedCluster()).dns, { corefile });
    const agent = new Agent({ keepAlive: true });
    const isReady = (options = {}) =>
      server
        .reach(() => httpRequest(`http://${POD_ADDRESS}:8181/ready`, options))
        .then(({ status }) => status === 200)
        .catch(() => false);
    expect(await isReady({ agent })).toBe(true);

    server.process.signal('SIGTERM');
    await expect.poll(isReady, { timeout: 5000 }).toBe(false);
    expect(await isReady({ agent })).toBe(false);
    expect((await server.probe('health')).status).toBe(200);
  });
});
