import { expect, test } from 'vitest';
import { namespaceObject, pod, service } from '../../../test/lab/objects.ts';
import { dataOf, linesOf, rcodeOf } from '../../../test/support/dns-client.ts';
import {
  address,
  answering,
  denying,
  type Script,
  soa,
  startUpstream,
} from '../../../test/support/mock-upstream.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';
import { Rcode, RecordType } from '../../wire/constants.ts';

const [SHOP, BLOG, NO_POD] = ['127.0.0.2', '127.0.0.3', '127.0.0.4'];
const SEARCHED = 'www.example.net.shop.svc.cluster.local';
const PODS = [pod('shop', 'till', [SHOP]), pod('blog', 'editor', [BLOG])];

const outside: Script = ({ name, type }) => {
  if (name.endsWith('.broken.test.')) return { rcode: Rcode.SERVFAIL };
  if (name !== 'www.example.net.' && name !== 'wiki.corp.test.') return denying();
  if (type === RecordType.TXT) return { authority: [soa('example.net')] };
  return { answer: [address(name, type === RecordType.A ? '192.0.2.1' : '2001:db8::1', 20)] };
};

function clusterOf(pods: object[]) {
  const objects = [
    ...['shop', 'blog', 'jobs'].map((name) => namespaceObject(name)),
    service('blog', 'web', { clusterIP: '10.96.0.1' }),
    ...pods,
  ];
  return { 'cluster/all.yaml': objects.map((object) => JSON.stringify(object)).join('\n---\n') };
}

async function corefile(source = '@kubernetes', cache = 'cache 30') {
  const upstream = await startUpstream(outside);
  return `. {\n autopath ${source}\n kubernetes cluster.local {\n pods verified\n manifests cluster\n}\n ${cache}\n forward . ${upstream.address}\n}`;
}

test.each([
  [SHOP, BLOG],
  [BLOG, SHOP],
])('an answer for one pod never reaches another, with %s first', async (...clients) => {
  const { ask, runtime } = await startServer(await corefile(), { files: clusterOf(PODS) });
  for (const from of [...clients, ...clients, NO_POD]) {
    const reply = await ask(SEARCHED, 'A', { from });
    expect([rcodeOf(reply), dataOf(reply.answer)]).toEqual(
      from === SHOP ? ['NOERROR', ['192.0.2.1', 'www.example.net.']] : ['NXDOMAIN', []],
    );
  }
  expect(runtime.metric('coredns_autopath_success_total')).toBe(2);
});

test.each([false, true])('a finished pod does not hold its address (listed last: %s)', async (reversed) => {
  const pods = [pod('jobs', 'done', [SHOP], { phase: 'Succeeded' }), pod('shop', 'till', [SHOP])];
  const { ask } = await startServer(await corefile(), {
    files: clusterOf(reversed ? pods.reverse() : pods),
  });
  for (const [type, data] of [
    ['A', '192.0.2.1'],
    ['AAAA', '2001:db8::1'],
  ]) {
    expect(linesOf((await ask(SEARCHED, type, { from: SHOP })).answer)).toEqual([
      `${SEARCHED}. 20 IN CNAME www.example.net.`,
      `www.example.net. 20 IN ${type} ${data}`,
    ]);
  }
});

test('finds a Service of another namespace, passes on NODATA, and denies what exists nowhere', async () => {
  const { ask } = await startServer(await corefile(), { files: clusterOf(PODS) });
  const from = { from: SHOP };
  expect(dataOf((await ask('web.blog.shop.svc.cluster.local', 'A', from)).answer)).toEqual([
    '10.96.0.1',
    'web.blog.svc.cluster.local.',
  ]);
  expect(await ask(SEARCHED, 'TXT', from)).toMatchObject({ rcode: Rcode.NOERROR, answer: [] });
  expect(await ask('nothing.shop.svc.cluster.local', 'A', from)).toMatchObject({
    rcode: Rcode.NXDOMAIN,
    authority: [{ name: 'cluster.local.' }],
  });
});

test.each([
  [{ dnsConfig: { searches: ['corp.test'] } }, 'wiki', 'NOERROR'],
  [{ dnsConfig: { searches: ['broken.test', 'corp.test'] } }, 'wiki', 'NXDOMAIN'],
  [{ dnsConfig: { searches: ['.', 'corp.test'] } }, 'wiki', 'NXDOMAIN'],
  [{ dnsPolicy: 'None' }, 'www.example.net', 'NXDOMAIN'],
  [{ hostNetwork: true }, 'www.example.net', 'NXDOMAIN'],
])('a pod with %j asking for %s gets %s', async (spec, stem, rcode) => {
  const { ask } = await startServer(await corefile(), {
    files: clusterOf([pod('shop', 'till', [SHOP], { spec })]),
  });
  expect(rcodeOf(await ask(`${stem}.shop.svc.cluster.local`, 'A', { from: SHOP }))).toBe(rcode);
});

test.each([
  ['a stub domain', '', 'app.example.com', ['198.51.100.7', 'app.example.com.']],
  [
    'a rewritten name',
    'rewrite name old.example.net www.example.net',
    'old.example.net',
    ['192.0.2.1', 'old.example.net.'],
  ],
  [
    'a rewritten first name',
    'rewrite name regex ^www[.](.*[.]shop[.]svc[.].*)[.]$ w.{1}',
    'www.example.net',
    ['192.0.2.1', 'www.example.net.'],
  ],
  ['a blocked name', 'acl example.net {\n block\n}', 'www.example.net', []],
])('finds what the pod itself would for %s', async (_, line, stem, data) => {
  const stub = await startUpstream(answering('198.51.100.7'));
  const text = `${await corefile('@kubernetes', line)}\nexample.com {\n forward . ${stub.address}\n}`;
  const { ask } = await startServer(text, { files: clusterOf(PODS) });
  expect(dataOf((await ask(`${stem}.shop.svc.cluster.local`, 'A', { from: SHOP })).answer)).toEqual(data);
});

test.each([
  ['a rewrite', `rewrite name short.test ${SEARCHED}`, []],
  ['an alias', `template IN A short.test {\n answer "short.test. CNAME ${SEARCHED}."\n}`, [`${SEARCHED}.`]],
])('does not search for the target of %s', async (_, line, data) => {
  const { ask } = await startServer(await corefile('@kubernetes', line), { files: clusterOf(PODS) });
  expect(dataOf((await ask('short.test', 'A', { from: SHOP })).answer)).toEqual(data);
});

test('a resolv.conf gives every client its search path, from the first domain only', async () => {
  const files = { ...clusterOf([]), resolv: '\ufeffsearch\tfirst.test second.test corp.test\r\n' };
  const { ask } = await startServer(await corefile('test resolv'), { files });
  expect(dataOf((await ask('wiki.first.test')).answer)).toEqual(['192.0.2.1', 'wiki.corp.test.']);
  expect(rcodeOf(await ask('wiki.second.test'))).toBe('NXDOMAIN');
});

test.each([
  ['errors', '', 'too few arguments'],
  ['warnings', '@erratic', '@kubernetes or the path'],
  ['errors', 'gone', 'cannot read gone'],
  ['warnings', '@kubernetes', 'pods verified'],
] as const)('check gives %s for "autopath %s"', async (kind, source, expected) => {
  expect((await checkCorefile(`. {\n autopath ${source}\n}`))[kind].join()).toContain(expected);
});

test.each(['@kubernetes', 'resolv'])(
  'with %s, answers the same with the table on and off',
  async (source) => {
    const hits = await expectSameWithTableOnAndOff(await corefile(source), {
      files: { ...clusterOf(PODS), resolv: 'search shop.svc.cluster.local svc.cluster.local' },
      names: [
        SEARCHED,
        'web.blog.svc.cluster.local',
        'web.blog.shop.svc.cluster.local',
        'x.blog.svc.cluster.local',
      ],
      maxPause: 500,
    });
    expect(hits).toBeGreaterThan(0);
  },
);
