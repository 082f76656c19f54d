import { resolve } from 'node:path';
import { describe, expect, it } from 'vitest';
import { extendedError, makeReply } from '../../src/chain/reply.ts';
import { Flag } from '../../src/wire/constants.ts';
import { decodeMessage } from '../../src/wire/decode.ts';
import { encodeMessage } from '../../src/wire/encode.ts';
import { readSoa, withTtl } from '../../src/wire/records.ts';
import { barrage, barrageCorefile } from '../support/barrage.ts';
import { dataOf, linesOf, makeQuery, rcodeOf, send, sendBytes } from '../support/dns-client.ts';
import { freePort } from '../support/free-port.ts';
import { ManualClock } from '../support/manual-clock.ts';
import { addresses, records, replying, scripted } from '../support/scripted-plugin.ts';
import { seededRandom } from '../support/test-runtime.ts';
import { startServer } from '../support/test-server.ts';

const COREFILE = '. {\n scripted\n}';
const hits = (server) => server.runtime.metric('truename_table_lookups_total', { result: 'hit' });

describe('the answer table', () => {
  it("gives each client its own ID, letter case and OPT record, and none of another's options", async () => {
    const server = await startServer(COREFILE, {
      plugins: replying((name) => ({ answer: addresses(name, 1) })),
    });
    await server.ask('www.example.org', 'A', { options: [{ code: 65001, data: 'secret' }] });
    const plain = await server.ask('WwW.Example.ORG', 'A', { edns: false });
    const large = await server.ask('www.example.org', 'A', { edns: 4096, tcp: true });
    expect(linesOf(plain.answer)).toEqual(['WwW.Example.ORG. 30 IN A 10.0.0.0']);
    expect(plain.edns).toBeUndefined();
    expect(large.edns).toEqual({ version: 0, udpSize: 4096, dnssecOk: false, options: [] });
    expect(hits(server)).toBe(2);
  });

  it('drops an entry whose key changed, even while its reply was awaited', async () => {
    let count = 1;
    let duringWait = () => {};
    const plugins = scripted(async ({ name }, trail) => {
      trail.dependOn('key');
      const answer = addresses(name, count);
      await duringWait();
      return makeReply('scripted', { answer });
    });
    const server = await startServer(COREFILE, { plugins });
    const change = () => {
      count++;
      server.runtime.versions.bump('key');
    };
    const size = async () => (await server.ask('a')).answer.length;
    expect([await size(), await size(), hits(server)]).toEqual([1, 1, 1]);
    change();
    duringWait = change;
    expect(await size()).toBe(2);
    duringWait = () => {};
    expect(await size()).toBe(3);
  });

  it('counts TTLs down, expires on time, and follows the serial', async () => {
    const clock = new ManualClock();
    const zone = { serial: 1 };
    const plugins = scripted((_query, trail) => {
      const [soa] = records('. SOA a. b. 0 1 1 1 1').map((record) => withTtl(record, 10));
      const reply = makeReply('scripted', { authority: [soa] });
      trail.expireAt(clock.now() + 10_000, reply);
      trail.followSerial(soa, zone);
      return reply;
    });
    const server = await startServer(COREFILE, { plugins, clock });
    const seen = [];
    for (const pause of [0, 4000, 5999, 1]) {
      await clock.advance(pause);
      const [soa] = (await server.ask('a')).authority;
      seen.push([soa.ttl, readSoa(soa.data).serial]);
      zone.serial++;
    }
    expect(seen).toEqual([
      [10, 1],
      [6, 2],
      [1, 3],
      [10, 4],
    ]);
    expect(hits(server)).toBe(2);
  });

  it.each([
    ['declares nothing', () => {}],
    ['reads the client', (trail) => [trail.dependOnConfiguration(), trail.client()]],
  ])('keeps no reply whose plugin %s', async (_title, act) => {
    const plugins = scripted((_query, trail) => {
      act(trail);
      return makeReply('scripted', {});
    });
    const server = await startServer(COREFILE, { plugins });
    await server.ask('a');
    await server.ask('a');
    expect(hits(server)).toBe(0);
  });
});

describe('a large reply', () => {
  const plugins = replying((name) => {
    const [answer, additional] = name.split('.').map(Number);
    return {
      answer: addresses(name, answer),
      additional: addresses('glue.', additional),
      options: [extendedError(0, 'why')],
    };
  });

  it.each([
    ['100.0', { edns: false }, 512, 30, true],
    ['100.0', { edns: 100 }, 512, 29, true],
    ['100.0', { edns: 1232 }, 1232, 74, true],
    ['100.0', { tcp: true }, 2000, 100, false],
    ['2.100', { edns: 512 }, 512, 2, false],
    ['5000.0', { tcp: true }, 65_535, 4093, true],
  ])('%s with %j takes at most %i octets', async (name, options, limit, kept, truncated) => {
    const server = await startServer(COREFILE, { plugins });
    for (const reply of [await server.ask(name, 'A', options), await server.ask(name, 'A', options)]) {
      expect(reply.size).toBeLessThanOrEqual(limit);
      expect([reply.answer.length, reply.additional.length, (reply.flags & Flag.TC) !== 0]).toEqual([
        kept,
        0,
        truncated,
      ]);
    }
  });
});

describe('a message that is no plain query', () => {
  const query = makeQuery('a.example');
  const soa = records('example. SOA a. b. 1 1 1 1 1');

  it.each([
    ['no question', { questions: [] }, 'FORMERR'],
    ['two questions', { questions: [...query.questions, ...query.questions] }, 'FORMERR'],
    ['an update', { opcode: 5 }, 'NOTIMP'],
    ['EDNS version 1', { edns: { ...query.edns, version: 1 } }, 'BADVERS'],
    ['3,000 octets', { edns: { ...query.edns, options: [{ code: 12, data: 'x'.repeat(3000) }] } }, 'FORMERR'],
    ['class CH', { questions: [{ ...query.questions[0], class: 3 }] }, 'REFUSED'],
    ['an SOA in its authority section', { authority: soa }, 'NOERROR'],
  ])('with %s', async (_title, change, rcode) => {
    const server = await startServer(COREFILE, { plugins: replying(() => ({})) });
    for (const tcp of [false, true])
      expect(rcodeOf(await send(server.address, { ...query, ...change }, { tcp }))).toBe(rcode);
  });

  it('gets FORMERR with its ID if it is cut short', async () => {
    const server = await startServer(COREFILE, { plugins: replying(() => ({})) });
    const reply = await sendBytes(server.address, encodeMessage(query).subarray(0, 17));
    expect(decodeMessage(reply)).toMatchObject({ id: query.id, rcode: 1 });
  });

  it("gets FORMERR, and not the last client's answer, if its name points into itself", async () => {
    const server = await startServer(COREFILE, { plugins: replying(() => ({})) });
    await server.ask('secret.example', 'A', { tcp: true });
    // The one label holds a zero, and the pointer after it leads to that zero.
    const packet = Buffer.from('abcd 0100 0001 0000 0000 0000 0100c00d 0001 0001'.replaceAll(' ', ''), 'hex');
    const reply = decodeMessage(await sendBytes(server.address, packet));
    expect(reply).toMatchObject({ id: 0xabcd, rcode: 1, questions: [] });
  });

  it('never crashes the server, and a response is never answered', async () => {
    const environment = { METRICS: `127.0.0.1:${await freePort()}` };
    const server = await startServer(barrageCorefile(resolve('examples/manifests')), { environment });
    const { answered, dropped, faults } = await barrage(server.address, 20_000, seededRandom(1));
    expect(faults).toEqual([]);
    expect(Math.min(answered, dropped)).toBeGreaterThan(500);
    expect(server.runtime.metric('coredns_panics_total')).toBe(0);
  });
});

describe('a plugin with a bug', () => {
  it('in its reporter does not cost the client its answer', async () => {
    const configure = () => (host) => host.report(() => JSON.parse('{'));
    const plugins = [{ name: 'faulty', before: 'whoami', configure }];
    const server = await startServer('. {\nfaulty\nwhoami\n}', { plugins });
    expect(rcodeOf(await server.ask('a'))).toBe('NOERROR');
    expect(server.runtime.metric('coredns_panics_total')).toBe(1);
  });

  it.each([
    ['throws', () => JSON.parse('{')],
    ['rejects', async () => JSON.parse('{')],
  ])('that %s fails one query', async (_title, bug) => {
    const plugins = scripted(({ name }) =>
      name === 'bad.' ? bug() : makeReply('scripted', { answer: addresses(name, 1) }),
    );
    const server = await startServer(COREFILE, { plugins });
    expect(rcodeOf(await server.ask('bad'))).toBe('SERVFAIL');
    expect(dataOf((await server.ask('good')).answer)).toEqual(['10.0.0.0']);
    expect(server.runtime.metric('coredns_panics_total')).toBe(1);
    expect(server.runtime.logLines).toEqual([expect.stringContaining('Recovered from panic: SyntaxError')]);
  });
});
