import { beforeAll, describe, expect, it } from 'vitest';
import { Flag } from '../../src/wire/constants.ts';
import type { Cluster } from '../lab/cluster.ts';
import { kubeadmCorefile, startDnsPod } from '../lab/dns-pod.ts';
import type { DnsServer } from '../lab/dns-server.ts';
import { lookUp, reverseName } from '../lab/lookups.ts';
import { externalNameService, headlessService, pod, service } from '../lab/objects.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { waitFor } from '../lab/waiting.ts';
import { dataOf, linesOf } from '../support/dns-client.ts';
import { address, denying, type Script } from '../support/mock-upstream.ts';
import { describeServer, unlikeCoreDns } from './suite.ts';

const upstream: Script = ({ name }) =>
  name === 'www.example.net.' ? { answer: [address(name, '192.0.2.80')] } : denying();

const words = (lines: string[]) => lines.map((line) => line.split(/\s+/).join(' '));

describeServer('the Kubernetes DNS specification 1.1.0, with slices from the real controller', () => {
  let cluster: Cluster;
  let ns: string;
  let clusterIPs: string[];
  let pods: Record<'db-0' | 'db-1' | 'nameless' | 'unready', [string, string]>;

  beforeAll(async () => {
    cluster = await sharedCluster();
    const { api } = cluster;
    ns = await cluster.newNamespace();
    const dual = (): [string, string] => [cluster.newPodAddress(4), cluster.newPodAddress(6)];
    pods = { 'db-0': dual(), 'db-1': dual(), nameless: dual(), unready: dual() };
    const ipFamilyPolicy = 'RequireDualStack';
    const ports = [
      { name: 'https', port: 443, targetPort: 8443, protocol: 'TCP' },
      { name: 'stats', port: 8125, protocol: 'UDP' },
    ];
    const labels = { app: 'db' };
    clusterIPs = (await api.create(service(ns, 'web', { ipFamilyPolicy, ports }))).spec?.clusterIPs ?? [];
    const named = (hostname: string) => ({ labels, spec: { hostname, subdomain: 'db' } });
    await api.createAll(
      pod(ns, 'db-0', pods['db-0'], named('db-0')),
      pod(ns, 'db-1', pods['db-1'], named('db-1')),
      pod(ns, 'nameless', pods.nameless, { labels }),
      pod(ns, 'unready', pods.unready, { ...named('unready'), ready: false }),
      pod(ns, 'starting', [cluster.newPodAddress()], { labels: { app: 'starting' }, ready: false }),
      headlessService(ns, 'db', { ipFamilyPolicy, ports, selector: labels }),
      headlessService(ns, 'waiting', { selector: { app: 'starting' } }),
      headlessService(ns, 'eager', { selector: { app: 'starting' }, publishNotReadyAddresses: true }),
      service(ns, 'four', { ports: [{ port: 80 }] }),
      service(ns, 'six', { ipFamilies: ['IPv6'] }),
      externalNameService(ns, 'outside', 'www.example.net'),
    );
    for (const [name, count] of Object.entries({ db: 8, waiting: 1, eager: 1 })) {
      await waitFor(`the slices of ${name}`, async () => {
        return (await api.slicesOf(ns, name)).flatMap(({ endpoints }) => endpoints ?? []).length === count;
      });
    }
  });

  describe.each([
    { domain: 'cluster.local', tcp: false },
    { domain: 'cluster.local', tcp: true },
    { domain: 'k8s.corp.example', tcp: false },
  ])('in $domain, TCP $tcp', ({ domain, tcp }) => {
    let server: DnsServer;
    const svc = (name: string) => `${name}.${ns}.svc.${domain}.`;
    const ask = (name: string, type = 'A') => server.ask(name, type, { tcp });
    const outcome = (name: string, type = 'A') => lookUp(server, name, type, { tcp });
    const ready = (family: 0 | 1) =>
      [pods['db-0'], pods['db-1'], pods.nameless].map((each) => each[family]).sort();
    const dashed = (ip: string) => ip.replace(/[.:]/g, '-');

    beforeAll(async () => {
      ({ server } = await startDnsPod(cluster.dns, { corefile: kubeadmCorefile({ domain }), upstream }));
    });

    it('2.2: gives the schema version', async () => {
      expect(await outcome(`dns-version.${domain}`, 'TXT')).toBe('"1.1.0"');
    });

    it('2.3.1: gives the cluster IP of each family, with authority and the configured TTL', async () => {
      const reply = await ask(svc('web'));
      expect(words(linesOf(reply.answer))).toEqual([`${svc('web')} 30 IN A ${clusterIPs[0]}`]);
      expect(reply.flags & Flag.AA).toBeTruthy();
      expect(await outcome(svc('web'), 'AAAA')).toBe(clusterIPs[1]);
    });

    it('2.3.1: has no data in the family that a Service lacks', async () => {
      expect(await outcome(svc('four'), 'AAAA')).toBe('NODATA');
      expect(await outcome(svc('six'), 'A')).toBe('NODATA');
    });

    it("2.3.2: gives the Service's own port for each named port, with its addresses", async () => {
      const reply = await ask(svc('_https._tcp.web'), 'SRV');
      expect(dataOf(reply.answer)).toEqual([expect.stringMatching(`^0 \\d+ 443 ${svc('web')}$`)]);
      expect(dataOf(reply.additional)).toEqual(clusterIPs.toSorted());
      expect(await outcome(svc('_stats._udp.web'), 'SRV')).toMatch(` 8125 ${svc('web')}`);
    });

    it('2.3.2: has no SRV record under another protocol, another name or for an unnamed port', async () => {
      for (const name of ['_https._udp.web', '_ftp._tcp.web', '_http._tcp.four']) {
        expect(await outcome(svc(name), 'SRV')).toBe('NXDOMAIN');
      }
    });

    it('2.3.3: points each cluster IP back at the Service', async () => {
      expect(clusterIPs).toHaveLength(2);
      for (const ip of clusterIPs) expect(await outcome(reverseName(ip), 'PTR')).toBe(svc('web'));
    });

    it('2.4.1: gives every ready endpoint of a headless Service', async () => {
      expect(await outcome(svc('db'))).toBe(ready(0).join(', '));
      expect(await outcome(svc('db'), 'AAAA')).toBe(ready(1).join(', '));
    });

    it('2.4.1: names each ready endpoint, by its hostname or else its address', async () => {
      expect(await outcome(svc('db-1.db'))).toBe(pods['db-1'][0]);
      expect(await outcome(svc('db-1.db'), 'AAAA')).toBe(pods['db-1'][1]);
      expect(await outcome(svc(`${dashed(pods.nameless[0])}.db`))).toBe(pods.nameless[0]);
      expect(await outcome(svc(`${dashed(pods.nameless[1])}.db`), 'AAAA')).toBe(pods.nameless[1]);
      expect(await outcome(svc('unready.db'))).toBe('NXDOMAIN');
    });

    it('2.4.1: denies a headless Service without ready endpoints, unless it publishes the others', async () => {
      expect(await outcome(svc('waiting'))).toBe('NXDOMAIN');
      expect(await outcome(svc('eager'))).toMatch(/^10\.[\d.]+$/);
    });

    it("2.4.2: gives one SRV record for each endpoint's name, with the endpoint's port", async () => {
      const reply = await ask(svc('_https._tcp.db'), 'SRV');
      const hosts = ['db-0', 'db-1', ...pods.nameless.map(dashed)];
      expect(dataOf(reply.answer)).toEqual(hosts.map((host) => `0 16 8443 ${svc(`${host}.db`)}`).sort());
      expect(dataOf(reply.additional)).toEqual([...ready(0), ...ready(1)].sort());
    });

    it("2.4.3: points a ready endpoint's addresses back at its name", async () => {
      for (const ip of pods['db-0']) expect(await outcome(reverseName(ip), 'PTR')).toBe(svc('db-0.db'));
      expect(await outcome(reverseName(pods.unready[0]), 'PTR')).toBe('NXDOMAIN');
    });

    it('2.5: gives the CNAME of an ExternalName Service, and follows it', async () => {
      expect(await outcome(svc('outside'), 'CNAME')).toBe('www.example.net.');
      const { answer } = await ask(svc('outside'));
      expect(answer.map((record) => dataOf([record])[0])).toEqual(['www.example.net.', '192.0.2.80']);
    });

    it('matches any letter case, and keeps that of the question', async () => {
      const name = svc('db-0.db').toUpperCase();
      const reply = await ask(name);
      expect(reply.questions[0]?.name).toBe(name);
      expect(dataOf(reply.answer)).toEqual([pods['db-0'][0]]);
    });

    it("denies what does not exist with the zone's SOA", async () => {
      for (const name of [svc('none'), svc('none.db'), `web.none.svc.${domain}`, `none.${domain}`]) {
        const reply = await ask(name);
        expect(reply.rcode, name).toBe(3);
        expect(words(linesOf(reply.authority))).toEqual([
          expect.stringMatching(
            `^${domain}. 30 IN SOA ns.dns.${domain}. hostmaster.${domain}. \\d+ 7200 1800 86400 30$`,
          ),
        ]);
      }
    });

    unlikeCoreDns('expands wildcards before 1.9.0')('takes a star for an ordinary label', async () => {
      expect(await outcome(svc('*'))).toBe('NXDOMAIN');
    });

    it("sends outside names to the resolver in the pod's resolv.conf", async () => {
      expect(await outcome('www.example.net')).toBe('192.0.2.80');
      expect(await outcome('none.example.net')).toBe('NXDOMAIN');
    });
  });
});
