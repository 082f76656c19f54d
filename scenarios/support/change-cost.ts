import { setTimeout as sleep } from 'node:timers/promises';
import type { ControlPlane } from '../../test/lab/control-plane.ts';
import type { DnsServer } from '../../test/lab/dns-server.ts';
import { caughtUp } from '../../test/lab/lookups.ts';
import { service } from '../../test/lab/objects.ts';
import { slicesOfSeeded, writeToEtcd } from '../../test/lab/seed.ts';
import { range } from '../../test/lab/waiting.ts';

const CHANGES = 400;
const ROUNDS = 3;
/** Slow enough that the API server does not drop the watch. */
const PAUSE = 5;

/**
 * Makes a headless Service of so many pods, flips one pod's readiness in one slice of 100 again and
 * again, and gives the server's CPU time for each change in milliseconds. The best round counts.
 */
export async function costOfChange(plane: ControlPlane, server: DnsServer, pods: number): Promise<number> {
  const namespace = await plane.newNamespace();
  const endpoints = range(pods).map((index) => ({ pod: `worker-${index}`, address: plane.newPodAddress() }));
  const slices = slicesOfSeeded({ namespace, name: 'job', clusterIP: undefined, endpoints });
  await plane.api.create(service(namespace, 'job', { clusterIP: 'None' }));
  await writeToEtcd(plane, slices);
  const changing = slices.slice(0, 1);
  const costs: number[] = [];
  while (costs.length < ROUNDS) {
    await caughtUp(plane, server);
    const before = server.process.cpuSeconds();
    for (const change of range(CHANGES)) {
      Object.assign(changing[0]?.endpoints[0] ?? {}, { conditions: { ready: change % 2 === 1 } });
      await Promise.all([writeToEtcd(plane, changing), sleep(PAUSE)]);
    }
    await caughtUp(plane, server);
    costs.push((1000 * (server.process.cpuSeconds() - before)) / CHANGES);
  }
  return Math.min(...costs);
}
