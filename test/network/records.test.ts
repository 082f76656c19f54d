import { beforeAll, expect, it } from 'vitest';
import { Flag, RecordType } from '../../src/wire/constants.ts';
import type { Cluster } from '../lab/cluster.ts';
import { type DnsPod, POD_ADDRESS, startDnsPod } from '../lab/dns-pod.ts';
import { lookUp, outcomeOf, reverseName } from '../lab/lookups.ts';
import { endpoint, externalNameService, headlessService, service, slice } from '../lab/objects.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { range } from '../lab/waiting.ts';
import { dataOf } from '../support/dns-client.ts';
import { address, denying, type Script } from '../support/mock-upstream.ts';
import { describeServer, unlikeCoreDns } from './suite.ts';

const upstream: Script = ({ name }) =>
  name === 'big.example.net.'
    ? { answer: range(60).map((n) => address(name, `192.0.2.${n + 1}`)) }
    : denying();

describeServer("cluster records, on kubeadm's Corefile", () => {
  let cluster: Cluster;
  let dns: DnsPod;
  let ns: string;
  let webIP: string | undefined;
  const ips = new Map<string, string>();
  const ip = (key: string, family: 4 | 6 = 4) => {
    if (!ips.has(key)) ips.set(key, cluster.newPodAddress(family));
    return ips.get(key) as string;
  };
  const svc = (name: string) => `${name}.${ns}.svc.cluster.local.`;
  const outcome = (name: string, type = 'A') => lookUp(dns.server, name, type);
  const sql = { ports: [{ name: 'sql', port: 5432, protocol: 'TCP' }] };

  beforeAll(async () => {
    cluster = await sharedCluster();
    ns = await cluster.newNamespace();
    webIP = (await cluster.api.create(service(ns, 'web'))).spec?.clusterIP;
    const three = (key: string) => range(3).map((n) => endpoint(ip(`${key}${n}`)));
    await cluster.api.createAll(
      slice(ns, 'web', [endpoint(ip('web'), { hostname: 'web-0' })]),
      headlessService(ns, 'unnamed', sql),
      slice(ns, 'unnamed', three('unnamed'), { ports: [{ port: 5432, protocol: 'TCP' }] }),
      headlessService(ns, 'named', sql),
      slice(ns, 'named', three('named'), sql),
      headlessService(ns, 'db'),
      slice(ns, 'db', [
        endpoint(ip('db-0'), { hostname: 'db-0' }),
        endpoint(ip('db-1'), { hostname: 'db-1', ready: false }),
        endpoint(ip('db-2'), { hostname: 'db-2', terminating: true }),
      ]),
      slice(ns, 'db', [endpoint(ip('db-0 v6', 6), { hostname: 'db-0' })], { name: 'db-v6' }),
      headlessService(ns, 'back'),
      slice(ns, 'back', [endpoint(ip('shared'), { hostname: 'db-0' }), endpoint(ip('nameless'))]),
      service(ns, 'front'),
      slice(ns, 'front', [endpoint(ip('shared'))]),
      headlessService(ns, 'twice'),
      slice(ns, 'twice', [{ addresses: [ip('twice')] }]),
      slice(ns, 'twice', [{ addresses: [ip('twice')] }], { name: 'twice-1' }),
      headlessService(ns, 'portless', { ports: [] }),
      slice(ns, 'portless', [endpoint(ip('portless'))], { ports: [] }),
      externalNameService(ns, 'org', 'db.example.net'),
      externalNameService(ns, 'pay', 'big.example.net'),
      externalNameService(ns, 'alias', svc('web')),
      externalNameService(ns, 'dangling', svc('none')),
      externalNameService(ns, 'ping', svc('pong')),
      externalNameService(ns, 'pong', svc('ping')),
    );
    dns = await startDnsPod(cluster.dns, { upstream });
  });

  it('a port needs its name on the slice, not only on the Service', async () => {
    expect((await dns.server.ask(svc('_sql._tcp.unnamed'), 'SRV')).answer).toEqual([]);
    const records = dataOf((await dns.server.ask(svc('_sql._tcp.named'), 'SRV')).answer);
    expect(records).toEqual(Array(3).fill(expect.stringMatching(/^0 33 5432 /)));
    const addresses = await Promise.all(records.map((record) => outcome(record.split(' ')[3] as string)));
    expect(addresses.sort()).toEqual(
      range(3)
        .map((n) => ip(`named${n}`))
        .sort(),
    );
  });

  async function expectPointsBack(key: string, expected: unknown) {
    const targets = dataOf((await dns.server.ask(reverseName(ip(key)), 'PTR')).answer);
    expect(targets).toContainEqual(expected);
    for (const target of targets) expect(await outcome(target)).toBe(ip(key));
  }

  it('a pod behind two Services has a PTR record, and each target resolves back', () =>
    expectPointsBack('shared', svc('db-0.back')));

  it('a pod without a hostname has a PTR record too', () =>
    expectPointsBack('nameless', expect.stringContaining(`.${svc('back')}`)));

  unlikeCoreDns('gives the CNAME for names below it')('nothing lives below an ExternalName', async () => {
    expect(await outcome(svc('www.example.org'))).toBe('NXDOMAIN');
    expect(await outcome(svc('example.org'))).toBe('NXDOMAIN');
  });

  it('an ExternalName whose target is missing still gives its CNAME', async () => {
    expect(await outcome(svc('org'))).toBe('db.example.net.');
  });

  it('a long chased answer is truncated over UDP', async () => {
    const reply = await dns.server.ask(svc('pay'), 'A', { edns: false });
    expect(reply.size).toBeLessThanOrEqual(512);
    expect(reply.flags & Flag.TC).toBeTruthy();
  });

  it('a long chased answer is whole over TCP', async () => {
    const { answer } = await dns.server.ask(svc('pay'), 'A', { tcp: true, dnssecOk: true });
    expect(answer.map(({ type }) => type)).toEqual([RecordType.CNAME, ...Array(60).fill(RecordType.A)]);
  });

  it('the slices of two families do not displace each other', async () => {
    for (const name of [svc('db'), svc('db-0.db')]) {
      expect(await outcome(name)).toBe(ip('db-0'));
      expect(await outcome(name, 'AAAA')).toBe(ip('db-0 v6'));
    }
    for (const key of ['db-0', 'db-0 v6'])
      expect(await outcome(reverseName(ip(key)), 'PTR')).toBe(svc('db-0.db'));
  });

  it('endpoints that are unready or terminating have no records', async () => {
    expect(await outcome(svc('db'))).toBe(ip('db-0'));
    expect(await outcome(svc('db-1.db'))).toBe('NXDOMAIN');
    expect(await outcome(svc('db-2.db'))).toBe('NXDOMAIN');
  });

  it('takes an endpoint without conditions for ready, and gives it once though two slices hold it', async () => {
    expect(await outcome(svc('twice'))).toBe(ip('twice'));
  });

  it('names endpoints under a Service with a cluster IP too', async () => {
    expect(await outcome(svc('web-0.web'))).toBe(ip('web'));
  });

  it("gives every port, unnamed ones too, for SRV at the Service's name", async () => {
    expect(await outcome(svc('web'), 'SRV')).toBe(`0 100 80 ${svc('web')}`);
    const { answer } = await dns.server.ask(svc('unnamed'), 'SRV');
    expect(dataOf(answer)).toEqual(Array(3).fill(expect.stringMatching(/^0 33 5432 /)));
  });

  it("gives the targets' addresses for A at an SRV name", async () => {
    expect(await outcome(svc('_http._tcp.web'))).toBe(webIP);
    expect(await outcome(svc('_http._tcp.db'))).toBe(ip('db-0'));
  });

  it('forwards queries of other classes', async () => {
    await dns.server.ask('id.server', 'TXT', { class: 'CH' });
    expect(dns.upstream.queriesFor('id.server')).toHaveLength(1);
  });

  it('gives addresses and no SRV record for a Service without ports', async () => {
    expect(await outcome(svc('portless'))).toBe(ip('portless'));
    expect(await outcome(svc('portless'), 'SRV')).toBe('NODATA');
  });

  it('follows an ExternalName inside the cluster, and stops at a missing target or a loop', async () => {
    expect(await outcome(svc('alias'))).toBe(`${webIP}, ${svc('web')}`);
    expect(await outcome(svc('dangling'))).toBe('NODATA');
    expect(await outcome(svc('ping'))).toBe('NODATA');
  });

  it('has no data of other types at a name that exists', async () => {
    for (const type of ['TXT', 'MX', 'CNAME', 'SOA', 'NS', 'HTTPS']) {
      const reply = await dns.server.ask(svc('web'), type);
      expect(outcomeOf(reply), type).toBe('NODATA');
      expect(reply.authority.map((record) => record.type)).toEqual([RecordType.SOA]);
    }
  });

  unlikeCoreDns('denies names that have children')(
    'never denies a name with records at or below it',
    async () => {
      expect(await outcome(svc('_tcp.web'), 'SRV')).toBe('NODATA');
      expect(await outcome('dns-version.cluster.local')).toBe('NODATA');
      expect(await outcome(`${ns}.svc.cluster.local`, 'TXT')).toBe('NODATA');
    },
  );

  it('echoes any address under `pods insecure`, in a namespace that exists', async () => {
    expect(await outcome(`192-0-2-9.${ns}.pod.cluster.local`)).toBe('192.0.2.9');
    expect(await outcome(`2001-db8--9.${ns}.pod.cluster.local`, 'AAAA')).toBe('2001:db8::9');
    expect(await outcome('192-0-2-9.none.pod.cluster.local')).toBe('NXDOMAIN');
  });

  it('describes the zone at its apex', async () => {
    expect(await outcome('cluster.local', 'SOA')).toMatch(
      /^ns\.dns\.cluster\.local\. hostmaster\.cluster\.local\. \d{10} 7200 1800 86400 30$/,
    );
    // Another suite may have this pod's address behind a Service for a moment.
    await expect
      .poll(async () => [await outcome('cluster.local', 'NS'), await outcome('ns.dns.cluster.local')])
      .toEqual(['ns.dns.cluster.local.', expect.stringContaining(POD_ADDRESS)]);
    expect(await outcome('cluster.local')).toBe('NODATA');
  });

  it('lets an unknown reverse name fall through, and keeps cluster names from the upstream', async () => {
    expect(await outcome(reverseName('192.0.2.77'), 'PTR')).toBe('NXDOMAIN');
    expect(await outcome(svc('none'))).toBe('NXDOMAIN');
    expect(dns.upstream.queriesFor(reverseName('192.0.2.77'))).toHaveLength(1);
    expect(dns.upstream.queries.filter(({ name }) => name.endsWith('cluster.local.'))).toEqual([]);
  });
});
