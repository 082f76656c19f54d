import { promises as dns } from 'node:dns';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { operateHere } from '../../../test/admin/support.ts';
import { balancer, ingress } from '../../../test/lab/gateway-objects.ts';
import {
  endpoint,
  externalNameService,
  headlessService,
  namespaceObject,
  pod,
  service,
  slice,
} from '../../../test/lab/objects.ts';
import { linesOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { FedCluster, gistOf } from '../../../test/support/fed-cluster.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { address, answering, denying, startUpstream } from '../../../test/support/mock-upstream.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { findingsOf, podOf } from '../../../test/support/tenants.ts';
import { testRuntime } from '../../../test/support/test-runtime.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';
import { parseAddress } from '../../base/address.ts';
import { READINESS } from '../../chain/capabilities.ts';
import { KINDS, loadKind } from '../../cluster/kinds.ts';
import { ExtendedError, OptionCode, RecordType } from '../../wire/constants.ts';
import { makeRecord, nameData } from '../../wire/records.ts';
import { Audit, MAX_ZONES_OF_NAMESPACE } from './audit.ts';
import { POD_PATIENCE, PodWait } from './waiting-room.ts';

const [SHOP, TILL, BLOG, OPS, NEW, HOST] = [2, 3, 4, 5, 6, 7].map((host) => `127.0.0.${host}`);
const OBJECTS = [
  namespaceObject('shop', { tenant: 'a', tier: 'strict' }),
  namespaceObject('till', { tenant: 'a' }),
  namespaceObject('blog', { tenant: 'b' }),
  ...['ops', 'default'].map((name) => namespaceObject(name)),
  ...['shop', 'till', 'blog', 'ops', 'default'].map((name, index) =>
    service(name, 'web', { clusterIP: `10.96.0.${index + 2}` }),
  ),
  service('default', 'kubernetes', { clusterIP: '10.96.0.1' }),
  headlessService('blog', 'db'),
  slice('blog', 'db', [endpoint('10.1.0.1', { hostname: 'db-0' })]),
  externalNameService('shop', 'tunnel', 'secret.evil.test'),
  externalNameService('shop', 'pay', 'api.pay.test'),
  podOf('Deployment', 'shop', 'web', SHOP),
  pod('till', 'p', [TILL]),
  pod('blog', 'p', [BLOG]),
  pod('ops', 'p', [OPS]),
  pod('blog', 'agent', [HOST], { spec: { hostNetwork: true } }),
];
const web = (namespace) => `web.${namespace}.svc.cluster.local`;
const alias = (name, target) => makeRecord(name, RecordType.CNAME, 60, nameData(target));
const errorCodeOf = ({ edns }) =>
  edns.options.find(({ code }) => code === OptionCode.EXTENDED_ERROR)?.data.charCodeAt(1);

function outside(query) {
  const { name } = query;
  if (name === 'api.pay.test.')
    return { answer: [alias(name, 'edge.evil.test.'), address('edge.evil.test.', '192.0.2.9')] };
  if (name === 'mirror.test.')
    return { answer: [alias(name, `${web('blog')}.`), address(`${web('blog')}.`, '10.96.0.4')] };
  return /(?:\.arpa|\.internal)\.$/.test(name) ? denying() : answering()(query);
}

async function start(lines, more = '', objects = OBJECTS) {
  const clock = new ManualClock();
  const cluster = new FedCluster(objects);
  const upstream = await startUpstream(outside);
  const forward = `forward . ${upstream.address}`;
  const corefile = `. {
    policy {
      ${lines.join('\n')}
    }
    kubernetes cluster.local in-addr.arpa {
      pods insecure
      fallthrough in-addr.arpa
    }
    cache 30
    ${forward}
    ${more}
  }
  stub.test {\n ${forward}\n}`;
  const { server, run } = await operateHere(corefile, { clock, provisions: cluster.provisions });
  const gist = async (from, name, type?) => gistOf(await server.ask(name, type, { from }));
  const denials = (labels) => server.runtime.metric('truename_policy_denials_total', labels);
  return { clock, cluster, upstream, server, run, gist, denials, corefile };
}

beforeAll(() => Promise.all(KINDS.map(loadKind)));

describe('k8s_gateway', () => {
  const LB = '198.51.100.1';

  test("gives no hidden namespace's host, parent or cluster IP, and follows changes", async () => {
    const [own, others] = ['shop', 'blog'].map((name) => ingress(name, 'a', [`${name}.apps.gw.test`], [LB]));
    const { cluster, gist } = await start(['tenants tenant'], 'k8s_gateway gw.test {\n cluster_ips\n}', [
      ...OBJECTS,
      others,
      balancer('blog', 'edge', [LB], { clusterIP: '10.96.1.1' }),
    ]);
    async function expectSeen(from, expected) {
      for (let round = 0; round < 2; round++) {
        const names = ['apps', 'blog.apps', 'shop.apps'].map((name) => gist(from, `${name}.gw.test`));
        expect((await Promise.all(names)).join(' ')).toBe(expected);
      }
    }
    await expectSeen(BLOG, 'NODATA 10.96.1.1 NXDOMAIN');
    await expectSeen(SHOP, 'NXDOMAIN NXDOMAIN NXDOMAIN');
    cluster.put(own);
    await expectSeen(SHOP, `NODATA NXDOMAIN ${LB}`);
    await expectSeen(HOST, 'NODATA 10.96.1.1 10.96.1.1');
    cluster.remove(own);
    await expectSeen(SHOP, 'NXDOMAIN NXDOMAIN NXDOMAIN');
  });

  test("asks the system's resolver for no name that is hidden or forbidden", async () => {
    const lookUp = vi.spyOn(dns, 'lookup').mockResolvedValue([{ address: LB, family: 4 }] as never);
    const targets = { a: 'lb.evil.test', b: web('blog'), c: 'lb.pay.test' };
    const { provisions } = new FedCluster([
      ...OBJECTS,
      ...Object.entries(targets).map(([name, target]) => ingress('shop', name, [name], [target])),
    ]);
    const corefile = 'gw.test {\n policy {\n tenants tenant\n deny shop evil.test\n}\n k8s_gateway\n}';
    const server = await startServer(corefile, { provisions });
    const gists = [];
    for (const name of Object.keys(targets))
      gists.push(gistOf(await server.ask(`${name}.gw.test`, 'A', { from: SHOP })));
    expect(gists).toEqual(['NODATA', 'NODATA', LB]);
    expect(lookUp.mock.calls.map(([name]) => name)).toEqual(['lb.pay.test']);
  });
});

describe('tenants', () => {
  const TENANTS = ['tenants tenant', 'shared ops'];

  test('see themselves, their own kind and what is shared', async () => {
    const { gist, denials } = await start(TENANTS);
    const seenBy = async (from) => {
      const seen = [];
      for (const name of ['shop', 'till', 'blog', 'ops', 'default'])
        if ((await gist(from, web(name))) !== 'NXDOMAIN') seen.push(name);
      return seen.join(' ');
    };
    for (let round = 0; round < 2; round++) {
      expect(await seenBy(SHOP)).toBe('shop till ops');
      expect(await seenBy(BLOG)).toBe('blog ops');
      for (const from of [OPS, HOST, '127.0.0.1'])
        expect(await seenBy(from)).toBe('shop till blog ops default');
    }
    expect(await gist(SHOP, 'kubernetes.default.svc.cluster.local')).toBe('10.96.0.1');
    expect(await gist(SHOP, '1.0.96.10.in-addr.arpa', 'PTR')).toBe('kubernetes.default.svc.cluster.local.');
    expect(await gist(SHOP, 'default.svc.cluster.local')).toBe('NODATA');
    expect(await gist(SHOP, '10-1-0-1.default.pod.cluster.local')).toBe('NXDOMAIN');
    expect(denials({ namespace: 'blog', reason: 'hidden', action: 'refused' })).toBe(6);
  });

  test('follow a label at once', async () => {
    const { cluster, gist } = await start(TENANTS);
    const both = async () => [await gist(SHOP, web('blog')), await gist(BLOG, web('shop'))];
    expect(await both()).toEqual(['NXDOMAIN', 'NXDOMAIN']);
    cluster.put(namespaceObject('blog', { tenant: 'a' }));
    expect(await both()).toEqual(['10.96.0.4', '10.96.0.2']);
    cluster.put(namespaceObject('shop', { tenant: '' }), namespaceObject('blog', { tenant: '' }));
    expect(await both()).toEqual(['NXDOMAIN', 'NXDOMAIN']);
  });

  test("learn nothing from an upstream's or the cache's reply, or from local data", async () => {
    const { gist } = await start(TENANTS, `hosts {\n 10.96.0.4 old.blog.svc.cluster.local\n fallthrough\n}`);
    for (const name of ['mirror.test', 'old.blog.svc.cluster.local']) {
      for (let round = 0; round < 2; round++) {
        expect(await gist(BLOG, name)).toContain('10.96.0.4');
        expect(await gist(SHOP, name)).toBe('NXDOMAIN');
      }
    }
  });

  test('learn nothing of a clusterset name that falls through', async () => {
    const { gist, upstream } = await start(TENANTS, 'multicluster set.test {\n fallthrough\n}');
    expect(await gist(SHOP, 'far.blog.svc.set.test')).toBe('NXDOMAIN');
    expect(upstream.queries).toEqual([]);
    expect(await gist(BLOG, 'far.blog.svc.set.test')).toBe('192.0.2.1');
    expect(await gist(SHOP, 'far.blog.svc.set.test')).toBe('NXDOMAIN');
  });

  test('hide nothing without the line', async () => {
    const { gist } = await start(['allow shop pay.test']);
    for (const from of [SHOP, NEW]) expect(await gist(from, web('blog'))).toBe('10.96.0.4');
  });
});

describe('an outside name', () => {
  const RULES = [
    'allow shop pay.test',
    'allow tier=strict ok.stub.test',
    'deny * bad.test',
    'deny shop old.pay.test',
  ];

  test('that is forbidden gets NXDOMAIN with an extended error, and no packet leaves', async () => {
    const { server, upstream, gist } = await start(
      RULES,
      'rewrite name to.pay.test rewritten.evil.test\nhosts {\n 192.0.2.7 local.test\n fallthrough\n}',
    );
    await gist(BLOG, 'cached.test');
    const names = [
      'x.evil.test',
      'x.stub.test',
      'old.pay.test',
      'to.pay.test',
      'cached.test',
      'local.test',
      '8.8.8.8.in-addr.arpa',
    ];
    for (const name of [...names, 'tunnel.shop.svc.cluster.local', ...names]) {
      const reply = await server.ask(name, 'A', { from: SHOP });
      expect([rcodeOf(reply), errorCodeOf(reply)], name).toEqual(['NXDOMAIN', ExtendedError.BLOCKED]);
    }
    expect(await gist(BLOG, 'www.bad.test')).toBe('NXDOMAIN');
    expect(upstream.queries.map(({ name }) => name)).toEqual(['cached.test.']);
  });

  test('that is forbidden reaches no alternate upstream', async () => {
    const other = await startUpstream(answering('192.0.2.2'));
    const { gist } = await start(RULES, `alternate NXDOMAIN . ${other.address}`);
    expect([await gist(SHOP, 'x.internal'), other.queries]).toEqual(['NXDOMAIN', []]);
    expect([await gist(BLOG, 'x.internal'), await gist(SHOP, 'x.internal')]).toEqual([
      '192.0.2.2',
      'NXDOMAIN',
    ]);
  });

  test("that is allowed is followed along the upstream's chain", async () => {
    const { gist } = await start(RULES);
    expect(await gist(SHOP, 'api.pay.test')).toBe('192.0.2.9, edge.evil.test.');
    expect(await gist(SHOP, 'pay.shop.svc.cluster.local')).toContain('192.0.2.9');
    for (const [from, name] of [
      [SHOP, 'ok.stub.test'],
      [TILL, 'x.evil.test'],
      [HOST, 'bad.test'],
    ])
      expect(await gist(from, name)).toBe('192.0.2.1');
  });

  test('follows a selector at once', async () => {
    const { cluster, gist } = await start(RULES);
    for (let round = 0; round < 3; round++) expect(await gist(TILL, 'x.evil.test')).toBe('192.0.2.1');
    cluster.put(namespaceObject('till', { tier: 'strict' }));
    expect(await gist(TILL, 'x.evil.test')).toBe('NXDOMAIN');
  });
});

describe('an unknown address', () => {
  const RULES = ['tenants tenant', 'shared ops', 'allow shop pay.test'];

  test('gets at once what everyone may see', async () => {
    const { gist } = await start(RULES);
    expect(await gist(NEW, web('ops'))).toBe('10.96.0.5');
    expect(await gist(NEW, '5.0.96.10.in-addr.arpa', 'PTR')).toBe(`${web('ops')}.`);
    expect(await gist(NEW, 'kubernetes.default.svc.cluster.local')).toBe('10.96.0.1');
    expect(await gist(NEW, 'www.pay.test')).toBe('192.0.2.1');
  });

  /** The clock stands still, so a query that has arrived waits until it is moved. */
  async function whileWaiting({ server, clock, gist }, questions, meanwhile, time) {
    const misses = () => server.runtime.metric('truename_table_lookups_total', { result: 'miss' });
    const before = misses();
    const asked = Promise.all(questions.map((question) => gist(NEW, ...question.split(' '))));
    await expect.poll(misses).toBe(before + questions.length);
    meanwhile();
    await clock.advance(time);
    return asked;
  }

  test('waits for its pod, and is then judged as that', async () => {
    const started = await start(RULES);
    const arrive = () => started.cluster.put(pod('shop', 'late', [NEW]));
    expect(await whileWaiting(started, [web('shop'), web('blog'), 'x.evil.test'], arrive, 50)).toEqual([
      '10.96.0.2',
      'NXDOMAIN',
      'NXDOMAIN',
    ]);
    expect(started.upstream.queries).toEqual([]);
  });

  test('gets SERVFAIL in the end, whether or not the name exists', async () => {
    const hosted = [...OBJECTS, ingress('blog', 'site', ['blog.gw.test'], ['198.51.100.1'])];
    const started = await start(RULES, 'k8s_gateway gw.test', hosted);
    const questions = [
      'blog.gw.test',
      'none.gw.test',
      web('blog'),
      web('none'),
      '4.0.96.10.in-addr.arpa PTR',
      '9.0.96.10.in-addr.arpa PTR',
      'x.evil.test',
    ];
    expect(new Set(await whileWaiting(started, questions, () => {}, POD_PATIENCE + 50))).toEqual(
      new Set(['SERVFAIL']),
    );
    expect([started.upstream.queries, started.denials({ reason: 'unknown' })]).toEqual([[], 7]);
  });

  test('can be exempted, but a pod in that network cannot', async () => {
    const { gist } = await start([...RULES, 'exempt 127.0.0.0/24']);
    expect([await gist(NEW, web('blog')), await gist(SHOP, web('blog'))]).toEqual(['10.96.0.4', 'NXDOMAIN']);
  });

  test('takes only so much room', () => {
    const room = new PodWait(new ManualClock(), () => false);
    const admitted = (addresses) =>
      addresses.filter((text) => room.wait(parseAddress(text)) !== false).length;
    expect(admitted(new Array(10_000).fill('10.0.0.1'))).toBe(128);
    expect(admitted(Array.from({ length: 60_000 }, (_, index) => `10.1.${index >> 8}.${index & 255}`))).toBe(
      4096 - 128,
    );
  });

  test('is everyone until the pods are read, so a reload waits and the server is not ready', async () => {
    const cluster = new FedCluster();
    const clock = new ManualClock();
    const starting = startServer('. {\n policy {\n deny shop .\n}\n whoami\n}', {
      clock,
      provisions: cluster.provisions,
    });
    await expect.poll(() => cluster.opened).toBe(1);
    await new Promise((resolve) => setTimeout(resolve, 20));
    await clock.advance(5000);
    const isReady = async () => (await starting).server.provided(READINESS)[0].isReady();
    expect(await isReady()).toBe(false);
    await cluster.relist(OBJECTS);
    expect(await isReady()).toBe(true);
  });
});

test('a rate holds for each pod, whether the table or the chain answers', async () => {
  const { clock, cluster, gist, denials } = await start(['rate * 5', 'rate tier=strict 3', 'rate blog 8']);
  const admitted = async (from, nameOf) => {
    let count = 0;
    for (let index = 0; index < 12; index++) if ((await gist(from, nameOf(index))) !== 'REFUSED') count++;
    return count;
  };
  const same = () => web('ops');
  expect([await admitted(SHOP, same), await admitted(BLOG, same), await admitted(HOST, same)]).toEqual([
    3, 8, 12,
  ]);
  expect(await admitted(TILL, (index) => `n${index}.test`)).toBe(5);
  expect(denials({ namespace: 'shop', reason: 'rate' })).toBe(9);
  await clock.advance(500);
  expect(await admitted(BLOG, same)).toBe(4);
  cluster.put(namespaceObject('shop'));
  await clock.advance(1000);
  expect(await admitted(SHOP, same)).toBe(5);
});

describe('an audit', () => {
  const RULES = ['tenants tenant', 'allow shop pay.test', 'deny * bad.test', 'rate till 1'];

  test('refuses nothing, and prints the lines that would have covered it', async () => {
    const { clock, cluster, server, corefile, run, gist, denials } = await start([...RULES, 'audit']);
    const asked = [
      [SHOP, 'www.pay.test'],
      [SHOP, 'cdn.net.test'],
      [SHOP, 'tunnel.shop.svc.cluster.local'],
      [BLOG, 'cdn.net.test'],
      [NEW, 'once.test'],
    ];
    const others = [
      [SHOP, web('blog')],
      [BLOG, 'www.bad.test'],
      [TILL, web('till')],
      [TILL, web('till')],
      [BLOG, 'a#b.test'],
      [BLOG, 'test'],
    ];
    for (const [from, name] of [...asked, ...asked, ...others])
      expect(await gist(from, name), name).toMatch(/^\d/);
    await gist(SHOP, 'www.pay.test.ec2.internal');
    cluster.put(pod('ops', 'job', [NEW]));
    await clock.advance(100);
    expect(denials({ namespace: 'shop', reason: 'forbidden', action: 'audited' })).toBe(4);
    expect(
      server.runtime.logLines.filter((line) =>
        line.includes('deployment/web in shop would be refused cdn.net.test.'),
      ),
    ).toHaveLength(1);

    const lines = (await run('audit')).stdout.replaceAll(`${server.directory}/`, '').trim().split('\n');
    expect(lines).toEqual([
      'allow blog cdn.net.test',
      'allow ops once.test',
      'allow shop secret.evil.test cdn.net.test pay.test',
      '# blog also asked for "a#b.test.", which is left to you',
      '# blog also asked for "test.", which is left to you',
      '# blog would still be refused bad.test.: forbidden by the deny line at Corefile:5',
      '# shop would still be refused the namespace blog: hidden by the tenants line at Corefile:3',
      '# till would still be refused queries: over 1 queries a second, the rate at Corefile:6',
    ]);
    expect(await server.reload(corefile.replace('audit', lines.join('\n')))).toBe(true);
    for (const [from, name] of asked) expect(await gist(from, name), name).toMatch(/^\d/);
    expect(await gist(BLOG, 'other.test')).toBe('NXDOMAIN');
    expect(await run('audit')).toMatchObject({
      status: 3,
      stderr: expect.stringContaining('no "policy" with "audit"'),
    });
  });

  test('sums up 100,000 names by their zone', () => {
    const audit = new Audit(testRuntime());
    audit.needs('shop', 'api.pay.test.');
    for (let index = 0; index < 100_000; index++) audit.needs('shop', `bucket-${index}.s3.cloud.test.`);
    expect(audit.find({}).rows.map(({ name }) => name)).toEqual(['api.pay.test.', 's3.cloud.test.']);
    for (let index = 0; index < 100_000; index++) audit.needs('crawler', `site-${index}.test.`);
    const { rows, isPartial } = audit.find({ namespace: 'crawler' });
    expect([rows.length, isPartial]).toEqual([MAX_ZONES_OF_NAMESPACE + 1, true]);
  });
});

test('explain and top name the line that decided', async () => {
  const { clock, server, run, gist } = await start([
    'tenants tenant',
    'shared ops',
    'allow shop pay.test',
    'deny * bad.test',
    'rate shop 50',
  ]);
  const cases = [
    [web('blog'), '"tenants tenant" at Corefile:3 hides blog (b) from shop (a)'],
    [web('ops'), '"shared ops" at Corefile:4 shows'],
    ['www.pay.test', '"allow shop pay.test" at Corefile:5 lets shop'],
    ['x.evil.test', '"allow shop pay.test" at Corefile:5 limits shop'],
    ['bad.test', '"deny * bad.test" at Corefile:6 forbids shop'],
    [web('shop'), 'of deployment/web; it is within "rate shop 50" at Corefile:7'],
  ];
  const printed = async (...args) => (await run(...args)).stdout.replaceAll(`${server.directory}/`, '');
  expect(await Promise.all(cases.map(([name]) => printed('explain', name, '--from', SHOP)))).toEqual(
    cases.map(([, words]) => expect.stringContaining(words)),
  );
  expect(findingsOf(server).rows).toEqual([]);
  for (const domain of ['shop.svc.cluster.local', 'svc.cluster.local', 'cluster.local', ''])
    await gist(SHOP, `web.blog.${domain}`);
  await clock.advance(2000);
  expect(await printed('top', '--since', '10m', '-n', 'shop')).toMatch(
    /4 +shop +deployment\/web +web\.blog\. +NXDOMAIN: hidden by the tenants line at Corefile:3/,
  );
  expect(await run('top', '--fleet')).toMatchObject({
    status: 3,
    stderr: expect.stringContaining('only a relay'),
  });
  expect(await run('top', '--since', '2h')).toMatchObject({ status: 2 });
});

test('a transfer holds only what the client sees', async () => {
  const { server } = await start(['tenants tenant'], 'transfer {\n to *\n}');
  for (const zone of ['cluster.local', 'in-addr.arpa']) {
    const seen = async (from) =>
      new Set(
        linesOf((await server.ask(zone, 'AXFR', { from, tcp: true })).answer)
          .join()
          .match(/\w+(?=\.svc)/g),
      );
    expect([await seen(BLOG), await seen(HOST)]).toEqual([
      new Set(['blog', 'default']),
      new Set(['shop', 'till', 'blog', 'ops', 'default']),
    ]);
  }
});

test.each(['', 'audit'])('answers, counts and logs the same with the table on and off (%s)', async (mode) => {
  const lines = ['tenants tenant', 'shared ops', 'allow shop pay.test', 'rate blog 2', mode].join('\n');
  const corefile = `. {\n policy {\n${lines}\n}\n kubernetes cluster.local in-addr.arpa\n template ANY ANY test {\n answer "{{ .Name }} 5 A 192.0.2.1"\n}\n}`;
  const hits = await expectSameWithTableOnAndOff(corefile, {
    provisions: new FedCluster(OBJECTS).provisions,
    names: [web('shop'), web('blog'), web('none'), 'pay.test', 'evil.test', 'tunnel.shop.svc.cluster.local'],
    types: ['A'],
    clients: [SHOP, TILL, BLOG, HOST],
    steps: 300,
    maxPause: 100,
  });
  expect(hits).toBeGreaterThan(50);
});

test.each([
  ['tenants', 'too few arguments'],
  ['tenants a=b', "the key of a namespace's label"],
  ['tenants a\ntenants b', 'already stands at'],
  ['allow shop', 'too few arguments'],
  ['allow Shop example.com', 'a namespace, *, or a label selector'],
  ['deny example.com other.com', 'a namespace, *, or a label selector'],
  ['deny shop *.example.com', 'covers all names below it'],
  ['deny shop a..b', 'covers all names below it'],
  ['rate shop 0', 'a whole number from 1'],
  ['exempt 10/8', 'a CIDR prefix'],
  ['block shop', 'unknown option "block"'],
])('%j is refused', async (lines, words) => {
  expect((await checkCorefile(`. {\n policy {\n${lines}\n}\n}`)).errors).toEqual([
    expect.stringContaining(words),
  ]);
});

test('a server has one policy, which a snippet may repeat', async () => {
  const check = async (other) =>
    (await checkCorefile(`a.test {\n policy {\n rate * 5\n}\n}\nb.test {\n policy {\n ${other}\n}\n}`))
      .errors;
  expect([await check('rate * 5'), await check('rate * 6')]).toEqual([
    [],
    [expect.stringContaining('applies to every block')],
  ]);
});
