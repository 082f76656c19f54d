import { describe, expect, test } from 'vitest';
import { outcomeOf } from '../../../test/lab/lookups.ts';
import { dataOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { extendedErrorOf, startForwarding, WITH_CLUSTER } from '../../../test/support/forwarding.ts';
import { freePort } from '../../../test/support/free-port.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { address, answering, denying, soa, startUpstream } from '../../../test/support/mock-upstream.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { seededRandom } from '../../../test/support/test-runtime.ts';
import { startServer } from '../../../test/support/test-server.ts';
import { utf8Bytes } from '../../base/bytes.ts';
import { extendedError } from '../../chain/reply.ts';
import { ExtendedError, Flag, OptionCode, Rcode, RecordType } from '../../wire/constants.ts';
import { decodeMessage } from '../../wire/decode.ts';
import { encodeMessage } from '../../wire/encode.ts';

const WWW = 'www.example.net';

describe('what goes upstream', () => {
  test.each([
    ['', false, 'udp'],
    ['', true, 'tcp'],
    ['force_tcp', false, 'tcp'],
    ['prefer_udp', true, 'udp'],
    ['prefer_udp\nforce_tcp', false, 'tcp'],
    ['force_tcp\nprefer_udp', false, 'tcp'],
  ])('with %j, a query with tcp=%s goes over %s', async (options, tcp, protocol) => {
    const up = await startUpstream();
    const server = await startForwarding([up], options);
    expect(dataOf((await server.ask(WWW, 'A', { tcp })).answer)).toEqual(['192.0.2.1']);
    expect(up.queries.map((query) => query.protocol)).toEqual([protocol]);
  });

  test("RD, CD and DO are the client's, AD is always set, and the client's options stay behind", async () => {
    const up = await startUpstream();
    const server = await startForwarding([up]);
    const options = [{ code: OptionCode.COOKIE, data: utf8Bytes('12345678') }];
    await server.ask(WWW, 'A', { recursionDesired: false, edns: false });
    await server.ask(WWW, 'A', { checkingDisabled: true, dnssecOk: true, options });
    expect(up.queries.map(({ message }) => [message.flags, message.edns])).toEqual([
      [Flag.AD, { version: 0, udpSize: 1232, dnssecOk: false, options: [] }],
      [Flag.AD | Flag.RD | Flag.CD, { version: 0, udpSize: 1232, dnssecOk: true, options: [] }],
    ]);
  });

  test('an option that rewrite adds is sent', async () => {
    const up = await startUpstream();
    await (await startForwarding([up], '', { others: 'rewrite edns0 local set 0xffee abc' })).ask(WWW);
    expect(up.queries[0].message.edns?.options).toEqual([{ code: 0xffee, data: 'abc' }]);
  });

  test('IDs and source ports vary', async () => {
    const up = await startUpstream();
    const server = await startForwarding([up]);
    for (let count = 0; count < 300; count++) await server.ask(WWW, 'A', { id: 7 });
    expect(new Set(up.queries.map(({ message }) => message.id)).size).toBeGreaterThan(290);
    expect(new Set(up.queries.map(({ sourcePort }) => sourcePort)).size).toBeGreaterThan(1);
  });

  test.each([false, true])('source_address is the source, with tcp=%s', async (tcp) => {
    const up = await startUpstream();
    await (await startForwarding([up], 'source_address 127.0.0.9')).ask(WWW, 'A', { tcp });
    expect(up.queries[0]?.sourceAddress).toBe('127.0.0.9');
  });

  test('a zone transfer is turned down, since it would not fit one reply', async () => {
    const up = await startUpstream();
    const reply = await (await startForwarding([up])).ask('example.net', 'AXFR', { tcp: true });
    expect([rcodeOf(reply), up.received]).toEqual(['NOTIMP', 0]);
  });
});

describe('identical questions', () => {
  test('share one upstream query, and each client gets its own letter case and AD bit', async () => {
    const up = await startUpstream(() => undefined);
    const server = await startForwarding([up]);
    const replies = Promise.all([
      server.ask(WWW),
      server.ask('WWW.example.net', 'A', { authenticData: true }),
      server.ask(WWW, 'A', { edns: false, from: '127.0.0.2' }),
    ]);
    await expect.poll(() => server.runtime.metric('truename_forward_shared_total')).toBe(2);
    await expect.poll(() => up.received).toBe(1);
    up.queries[0]?.send({ flags: Flag.AD, answer: [address(WWW, '192.0.2.1')] });
    expect((await replies).map(({ flags, answer }) => [(flags & Flag.AD) !== 0, answer[0]?.name])).toEqual([
      [false, 'www.example.net.'],
      [true, 'WWW.example.net.'],
      [false, 'www.example.net.'],
    ]);
    expect(up.received).toBe(1);
  });

  test('do not share across type, DO, CD or RD', async () => {
    const up = await startUpstream(() => undefined);
    const server = await startForwarding([up]);
    const variants = [{}, { dnssecOk: true }, { checkingDisabled: true }, { recursionDesired: false }];
    const replies = Promise.all([
      server.ask(WWW, 'AAAA'),
      ...variants.map((one) => server.ask(WWW, 'A', one)),
    ]);
    await expect.poll(() => up.received).toBe(5);
    for (const query of up.queries) query.send({});
    await replies;
  });
});

describe('what comes back', () => {
  const wide = (count: number) =>
    Array.from({ length: count }, (_, index) => address(WWW, `192.0.2.${index}`));

  test('a truncated reply is fetched again over TCP', async () => {
    const up = await startUpstream(() => ({ answer: wide(100) }));
    const reply = await (await startForwarding([up])).ask(WWW, 'A', { edns: 4096 });
    expect([reply.answer.length, reply.flags & Flag.TC]).toEqual([100, 0]);
    expect(up.queries.map(({ protocol }) => protocol)).toEqual(['udp', 'tcp']);
  });

  test.each([50, 100, 250])('an upstream that sends %i records whatever the size limit', async (count) => {
    const up = await startUpstream(() => ({ answer: wide(count), ignoreSize: true }));
    const server = await startForwarding([up]);
    const small = await server.ask(WWW, 'A', { edns: false });
    expect([rcodeOf(small), small.flags & Flag.TC, small.size <= 512]).toEqual(['NOERROR', Flag.TC, true]);
    expect(up.queries.map(({ protocol }) => protocol)).toEqual(count === 50 ? ['udp'] : ['udp', 'tcp']);
    expect((await server.ask(WWW, 'A', { tcp: true })).answer).toHaveLength(count);
  });

  test.each([false, true])(
    'replies with another ID or question are passed over, with tcp=%s',
    async (tcp) => {
      const forged = [address(WWW, '192.0.2.66')];
      const up = await startUpstream((query) => {
        const question = query.message.questions[0];
        query.send({ id: query.message.id ^ 1, answer: forged });
        query.send({ questions: [{ ...question, name: 'other.example.net.' }], answer: forged });
        query.send({ questions: [{ ...question, type: 28 }], answer: forged });
        query.send({ questions: [], answer: forged });
        query.send(query.bytes);
        query.send(Buffer.from('x'));
        return { ...answering()(query), delay: 50 };
      });
      const server = await startServer(`. {\ncache 30\nforward . ${up.address}\n}`, {
        clock: new ManualClock(),
      });
      for (const _ of [1, 2])
        expect(dataOf((await server.ask(WWW, 'A', { tcp })).answer)).toEqual(['192.0.2.1']);
      expect(server.runtime.metric('truename_forward_discarded_replies_total')).toBe(6);
    },
  );

  test('records under another owner are passed on and kept, and answer no other question', async () => {
    const other = address('web.shop.svc.cluster.local', '192.0.2.66');
    const sections = {
      answer: [other],
      authority: [soa('example.com')],
      additional: [address('bank.example.org', '192.0.2.66')],
    };
    const up = await startUpstream((query) => (query.name === `${WWW}.` ? sections : answering()(query)));
    const server = await startForwarding([up], '', {
      ...WITH_CLUSTER,
      others: `cache\n${WITH_CLUSTER.others}`,
    });
    for (const _ of [1, 2]) expect(await server.ask(WWW)).toMatchObject(sections);
    expect(up.received).toBe(1);
    expect(dataOf((await server.ask(other.name)).answer)).toEqual(['10.96.0.10']);
    expect(dataOf((await server.ask('bank.example.org')).answer)).toEqual(['192.0.2.1']);
  });

  test("a denial with another zone's SOA is passed on and kept", async () => {
    const up = await startUpstream(() => ({ rcode: Rcode.NXDOMAIN, authority: [soa('cluster.local')] }));
    const server = await startForwarding([up], '', { others: 'cache' });
    for (const _ of [1, 2]) expect((await server.ask(WWW)).authority).toEqual([soa('cluster.local')]);
    expect(up.received).toBe(1);
  });

  test('a TTL with the top bit set becomes zero, and a TSIG record is dropped', async () => {
    const record = address(WWW, '192.0.2.1', 2 ** 31);
    const up = await startUpstream(() => ({
      answer: [record],
      additional: [{ ...record, type: RecordType.TSIG }],
    }));
    const server = await startForwarding([up]);
    expect(await server.ask(WWW)).toMatchObject({ answer: [{ ...record, ttl: 0 }], additional: [] });
    expect(server.runtime.metric('truename_forward_scrubbed_records_total')).toBe(1);
  });

  test("the upstream's extended error is kept, and its other options are not", async () => {
    const bogus = extendedError(6, 'signature expired');
    const options = [{ code: OptionCode.NSID, data: utf8Bytes('up') }, bogus];
    const up = await startUpstream(({ message }) => ({
      rcode: Rcode.SERVFAIL,
      edns: { ...message.edns, options },
    }));
    const reply = await (await startForwarding([up])).ask(WWW);
    expect([rcodeOf(reply), reply.edns?.options]).toEqual(['SERVFAIL', [bogus]]);
  });

  test('a reply that counts an OPT record which it lacks is passed on', async () => {
    const up = await startUpstream(({ bytes }) => {
      const query = decodeMessage(bytes);
      const answer = [address(query.questions[0].name, '192.0.2.1')];
      const reply = Buffer.from(
        encodeMessage({ ...query, flags: Flag.QR | Flag.RA, answer, edns: undefined }),
      );
      return reply.fill(1, 11, 12);
    });
    expect(outcomeOf(await (await startForwarding([up])).ask(WWW))).toBe('192.0.2.1');
  });

  test('a malformed reply is a failure that says so', async () => {
    const up = await startUpstream(({ bytes }) => {
      const cut = Buffer.from(bytes);
      cut[2] |= 0x80;
      cut[7] = 9;
      return cut;
    });
    const reply = await (await startForwarding([up])).ask(WWW);
    expect(extendedErrorOf(reply)).toEqual([
      ExtendedError.INVALID_DATA,
      expect.stringContaining('malformed reply'),
    ]);
  });

  test.each([false, true])('a closed port fails at once and says so, with tcp=%s', async (tcp) => {
    const closed = `127.0.0.1:${await freePort()}`;
    const reply = await (await startForwarding([{ address: closed }])).ask(WWW, 'A', { tcp });
    expect(rcodeOf(reply)).toBe('SERVFAIL');
    expect(extendedErrorOf(reply)).toEqual([
      ExtendedError.NETWORK_ERROR,
      `upstream ${closed}: connection refused`,
    ]);
  });
});

describe('several forward lines', () => {
  async function twoLines(first: string, options: string, script = answering('192.0.2.1')) {
    const [one, two] = [await startUpstream(script), await startUpstream(answering('192.0.2.2'))];
    const server = await startServer(
      `. {\nforward ${first} ${one.address} {\n${options}\n}\nforward example.net ${two.address}\n}`,
    );
    return async (name: string) => {
      const reply = await server.ask(name);
      return dataOf(reply.answer)[0] ?? rcodeOf(reply);
    };
  }

  test('the first match wins, not the longest', async () => {
    expect(await (await twoLines('net', ''))(WWW)).toBe('192.0.2.1');
  });

  test('except passes names to the next line, or to the end of the chain', async () => {
    const ask = await twoLines('.', 'except example.net example.org');
    expect([await ask(WWW), await ask('example.org'), await ask('example.com')]).toEqual([
      '192.0.2.2',
      'SERVFAIL',
      '192.0.2.1',
    ]);
  });

  test("except never leaves out the line's own name", async () => {
    const ask = await twoLines('example.net', 'except example.net');
    expect([await ask('example.net'), await ask(WWW)]).toEqual(['192.0.2.1', '192.0.2.2']);
  });

  test('next passes an rcode on, and the reply stands if no later line takes the name', async () => {
    const ask = await twoLines('.', 'next nxdomain', denying);
    expect([await ask(WWW), await ask('example.org')]).toEqual(['192.0.2.2', 'NXDOMAIN']);
  });

  test('next_on_nodata passes on an empty answer, and no denial', async () => {
    const ask = await twoLines('.', 'next_on_nodata', ({ name }) =>
      name.startsWith('www') ? {} : denying(),
    );
    expect([await ask(WWW), await ask('gone.example.net')]).toEqual(['192.0.2.2', 'NXDOMAIN']);
  });

  test('a CIDR prefix stands for all its reverse zones', async () => {
    const ask = await twoLines('10.0.0.0/23', '');
    expect([await ask('1.1.0.10.in-addr.arpa'), await ask('1.2.0.10.in-addr.arpa')]).toEqual([
      '192.0.2.1',
      'SERVFAIL',
    ]);
  });
});

test("CoreDNS's metrics are there under their new and old names", async () => {
  const up = await startUpstream(denying);
  const server = await startForwarding([up]);
  for (const tcp of [false, false, true]) await server.ask(WWW, 'A', { tcp });
  const { metric } = server.runtime;
  const to = up.address;
  expect(metric('coredns_forward_requests_total', { to })).toBe(3);
  expect(metric('coredns_forward_responses_total', { to, rcode: 'NXDOMAIN' })).toBe(3);
  for (const [prefix, labels] of [
    ['proxy', { proxy_name: 'forward', to }],
    ['forward', { to }],
  ] as const) {
    expect(metric(`coredns_${prefix}_request_duration_seconds`, { ...labels, rcode: 'NXDOMAIN' })).toBe(3);
    expect(metric(`coredns_${prefix}_conn_cache_hits_total`, { ...labels, proto: 'udp' })).toBe(1);
    expect(metric(`coredns_${prefix}_conn_cache_misses_total`, { ...labels, proto: 'tcp' })).toBe(1);
  }
});

test('metadata learns which upstream answered', async () => {
  const up = await startUpstream();
  const server = await startForwarding([up], '', {
    others: 'metadata\ncache\nlog . "from {/forward/upstream}"',
  });
  await server.ask(WWW);
  expect(server.runtime.logLines).toContain(`[INFO] from ${up.address}`);
});

test('no reply, however mangled, keeps a query from its end', async () => {
  const random = seededRandom(4);
  const records = {
    answer: [address(WWW, '192.0.2.1')],
    authority: [soa('net')],
    additional: [address('ns.net', '::1')],
  };
  const up = await startUpstream((query) => {
    const bytes = encodeMessage({ ...query.message, flags: Flag.QR, ...records });
    for (let left = 1 + random.below(3); left > 0; left--)
      bytes[random.below(bytes.length)] = random.below(256);
    query.send(bytes);
    return records;
  });
  const server = await startForwarding([up]);
  const rcodes = new Set<string>();
  for (let count = 0; count < 400; count++) rcodes.add(rcodeOf(await server.ask(WWW)));
  expect(rcodes).toContain('NOERROR');
  expect(server.runtime.metric('truename_forward_discarded_replies_total')).toBeGreaterThan(0);
  expect([
    server.runtime.metric('coredns_panics_total'),
    server.runtime.metric('truename_forward_waiting_queries'),
  ]).toEqual([0, 0]);
});

test('the answer table changes nothing, and never holds a forwarded reply by itself', async () => {
  const up = await startUpstream();
  const corefile = `. {\nforward . ${up.address}\n}`;
  expect(await expectSameWithTableOnAndOff(corefile, { names: [WWW, 'example.org'] })).toBe(0);
});
