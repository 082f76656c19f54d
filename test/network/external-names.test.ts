import { beforeAll, expect, it } from 'vitest';
import { run } from '../lab/child.ts';
import { DnsServer, SERVER_COMMAND } from '../lab/dns-server.ts';
import { caughtUp, lookUp } from '../lab/lookups.ts';
import { endpoint, headlessService, pod, service, slice } from '../lab/objects.ts';
import { CONTROL_PLANE } from '../lab/programs.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { describeWith } from '../lab/suite.ts';

const NEEDS = [...CONTROL_PLANE, 'dig', ...SERVER_COMMAND.slice(0, 1)];

describeWith(NEEDS, '`k8s_external`, `autopath` and `transfer` on a real cluster', () => {
  const CLIENT = '127.0.5.1';
  let server: DnsServer;
  let shop: string;
  let blog: string;
  let webIP: string | undefined;
  let dbIP: string;

  beforeAll(async () => {
    const cluster = await sharedCluster();
    shop = await cluster.newNamespace();
    blog = await cluster.newNamespace('blog');
    dbIP = cluster.newPodAddress();
    webIP = (await cluster.api.create(service(blog, 'web', { externalIPs: ['192.0.2.80'] }))).spec?.clusterIP;
    await cluster.api.createAll(
      pod(shop, 'till', [CLIENT]),
      headlessService(shop, 'db'),
      slice(shop, 'db', [endpoint(dbIP, { hostname: 'db-0' })]),
    );
    server = await DnsServer.start(`. {
      bind 127.0.0.1
      ready {$READY}
      autopath @kubernetes
      k8s_external ext.test
      kubernetes cluster.local {
        kubeconfig ${cluster.kubeconfig()}
        pods verified
      }
      transfer cluster.local {
        to *
      }
    }`);
    await server.untilReady();
    await caughtUp(cluster, server);
  });

  it('names a Service by its external address', async () => {
    expect(await lookUp(server, `web.${blog}.ext.test`)).toBe('192.0.2.80');
    expect(await lookUp(server, `_http._tcp.web.${blog}.ext.test`, 'SRV')).toBe(
      `0 100 80 web.${blog}.ext.test.`,
    );
    expect(await lookUp(server, `web.${blog}.ext.test`, 'AAAA')).toBe('NODATA');
    expect(await lookUp(server, `${blog}.ext.test`)).toBe('NODATA');
    expect(await lookUp(server, `db.${shop}.ext.test`)).toBe('NXDOMAIN');
    expect(await lookUp(server, 'ext.test', 'NS')).toBe('ns1.dns.ext.test.');
  });

  it("completes a pod's search, and nobody else's", async () => {
    const name = `web.${blog}.${shop}.svc.cluster.local`;
    expect(await lookUp(server, name, 'A', { from: CLIENT })).toBe(
      `${webIP}, web.${blog}.svc.cluster.local.`,
    );
    expect(await lookUp(server, name, 'AAAA', { from: CLIENT })).toBe('NODATA');
    expect(await lookUp(server, name)).toBe('NXDOMAIN');
  });

  it('transfers the cluster zone to dig', async () => {
    const text = await run([
      'dig',
      '@127.0.0.1',
      '-p',
      `${server.ports.dns}`,
      '+noall',
      '+answer',
      'cluster.local',
      'AXFR',
    ]);
    const lines = text
      .trim()
      .replace(/[\t ]+/g, ' ')
      .split('\n');
    expect(lines[0]).toContain(' IN SOA ');
    expect(lines.at(-1)).toBe(lines[0]);
    expect(lines).toContain(`web.${blog}.svc.cluster.local. 5 IN A ${webIP}`);
    expect(lines).toContain(`db-0.db.${shop}.svc.cluster.local. 5 IN A ${dbIP}`);
  });
});
