import { describe, expect, test } from 'vitest';
import { outcomeOf } from '../../../test/lab/lookups.ts';
import { range } from '../../../test/lab/waiting.ts';
import { advanceUntil, settled, startForwarding, statusOf } from '../../../test/support/forwarding.ts';
import { address, answering, denying, silent, startUpstream } from '../../../test/support/mock-upstream.ts';
import { extendedError } from '../../chain/reply.ts';
import { Flag, Rcode, RecordType } from '../../wire/constants.ts';

const WWW = 'www.example.net';
const ADDRESS = '192.0.2.1';
const withEdns = (up, name) => up.queriesFor(name).map(({ message }) => message.edns !== undefined);

describe('a lost packet', () => {
  const losingFirst = () => {
    const seen = new Set();
    return (query) => (seen.size < seen.add(query.name).size ? undefined : answering()(query));
  };

  test('costs one overdue round trip, and the repeat leaves from another port', async () => {
    const up = await startUpstream();
    const server = await startForwarding([up]);
    await server.ask('quick.example.net');
    up.script = losingFirst();
    const reply = server.ask(WWW);
    await expect.poll(() => up.queriesFor(WWW)).toHaveLength(1);
    await server.clock.advance(25);
    expect(outcomeOf(await reply)).toBe(ADDRESS);
    expect(withEdns(up, WWW)).toEqual([true, true]);
    expect(new Set(up.queriesFor(WWW).map(({ sourcePort }) => sourcePort)).size).toBe(2);
  });

  test('costs at most a second, however slow the last name was', async () => {
    const up = await startUpstream(silent);
    const server = await startForwarding([up], 'max_fails 0');
    const slow = server.ask('slow.example.net');
    await expect.poll(() => up.received).toBe(1);
    await server.clock.advance(1900);
    up.queries[0].send({});
    await slow;
    up.script = losingFirst();
    const reply = server.ask(WWW);
    await expect.poll(() => up.queriesFor(WWW)).toHaveLength(1);
    await server.clock.advance(1000);
    await expect.poll(() => up.queriesFor(WWW)).toHaveLength(2);
    expect(outcomeOf(await reply)).toBe(ADDRESS);
  });

  test('is not taken for certain: a refusal of the repeat does not beat the answer to the first', async () => {
    const up = await startUpstream();
    const server = await startForwarding([up]);
    await server.ask('quick.example.net');
    up.script = (query) => (up.queriesFor(query.name).length > 1 ? { rcode: Rcode.REFUSED } : undefined);
    const reply = server.ask(WWW);
    await expect.poll(() => up.queriesFor(WWW)).toHaveLength(1);
    await server.clock.advance(25);
    await expect.poll(() => up.queriesFor(WWW)).toHaveLength(2);
    const [first] = up.queriesFor(WWW);
    await server.ask('example.net', 'AXFR', { tcp: true });
    first.send(answering()(first));
    expect(outcomeOf(await reply)).toBe(ADDRESS);
  });

  test("under sequential does not hand the name to the next upstream's denial", async () => {
    const [first, second] = [await startUpstream(losingFirst()), await startUpstream(denying)];
    const server = await startForwarding([first, second], 'policy sequential');
    const reply = server.ask(WWW);
    await expect.poll(() => first.received).toBe(1);
    await server.clock.advance(100);
    expect(outcomeOf(await reply)).toBe(ADDRESS);
  });

  test.each([
    ['lost', 400],
    ['only slow', 290],
  ])('of 400 queries that are %s, at most %i are repeated early', async (kind, most) => {
    const up = await startUpstream(kind === 'lost' ? losingFirst() : silent);
    const server = await startForwarding([up]);
    const sent = () =>
      server.runtime.metric('coredns_proxy_conn_cache_hits_total') +
      server.runtime.metric('coredns_proxy_conn_cache_misses_total');
    for (const round of range(4)) {
      const names = range(100).map((index) => `${index}.${round}.example.net`);
      const replies = names.map((name) => server.ask(name));
      await expect.poll(() => names.every((name) => up.queriesFor(name).length > 0)).toBe(true);
      await server.clock.advance(round === 0 ? 100 : 1.5 * (statusOf(server)[0].roundTrip ?? 0) + 25);
      if (kind !== 'lost') for (const name of names) up.queriesFor(name)[0].send({});
      await Promise.all(replies);
    }
    const repeats = sent() - 400 - up.queries.filter(({ type }) => type !== RecordType.A).length;
    expect(repeats).toBeLessThanOrEqual(most);
    expect(repeats).toBeGreaterThanOrEqual(kind === 'lost' ? 400 : 100);
  });

  test.each([false, true])(
    'a silent upstream gets a question at most four times, with tcp=%s',
    async (tcp) => {
      const up = await startUpstream(silent);
      const server = await startForwarding([up]);
      expect(outcomeOf(await settled(server.clock, 100, server.ask(WWW, 'A', { tcp })))).toBe('SERVFAIL');
      await expect.poll(() => up.queriesFor(WWW).length).toBe(tcp ? 3 : 4);
    },
  );
});

describe('an upstream that cannot bear EDNS', () => {
  const header = (rcode) => (query) =>
    Buffer.of(...query.bytes.subarray(0, 2), 0x81, rcode, ...query.bytes.subarray(4, 12));
  const INTOLERANCES = {
    'FORMERR with an OPT record': () => ({ rcode: Rcode.FORMERR }),
    'FORMERR without a question': () => ({ rcode: Rcode.FORMERR, edns: undefined, questions: [] }),
    'a header alone': header(Rcode.FORMERR),
    NOTIMP: () => ({ rcode: Rcode.NOTIMP }),
    SERVFAIL: () => ({ rcode: Rcode.SERVFAIL }),
    REFUSED: () => ({ rcode: Rcode.REFUSED }),
    BADVERS: () => ({ rcode: Rcode.BADVERS }),
    'a broken OPT record': ({ bytes }) => Buffer.of(bytes[0], bytes[1], 0x81, ...bytes.subarray(3, -3)),
    'a hang-up': (query) => void query.hangUp(),
    silence: silent,
  };
  const intolerant = (react) => (query) => (query.message.edns ? react(query) : answering()(query));

  describe.each(Object.entries(INTOLERANCES))('and reacts with %s', (_, react) => {
    test.each([false, true])('answers, and after three names is asked plainly, with tcp=%s', async (tcp) => {
      const up = await startUpstream(intolerant(react));
      const server = await startForwarding([up]);
      const ask = async (name, options = {}) =>
        outcomeOf(await settled(server.clock, 50, server.ask(name, 'A', { tcp, ...options })));
      for (const index of range(4)) expect(await ask(`${index}.example.net`)).toBe(ADDRESS);
      expect(range(4).map((index) => withEdns(up, `${index}.example.net`)[0])).toEqual([
        true,
        true,
        true,
        false,
      ]);
      expect([await ask(WWW, { dnssecOk: true }), withEdns(up, WWW)[0]]).toEqual([ADDRESS, true]);
    });
  });

  test('answers though it turns down both a query and its repeat', async () => {
    const up = await startUpstream(silent);
    const server = await startForwarding([up]);
    const reply = server.ask(WWW);
    await expect.poll(() => up.received).toBe(1);
    await server.clock.advance(100);
    await expect.poll(() => up.received).toBe(2);
    up.script = answering();
    for (const query of up.queries) query.send({ rcode: Rcode.REFUSED });
    expect(outcomeOf(await reply)).toBe(ADDRESS);
  });

  test('is given EDNS again after five minutes, or once it has answered a query with DO', async () => {
    const up = await startUpstream(intolerant(INTOLERANCES.NOTIMP));
    const server = await startForwarding([up]);
    const firstHasEdns = async (name, options = {}) =>
      (await server.ask(name, 'A', options)) && withEdns(up, name)[0];
    for (const index of range(3)) await server.ask(`${index}.example.net`);
    await server.clock.advance(300_000);
    expect([await firstHasEdns('a.example.net'), await firstHasEdns('b.example.net')]).toEqual([true, false]);
    up.script = answering();
    await server.ask(WWW, 'A', { dnssecOk: true });
    expect(await firstHasEdns('c.example.net')).toBe(true);
  });

  test('is not suspected for a SERVFAIL that it explains, or after it has answered', async () => {
    const up = await startUpstream(({ message }) => ({
      rcode: Rcode.SERVFAIL,
      edns: { ...message.edns, options: [extendedError(6)] },
    }));
    const server = await startForwarding([up]);
    await server.ask('bogus.example.net');
    up.script = (query) => (query.name.startsWith('www') ? answering()(query) : { rcode: Rcode.SERVFAIL });
    await server.ask(WWW);
    await server.ask('lame.example.net');
    expect(up.received).toBe(3);
  });
});

describe('DNSSEC stays on', () => {
  const signed = (query) => ({
    answer: [address(query.name, query.message.edns?.dnssecOk ? '192.0.2.2' : ADDRESS)],
  });

  test('when an outage ends just as the plain query arrives', async () => {
    const up = await startUpstream((query) => {
      if (query.message.edns) return undefined;
      up.script = signed;
      return signed(query);
    });
    const server = await startForwarding([up], 'max_fails 0');
    const reply = server.ask(WWW, 'A', { dnssecOk: true });
    await expect.poll(() => up.received).toBe(1);
    await server.clock.advance(100);
    await server.clock.advance(200);
    expect(outcomeOf(await reply)).toBe('192.0.2.2');
  });

  test('when the signed answer is slow, and the plain one is at hand', async () => {
    const up = await startUpstream((query) => (query.message.edns ? undefined : signed(query)));
    const server = await startForwarding([up], 'max_fails 0');
    const reply = server.ask(WWW, 'A', { dnssecOk: true });
    await expect.poll(() => up.received).toBe(1);
    await server.clock.advance(300);
    await expect.poll(() => withEdns(up, WWW).slice(-2)).toEqual([false, true]);
    await server.clock.advance(1500);
    up.queries[0].send(signed(up.queries[0]));
    expect(outcomeOf(await reply)).toBe('192.0.2.2');
  });

  test('when a FORMERR is forged, the signed answer is large, and TCP is closed', async () => {
    const large = range(92).map((index) => address(WWW, `192.0.2.${index}`));
    const up = await startUpstream(() => {
      up.script = (query) => (query.message.edns ? { answer: large } : signed(query));
      return { rcode: Rcode.FORMERR, edns: undefined };
    });
    up.closeTcp();
    const server = await startForwarding([up]);
    expect((await server.ask(WWW, 'A', { dnssecOk: true, edns: 4096 })).answer).toHaveLength(92);
  });

  test.each([false, true])('when a FORMERR is forged, with an earlier answer: %s', async (earlier) => {
    const up = await startUpstream(signed);
    const server = await startForwarding([up]);
    if (earlier) await server.ask('earlier.example.net');
    up.script = () => {
      up.script = signed;
      return { rcode: Rcode.FORMERR, edns: undefined };
    };
    expect(outcomeOf(await server.ask(WWW, 'A', { dnssecOk: true }))).toBe('192.0.2.2');
    expect(withEdns(up, WWW)).toEqual(earlier ? [true, true] : [true, false, true]);
  });

  test('and an outage that many questions sat through is not remembered against EDNS', async () => {
    const up = await startUpstream(silent);
    const server = await startForwarding([up], 'max_fails 0');
    const replies = range(10).map((index) => server.ask(`${index}.example.net`));
    await expect.poll(() => up.received).toBe(10);
    await server.clock.advance(300);
    const plain = () => up.queries.filter(({ message }) => !message.edns);
    await expect.poll(plain).toHaveLength(10);
    for (const query of plain()) query.send({});
    await Promise.all(replies);
    up.script = signed;
    await server.ask(WWW);
    expect(withEdns(up, WWW)).toEqual([true]);
  });
});

describe('without TCP', () => {
  const wide = (count: number) => range(count).map((index) => address(WWW, `192.0.2.${index}`));
  const WAYS = {
    closed: (up) => up.closeTcp(),
    'hung up on': (up, script = up.script) =>
      (up.script = (query) => (query.protocol === 'udp' ? script(query) : void query.hangUp())),
    silent: (up, script = up.script) =>
      (up.script = (query) => (query.protocol === 'udp' ? script(query) : undefined)),
  };

  describe.each(Object.entries(WAYS))('since it is %s', (_, spoil) => {
    test.each([
      ['a truncated reply is passed on', { flags: Flag.TC, answer: wide(25) }, 25, Flag.TC],
      ['a reply of 1,500 bytes is fetched with a larger buffer', { answer: wide(92) }, 92, 0],
      ['one that ignores the size offered is passed on', { answer: wide(200), ignoreSize: true }, 200, 0],
      [
        'one that is larger than any buffer is truncated',
        { answer: wide(255).concat(wide(20)), ignoreSize: true },
        0,
        Flag.TC,
      ],
    ])('%s', async (_, scripted, count, flag) => {
      const up = await startUpstream(() => scripted);
      await spoil(up);
      const server = await startForwarding([up]);
      const reply = await settled(server.clock, 20, server.ask(WWW, 'A', { edns: 4096 }));
      expect([reply.rcode, reply.answer.length, reply.flags & Flag.TC]).toEqual([Rcode.NOERROR, count, flag]);
      expect(server.clock.now()).toBeLessThan(2000);
    });
  });

  test('a large reply is fetched with EDNS, though the upstream is remembered as lacking it', async () => {
    const up = await startUpstream(({ message }) => (message.edns ? { rcode: Rcode.FORMERR } : {}));
    up.closeTcp();
    const server = await startForwarding([up]);
    for (const index of range(3)) await server.ask(`${index}.example.net`);
    up.script = () => ({ answer: wide(50) });
    const reply = await server.ask(WWW, 'A', { edns: 4096 });
    expect([reply.answer.length, withEdns(up, WWW)]).toEqual([50, [false, true]]);
  });
});

test.each([
  ['SERVFAIL', 0x81, Rcode.SERVFAIL, 'SERVFAIL'],
  ['TC', 0x83, Rcode.NOERROR, ADDRESS],
])('a header alone with %s is acted on', async (_, flags, rcode, outcome) => {
  const up = await startUpstream((query) =>
    query.protocol === 'udp'
      ? Buffer.of(query.bytes[0], query.bytes[1], flags, rcode, 0, 1, 0, 0, 0, 0, 0, 0)
      : answering()(query),
  );
  expect(outcomeOf(await (await startForwarding([up])).ask(WWW))).toBe(outcome);
});

describe('a timeout', () => {
  async function afterTimeout(script) {
    const up = await startUpstream(script);
    const server = await startForwarding([up], 'health_check 100ms');
    const reply = server.ask(WWW);
    await expect.poll(() => up.received).toBe(1);
    await server.clock.advance(4000);
    expect(outcomeOf(await reply)).toBe('SERVFAIL');
    up.script = answering();
    return server;
  }

  test('is remembered for a second, for that question alone', async () => {
    const server = await afterTimeout((query) => (query.type === RecordType.A ? undefined : {}));
    await server.ask('other.example.net');
    await server.clock.advance(999);
    expect(outcomeOf(await server.ask(WWW))).toBe('SERVFAIL');
    await server.clock.advance(1);
    expect(outcomeOf(await server.ask(WWW))).toBe(ADDRESS);
  });

  test('is forgotten when the outage ends', async () => {
    const server = await afterTimeout(silent);
    await server.clock.advance(100);
    await advanceUntil(server.clock, 0, () => statusOf(server)[0].health === 'up');
    expect(outcomeOf(await server.ask(WWW))).toBe(ADDRESS);
  });
});
