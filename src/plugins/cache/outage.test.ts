import { describe, expect, it } from 'vitest';
import { dataOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { advanceUntil, extendedErrorOf, statusOf } from '../../../test/support/forwarding.ts';
import { startInFrontOf } from '../../../test/support/forwarding-server.ts';
import { address, answering, denying, silent } from '../../../test/support/mock-upstream.ts';
import { extendedError } from '../../chain/reply.ts';
import { ExtendedError, Flag, Rcode } from '../../wire/constants.ts';
import { parseRecord } from '../../wire/presentation/parse.ts';

const WWW = 'www.example.net';
const STALE = '192.0.2.1 ttl 5 ede 3';
const failing = () => ({ rcode: Rcode.SERVFAIL });
const explained = (code) => ({ version: 0, udpSize: 1232, dnssecOk: false, options: [extendedError(code)] });

async function outcome(server, name = WWW, options = {}) {
  const reply = await server.ask(name, 'A', options);
  const [code] = extendedErrorOf(reply) ?? [];
  if (reply.answer.length === 0) return rcodeOf(reply);
  return `${dataOf(reply.answer)[0]} ttl ${reply.answer[0].ttl}${code ? ` ede ${code}` : ''}`;
}

async function withExpired(directives = 'cache 30', script = answering(), options = {}) {
  const setup = await startInFrontOf(directives, script);
  await setup.server.ask(WWW, 'A', options);
  await setup.clock.advance(30_000);
  return setup;
}

describe('without a serve_stale line', () => {
  it('an upstream that works has the word', async () => {
    const { server, upstream, clock, metric } = await withExpired();
    upstream.script = answering('192.0.2.2');
    expect(await outcome(server)).toBe('192.0.2.2 ttl 30');
    await clock.advance(30_000);
    upstream.script = denying;
    expect(await outcome(server)).toBe('NXDOMAIN');
    await clock.advance(30_000);
    upstream.script = failing;
    expect(await outcome(server)).toBe('SERVFAIL');
    expect(metric('coredns_cache_served_stale_total')).toBe(0);
  });

  it.each([Rcode.SERVFAIL, Rcode.REFUSED])('an answer stands in for rcode %d, for an hour', async (rcode) => {
    const { server, upstream, clock } = await withExpired();
    upstream.script = () => ({ rcode });
    expect(await outcome(server)).toBe(STALE);
    await clock.advance(3_599_999);
    expect(await outcome(server)).toBe(STALE);
    await clock.advance(1);
    expect((await server.ask(WWW)).rcode).toBe(rcode);
  });

  it('silence costs the first client 1.8 s, and the next nothing', async () => {
    const { server, upstream, clock, asked, metric } = await withExpired();
    upstream.script = silent;
    const first = outcome(server);
    await expect.poll(() => asked(WWW)).toBe(2);
    await clock.advance(1799);
    expect(metric('coredns_cache_served_stale_total')).toBe(0);
    await clock.advance(1);
    expect([await first, await outcome(server)]).toEqual([STALE, STALE]);
  });

  it('finds in the background that the failure is over, and then asks first again', async () => {
    const { server, upstream, clock, asked } = await withExpired();
    upstream.script = failing;
    await server.ask(WWW);
    const before = asked(WWW);
    upstream.script = answering('192.0.2.2', 10);
    await clock.advance(4999);
    expect([await outcome(server), asked(WWW)]).toEqual([STALE, before]);
    await clock.advance(1);
    expect(await outcome(server)).toBe(STALE);
    await expect.poll(() => outcome(server)).toBe('192.0.2.2 ttl 10');
    await clock.advance(10_000);
    upstream.script = answering('192.0.2.3');
    expect(await outcome(server)).toBe('192.0.2.3 ttl 30');
  });

  it('forgets a failure after 30 s', async () => {
    const { server, upstream, clock } = await withExpired();
    upstream.script = failing;
    await server.ask(WWW);
    upstream.script = answering('192.0.2.2');
    await clock.advance(30_000);
    expect(await outcome(server)).toBe('192.0.2.2 ttl 30');
  });

  it('nobody waits for upstreams that are known to be down', async () => {
    const { server, upstream, clock } = await withExpired();
    upstream.script = silent;
    const other = server.ask('other.example.net');
    await advanceUntil(clock, 250, () => statusOf(server)[0].health === 'down');
    expect(await outcome(server)).toBe(STALE);
    await clock.advance(5000);
    expect(rcodeOf(await other)).toBe('SERVFAIL');
  });

  it('keeps to the cap on TTLs', async () => {
    const { server, upstream } = await withExpired('cache 2');
    upstream.script = failing;
    expect(await outcome(server)).toBe('192.0.2.1 ttl 2 ede 3');
  });

  it.each([
    ['a denial', 'cache 30', denying],
    ['NODATA', 'cache 30', answering('2001:db8::1')],
    ['an answer that came stale', 'cache 30', (query) => ({ ...answering()(query), edns: explained(3) })],
    ['anything under "serve_stale off"', 'cache 30 { serve_stale off }', answering()],
    ['anything under "serve_stale 0"', 'cache 30 { serve_stale 0 }', answering()],
  ])('never serves %s', async (_, directives, script) => {
    const { server, upstream } = await withExpired(directives, script);
    upstream.script = failing;
    expect(await outcome(server)).toBe('SERVFAIL');
  });

  it('passes on a truncated reply', async () => {
    const { server, upstream } = await withExpired();
    upstream.script = () => ({ flags: Flag.TC });
    expect((await server.ask(WWW)).flags & Flag.TC).toBe(Flag.TC);
  });

  it("does not undo a resolver's block", async () => {
    const { server, upstream } = await withExpired();
    upstream.script = () => ({ rcode: Rcode.REFUSED, edns: explained(ExtendedError.BLOCKED) });
    expect(await outcome(server)).toBe('REFUSED');
  });

  it("stops before a signature's end", async () => {
    // The test's clock begins at the turn of 2030.
    const signature = parseRecord(
      `${WWW}. 60 RRSIG A 13 3 60 20300101000140 20290101000000 1 example.net. AAAA`,
    );
    const signed = () => ({ answer: [address(WWW, '192.0.2.1'), signature] });
    const { server, upstream, clock } = await withExpired('cache 30', signed, { dnssecOk: true });
    upstream.script = failing;
    await clock.advance(64_999);
    expect(await outcome(server, WWW, { dnssecOk: true })).toBe(STALE);
    await clock.advance(1);
    expect(await outcome(server, WWW, { dnssecOk: true })).toBe('SERVFAIL');
  });
});
