import { describe, expect, it } from 'vitest';
import { namespaceObject, service } from '../../../test/lab/objects.ts';
import { dataOf, linesOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { forwardingBlock, startInFrontOf } from '../../../test/support/forwarding-server.ts';
import { address, answering, denying, soa, startUpstream } from '../../../test/support/mock-upstream.ts';
import { extendedError } from '../../chain/reply.ts';
import { Flag, OptionCode, Rcode } from '../../wire/constants.ts';
import { encodeMessage } from '../../wire/encode.ts';
import { parseRecord } from '../../wire/presentation/parse.ts';

const WWW = 'www.example.net';
const objects = [namespaceObject('shop'), service('shop', 'web', { clusterIP: '10.96.0.20' })];
const files = Object.fromEntries(
  objects.map((object) => [`objects/${object.kind}.json`, JSON.stringify(object)]),
);
const ttlsOf = (reply) => [...reply.answer, ...reply.authority, ...reply.additional].map(({ ttl }) => ttl);

describe('what a client gets', () => {
  it('data fetched with CD never serves a client that wants checking', async () => {
    const { server } = await startInFrontOf('cache 30', (query) =>
      query.message.flags & Flag.CD ? answering()(query) : { rcode: Rcode.SERVFAIL },
    );
    for (const checkingDisabled of [true, false, true, false, true]) {
      const reply = await server.ask('bogus.example.net', 'A', { checkingDisabled });
      expect(rcodeOf(reply)).toBe(checkingDisabled ? 'NOERROR' : 'SERVFAIL');
      expect(dataOf(reply.answer)).toEqual(checkingDisabled ? ['192.0.2.1'] : []);
      expect((reply.flags & Flag.CD) !== 0).toBe(checkingDisabled);
    }
  });

  it.each([[[false, true, false, true]], [[true, false, true, false]]])(
    'AD goes to exactly those who set it, in the order %j',
    async (order) => {
      const { server, asked } = await startInFrontOf('cache 30', (query) => ({
        ...answering()(query),
        flags: query.message.edns?.dnssecOk ? Flag.AD : query.message.flags & Flag.AD,
      }));
      for (const authenticData of order) {
        const reply = await server.ask('signed.example.net', 'A', { authenticData });
        expect(dataOf(reply.answer)).toEqual(['192.0.2.1']);
        expect((reply.flags & Flag.AD) !== 0).toBe(authenticData);
      }
      expect(asked('signed.example.net')).toBe(1);
    },
  );

  it('masks AD also in a reply that it does not keep', async () => {
    const { server } = await startInFrontOf('cache 30', () => ({ rcode: Rcode.NXDOMAIN, flags: Flag.AD }));
    expect((await server.ask(WWW)).flags & Flag.AD).toBe(0);
    expect((await server.ask(WWW, 'A', { authenticData: true })).flags & Flag.AD).toBe(Flag.AD);
  });

  it("no reply echoes the client's EDNS options, and none goes upstream", async () => {
    const { server, upstream } = await startInFrontOf(
      'kubernetes cluster.local { manifests objects }; cache 30',
      undefined,
      { files },
    );
    const options = [OptionCode.COOKIE, OptionCode.NSID, 65001].map((code) => ({ code, data: '8 octets' }));
    for (const name of [WWW, WWW, WWW, 'web.shop.svc.cluster.local']) {
      const reply = await server.ask(name, 'A', { options });
      expect([reply.answer.length, reply.edns.options]).toEqual([1, []]);
    }
    expect((await server.ask(WWW, 'A', { edns: false })).edns).toBeUndefined();
    expect(upstream.queriesFor(WWW).map(({ message }) => message.edns.options)).toEqual([[]]);
  });

  it('a kept answer is truncated to each buffer, and stays whole', async () => {
    const name = '_rpc._tcp.example.net';
    const answer = Array.from({ length: 100 }, (_, n) =>
      parseRecord(`${name}. 60 IN SRV 0 0 80 backend-${n}.rpc.example.net.`),
    );
    const { server, asked } = await startInFrontOf('cache 30', () => ({ answer }));
    expect((await server.ask(name, 'SRV', { tcp: true })).answer).toHaveLength(100);
    const fills = asked(name);
    for (const [edns, limit] of [
      [false, 512],
      [1232, 1232],
    ]) {
      const reply = await server.ask(name, 'SRV', { edns });
      expect(reply.flags & Flag.TC).toBe(Flag.TC);
      expect(reply.size).toBeLessThanOrEqual(limit);
    }
    expect((await server.ask(name, 'SRV', { tcp: true })).answer).toHaveLength(100);
    expect(asked(name)).toBe(fills);
  });

  it('swaps AA for RA, on the miss too, and sets neither on a referral', async () => {
    const delegation = parseRecord('elsewhere.example.net. 60 IN NS ns.example.org.');
    const { server } = await startInFrontOf('cache 30', ({ name, message }) =>
      encodeMessage(
        name === `${WWW}.`
          ? { ...message, flags: Flag.QR | Flag.AA, authority: [soa('example.net')] }
          : { ...message, flags: Flag.QR, authority: [delegation] },
      ),
    );
    for (let round = 0; round < 3; round++) {
      expect((await server.ask(WWW)).flags & (Flag.AA | Flag.RA)).toBe(Flag.RA);
      expect((await server.ask('elsewhere.example.net')).flags & (Flag.AA | Flag.RA)).toBe(0);
    }
  });

  it('keeps queries with and without RD apart', async () => {
    const { server } = await startInFrontOf('cache 30', (query) =>
      query.message.flags & Flag.RD ? answering()(query) : denying(),
    );
    expect(rcodeOf(await server.ask(WWW, 'A', { recursionDesired: false }))).toBe('NXDOMAIN');
    expect(dataOf((await server.ask(WWW)).answer)).toEqual(['192.0.2.1']);
  });

  it.each([
    ['example.com', 1, 30],
    ['example.net', 1, 30],
    ['example.org', 2, 300],
  ])('`cache 30 %s` behind a rewrite: asks %i times, for a TTL of %i', async (zone, times, ttl) => {
    const { server, asked } = await startInFrontOf(
      `rewrite name exact www.example.com ${WWW}; cache 30 ${zone}`,
      (query) => ({ answer: [parseRecord(`${query.name} 300 A 192.0.2.1`)] }),
    );
    for (const name of ['WWW.Example.COM', 'www.example.com'])
      expect(ttlsOf(await server.ask(name))).toEqual([ttl]);
    expect(asked(WWW)).toBe(times);
  });

  it("never serves one client subnet's answer to another", async () => {
    const { server, asked } = await startInFrontOf('rewrite edns0 subnet set 24 56; cache 30', (query) => {
      const subnet = query.message.edns.options.find(({ code }) => code === OptionCode.CLIENT_SUBNET);
      return { answer: [address(query.name, `192.0.2.${subnet?.data.charCodeAt(6) ?? 0}`)] };
    });
    for (const [from, expected] of [
      ['127.0.1.1', 1],
      ['127.0.2.1', 2],
      ['127.0.1.9', 1],
      ['127.0.2.1', 2],
    ]) {
      expect(dataOf((await server.ask(WWW, 'A', { from })).answer)).toEqual([`192.0.2.${expected}`]);
    }
    expect(asked(WWW)).toBe(2);
  });

  it('drops signatures that an upstream sends to a client without DO', async () => {
    const signature = parseRecord(
      `${WWW}. 60 IN RRSIG A 13 3 60 20310101000000 20200101000000 1 example.net. AAAA`,
    );
    const { server } = await startInFrontOf('cache', () => ({
      answer: [address(WWW, '192.0.2.1'), signature],
    }));
    expect((await server.ask(WWW)).answer).toHaveLength(1);
    expect((await server.ask(WWW, 'A', { dnssecOk: true })).answer).toHaveLength(2);
  });
});

describe('how long a reply is kept', () => {
  it('gives all records the lowest TTL, counts it down, and asks again when it is over', async () => {
    const answer = [
      parseRecord(`${WWW}. 300 IN CNAME cdn.example.net.`),
      address('cdn.example.net', '192.0.2.1', 20),
    ];
    const { server, clock, asked } = await startInFrontOf('cache 30', () => ({ answer }));
    for (const [pause, ttl, fills] of [
      [0.1, 20, 1],
      [0, 20, 1],
      [7000, 13, 1],
      [12_990, 1, 1],
      [10, 20, 2],
    ]) {
      await clock.advance(pause);
      expect(ttlsOf(await server.ask(WWW))).toEqual([ttl, ttl]);
      expect(asked(WWW)).toBe(fills);
    }
  });

  it.each([
    ['cache', 86_400, 3600, 1800],
    ['cache 30', 86_400, 30, 30],
    ['cache 7200', 86_400, 7200, 7200],
    ['cache 30', 2, 2, 2],
    ['cache 30 { success 9984 60; denial 9984 5 }', 86_400, 60, 5],
    ['cache { success 9984 60 10; denial 9984 60 7 }', 0, 10, 7],
    ['cache { success 9984 8 10; denial 9984 6 7 }', 1, 8, 6],
    ['cache 30 example.org', 300, 300, 300],
  ])('with "%s", a TTL of %i becomes %i, and %i in a denial', async (directive, ttl, success, denial) => {
    const { server } = await startInFrontOf(directive, answering('192.0.2.1', ttl));
    for (let round = 0; round < 2; round++) {
      expect(ttlsOf(await server.ask(WWW))).toEqual([success]);
      expect(ttlsOf(await server.ask(WWW, 'AAAA'))).toEqual([denial]);
    }
  });

  it.each([
    [8, 1800],
    [1800, 8],
  ])('a denial with SOA TTL %i and minimum %i lasts 8 s', async (ttl, minimum) => {
    const { server, upstream, clock } = await startInFrontOf('cache 3600 { denial 1000 3600 0 }', () => ({
      rcode: Rcode.NXDOMAIN,
      authority: [soa('example.net', ttl, minimum)],
    }));
    expect(rcodeOf(await server.ask('new.example.net'))).toBe('NXDOMAIN');
    upstream.script = answering();
    await clock.advance(4000);
    const kept = await server.ask('new.example.net');
    expect([rcodeOf(kept), ...ttlsOf(kept)]).toEqual(['NXDOMAIN', 4]);
    await clock.advance(6000);
    expect(dataOf((await server.ask('new.example.net')).answer)).toEqual(['192.0.2.1']);
  });

  it('treats an alias that ends in NODATA as a denial', async () => {
    const { server, metric } = await startInFrontOf('cache { denial 9984 5 }', () => ({
      answer: [parseRecord(`${WWW}. 300 IN CNAME cdn.example.net.`)],
      authority: [soa('example.net', 300)],
    }));
    expect(ttlsOf(await server.ask(WWW, 'AAAA'))).toEqual([5, 5]);
    expect(metric('coredns_cache_entries', { type: 'denial' })).toBe(1);
  });

  it('does not keep an answer longer than its signature holds', async () => {
    const signature = parseRecord(
      `${WWW}. 60 IN RRSIG A 13 3 60 20300101000012 20200101000000 1 example.net. AAAA`,
    );
    const { server } = await startInFrontOf('cache', () => ({
      answer: [address(WWW, '192.0.2.1'), signature],
    }));
    expect(ttlsOf(await server.ask(WWW, 'A', { dnssecOk: true }))).toEqual([12, 12]);
  });

  it.each([
    ['a TTL of 0', { answer: [address(WWW, '192.0.2.1', 0)] }],
    ['a TTL with the top bit set', { answer: [address(WWW, '192.0.2.1', 2 ** 31)] }],
    ['NXDOMAIN without an SOA', { rcode: Rcode.NXDOMAIN }],
    ['NODATA without an SOA', {}],
    [
      'an alias with neither data nor an SOA',
      { answer: [parseRecord(`${WWW}. 300 IN CNAME cdn.example.net.`)] },
    ],
    [
      'an alias beside data that it does not lead to',
      {
        answer: [
          parseRecord(`${WWW}. 300 IN CNAME cdn.example.net.`),
          address('other.example.net', '192.0.2.1'),
        ],
      },
    ],
    ['REFUSED', { rcode: Rcode.REFUSED }],
    ['a reply that is truncated even over TCP', { flags: Flag.TC, answer: [address(WWW, '192.0.2.1')] }],
  ])('does not keep %s, but caps its TTL', async (_, reply) => {
    const { server, upstream, metric } = await startInFrontOf('cache 30', () => reply);
    const passed = await server.ask(WWW, 'A', { tcp: true });
    expect([passed.answer.length, passed.flags & Flag.TC]).toEqual([
      reply.answer?.length ?? 0,
      reply.flags ?? 0,
    ]);
    expect(Math.max(...ttlsOf(passed))).toBeLessThanOrEqual(30);
    expect(metric('coredns_cache_entries')).toBe(0);
    upstream.script = answering('192.0.2.2');
    expect(dataOf((await server.ask(WWW)).answer)).toEqual(['192.0.2.2']);
  });

  it.each([
    ['cache 30', 5000],
    ['cache 30 { servfail 1500ms }', 1500],
    ['cache { serve_stale }', 5000],
  ])('with "%s", keeps a SERVFAIL and its reason for %i ms', async (directive, lifetime) => {
    const bogus = extendedError(6, 'bad signature');
    const { server, upstream, clock } = await startInFrontOf(directive, ({ message }) => ({
      rcode: Rcode.SERVFAIL,
      edns: { ...message.edns, options: [bogus] },
    }));
    expect((await server.ask(WWW)).edns.options).toEqual([bogus]);
    upstream.script = answering();
    await clock.advance(lifetime - 1);
    const kept = await server.ask(WWW);
    expect([rcodeOf(kept), kept.edns.options]).toEqual(['SERVFAIL', [bogus, extendedError(13)]]);
    await clock.advance(1);
    expect(rcodeOf(await server.ask(WWW))).toBe('NOERROR');
  });

  it('keeps no SERVFAIL under "servfail 0", and never one of its own making', async () => {
    const { server, upstream, metric } = await startInFrontOf('cache { servfail 0 }', () => ({
      rcode: Rcode.SERVFAIL,
    }));
    expect(rcodeOf(await server.ask(WWW))).toBe('SERVFAIL');
    expect(metric('coredns_cache_entries')).toBe(0);
    await server.reload(forwardingBlock('cache', upstream));
    await upstream.close();
    expect(rcodeOf(await server.ask(WWW, 'A', { tcp: true }))).toBe('SERVFAIL');
    expect(metric('coredns_cache_entries')).toBe(0);
  });

  it('keeps nothing where "disable" says so, but still caps the TTL', async () => {
    const { server, asked } = await startInFrontOf(
      'cache 30 { disable success example.net; disable denial example.org }',
    );
    for (const [name, type, fills] of [
      ['a.example.net', 'A', 2],
      ['b.example.net', 'AAAA', 1],
      ['a.example.org', 'A', 1],
      ['b.example.org', 'AAAA', 2],
    ]) {
      for (let round = 0; round < 2; round++) expect(ttlsOf(await server.ask(name, type))).toEqual([30]);
      expect(asked(name)).toBe(fills);
    }
  });

  it('does not count down under "keepttl", and still expires', async () => {
    const { server, clock, asked } = await startInFrontOf('cache 30 { keepttl }');
    for (const [pause, fills] of [
      [0, 1],
      [10_000, 1],
      [10_000, 1],
      [10_000, 2],
    ]) {
      await clock.advance(pause);
      expect([...ttlsOf(await server.ask(WWW)), asked(WWW)]).toEqual([30, fills]);
    }
  });
});

describe('local data', () => {
  it('of the cluster is capped, but neither kept nor counted', async () => {
    const directives =
      'kubernetes cluster.local { manifests objects; ttl 60 }; hosts /dev/null { fallthrough }; cache 30';
    const { server, metric } = await startInFrontOf(directives, undefined, { files });
    for (let round = 0; round < 3; round++)
      expect(ttlsOf(await server.ask('web.shop.svc.cluster.local'))).toEqual([30]);
    expect([metric('coredns_cache_requests_total'), metric('coredns_cache_entries')]).toEqual([0, 0]);
  });

  it('is capped, is not counted, and beats what is kept', async () => {
    const { server, upstream, metric } = await startInFrontOf('cache 30');
    for (let round = 0; round < 3; round++) await server.ask(WWW);
    await server.reload(
      forwardingBlock(`cache 30; hosts /dev/null { 192.0.2.9 ${WWW}; fallthrough }`, upstream),
    );
    expect(linesOf((await server.ask(WWW)).answer)).toEqual(linesOf([address(WWW, '192.0.2.9', 30)]));
    expect(metric('coredns_cache_entries')).toBe(1);
    expect(metric('coredns_cache_requests_total')).toBe(3);
  });

  it('from a directive after forward is not kept', async () => {
    const { server } = await startInFrontOf('cache 30');
    await server.reload('. {\ncache 30\nwhoami\n}');
    for (const from of ['127.0.0.2', '127.0.0.3']) {
      expect(dataOf((await server.ask(WWW, 'A', { from })).additional)).toContain(from);
    }
  });
});

it('lets the query log name the upstream that answered a miss', async () => {
  const { server, upstream } = await startInFrontOf('metadata; log . "{/forward/upstream}"; cache 30');
  for (let round = 0; round < 3; round++) await server.ask(WWW);
  expect(server.runtime.logLines.slice(-3)).toEqual([`[INFO] ${upstream.address}`, '[INFO] -', '[INFO] -']);
});

describe('a reload', () => {
  it('keeps the entries until the upstreams or the rules change', async () => {
    const { server, upstream, asked, metric } = await startInFrontOf('cache 30');
    await server.ask(WWW);
    expect(await server.reload(`# A remark.\n${forwardingBlock('any; cache 30', upstream)}`)).toBe(true);
    expect(await server.reload(forwardingBlock('cache 30 { nonsense }', upstream))).toBe(false);
    await server.ask(WWW);
    expect(asked(WWW)).toBe(1);

    await server.reload(forwardingBlock('cache 10', upstream));
    expect(ttlsOf(await server.ask(WWW))).toEqual([10]);
    const oneEntry = metric('truename_cache_bytes');
    await server.reload(forwardingBlock('cache 10', await startUpstream(answering('192.0.2.2'))));
    expect(dataOf((await server.ask(WWW)).answer)).toEqual(['192.0.2.2']);
    await expect.poll(() => metric('truename_cache_bytes')).toBe(oneEntry);
  });
});

it("counts in CoreDNS's metrics, also what the answer table serves", async () => {
  const { server, metric } = await startInFrontOf('cache 30 example.net example.org');
  for (const type of ['A', 'A', 'A', 'A', 'AAAA', 'AAAA', 'AAAA']) await server.ask(WWW, type);
  await server.ask('example.com');
  const labels = { server: `dns://:${server.port}`, zones: 'example.net.,example.org.', view: '' };
  expect(metric('truename_table_lookups_total', { result: 'hit' })).toBe(3);
  expect(metric('coredns_cache_requests_total', labels)).toBe(7);
  expect(metric('coredns_cache_misses_total', labels)).toBe(2);
  expect(metric('coredns_cache_hits_total', { ...labels, type: 'success' })).toBe(3);
  expect(metric('coredns_cache_hits_total', { ...labels, type: 'denial' })).toBe(2);
  expect(metric('coredns_cache_entries', { ...labels, type: 'success' })).toBe(1);
});
