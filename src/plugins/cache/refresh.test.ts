import { describe, expect, it } from 'vitest';
import { dataOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { startInFrontOf } from '../../../test/support/forwarding-server.ts';
import { answering, denying, soa } from '../../../test/support/mock-upstream.ts';
import { uint16At } from '../../base/bytes.ts';
import { Rcode } from '../../wire/constants.ts';

const WWW = 'www.example.net';
const failing = () => ({ rcode: Rcode.SERVFAIL });

/** Such as `192.0.2.1 ttl 0 ede 3`. */
async function outcome(server, name = WWW) {
  const reply = await server.ask(name);
  const errors = reply.edns.options.map(({ data }) => ` ede ${uint16At(data, 0)}`).join('');
  const ttl = (reply.answer[0] ?? reply.authority[0])?.ttl;
  return `${dataOf(reply.answer)[0] ?? rcodeOf(reply)} ttl ${ttl}${errors}`;
}

/** Holds the upstream's replies back until the returned function is called. */
function holdReplies(upstream, script) {
  let release = () => {};
  const released = new Promise((resolve) => {
    release = resolve;
  });
  upstream.script = (query) => released.then(() => script(query));
  return release;
}

describe.each([true, false])('prefetch, with the answer table %s', (table) => {
  it('refreshes a popular name once, while no client waits', async () => {
    const { server, upstream, clock, metric } = await startInFrontOf(
      'cache 30 { prefetch 1 1m 50% }',
      answering('192.0.2.1', 10),
      { table },
    );
    await server.ask(WWW);
    for (const round of [1, 2, 3]) {
      const release = holdReplies(upstream, answering(`192.0.2.${round + 1}`, 10));
      await clock.advance(4999);
      expect(await outcome(server)).toBe(`192.0.2.${round} ttl 6`);
      expect(metric('coredns_cache_prefetch_total')).toBe(round - 1);
      await clock.advance(1);
      for (let hit = 0; hit < 50; hit++) expect(await outcome(server)).toBe(`192.0.2.${round} ttl 5`);
      expect(metric('coredns_cache_prefetch_total')).toBe(round);
      release();
      await expect.poll(() => outcome(server)).toBe(`192.0.2.${round + 1} ttl 10`);
    }
    expect(upstream.queriesFor(WWW)).toHaveLength(4);
    expect(metric('coredns_cache_misses_total')).toBe(1);
  });

  it('needs enough hits without a long gap', async () => {
    const { server, clock, metric } = await startInFrontOf('cache { prefetch 3 2s 90% }', undefined, {
      table,
    });
    for (const [pause, prefetches] of [
      [0, 0],
      [10_000, 0],
      [1000, 0],
      [2001, 0],
      [2000, 0],
      [2000, 1],
    ]) {
      await clock.advance(pause);
      await server.ask(WWW);
      expect(metric('coredns_cache_prefetch_total')).toBe(prefetches);
    }
  });

  it('keeps the answer when a refresh fails, and pauses before the next', async () => {
    const { server, upstream, clock, metric, asked } = await startInFrontOf(
      'cache { prefetch 1 1m 50% }',
      undefined,
      { table },
    );
    await server.ask(WWW);
    await clock.advance(40_000);
    upstream.script = failing;
    for (let hit = 0; hit < 30; hit++) expect(await outcome(server)).toBe('192.0.2.1 ttl 20');
    await expect.poll(() => asked(WWW)).toBeGreaterThan(1);
    expect(metric('coredns_cache_prefetch_total')).toBe(1);
  });

  it('does not chase an upstream whose own TTL is running out', async () => {
    const { server, metric } = await startInFrontOf('cache { prefetch 1 }', answering('192.0.2.1', 1), {
      table,
    });
    for (let hit = 0; hit < 20; hit++) await server.ask(WWW);
    expect(metric('coredns_cache_prefetch_total')).toBe(0);
  });
});

describe('serve_stale', () => {
  it('a stale denial gives way to the address, for good', async () => {
    const { server, upstream, clock, metric } = await startInFrontOf('cache { serve_stale 1h }', () => ({
      rcode: Rcode.NXDOMAIN,
      authority: [soa('example.net', 5)],
    }));
    await server.ask(WWW);
    upstream.script = answering('192.0.2.1', 5);
    await clock.advance(5000);
    expect(await outcome(server)).toBe('NXDOMAIN ttl 0 ede 19');
    await expect.poll(() => metric('coredns_cache_entries', { type: 'denial' })).toBe(0);
    for (let step = 0; step < 30; step++) {
      expect(await outcome(server)).toMatch(/^192\.0\.2\.1 /);
      await clock.advance(500);
    }
  });

  it('answers at once through failures, until the window is over', async () => {
    const { server, upstream, clock, metric } = await startInFrontOf(
      'cache 30 { serve_stale 1m immediate 7s }',
    );
    await server.ask(WWW);
    await clock.advance(89_999);
    upstream.script = failing;
    for (let hit = 0; hit < 10; hit++) expect(await outcome(server)).toBe('192.0.2.1 ttl 7 ede 3');
    expect(metric('coredns_cache_served_stale_total')).toBe(10);
    await clock.advance(1);
    expect(rcodeOf(await server.ask(WWW))).toBe('SERVFAIL');
  });

  it('with verify, uses the old answer only when the upstream fails', async () => {
    const { server, upstream, clock } = await startInFrontOf('cache 30 { serve_stale 1h verify }');
    await server.ask(WWW);
    for (const [script, expected] of [
      [answering('192.0.2.2'), '192.0.2.2 ttl 30'],
      [failing, '192.0.2.2 ttl 0 ede 3'],
      [() => ({ rcode: Rcode.REFUSED }), '192.0.2.2 ttl 0 ede 3'],
      [denying, 'NXDOMAIN ttl 30'],
      [answering('192.0.2.3', 0), '192.0.2.3 ttl 0'],
      [failing, 'SERVFAIL ttl undefined'],
    ]) {
      await clock.advance(30_000);
      upstream.script = script;
      expect(await outcome(server)).toBe(expected);
    }
  });

  it('with a timeout, answers stale and lets the late reply serve the next client', async () => {
    const { server, upstream, clock, asked, metric } = await startInFrontOf(
      'cache 30 { serve_stale 1h verify 20ms }',
    );
    await server.ask(WWW);
    await clock.advance(30_000);
    const release = holdReplies(upstream, answering('192.0.2.2'));
    const waiting = outcome(server);
    await expect.poll(() => asked(WWW)).toBe(2);
    await clock.advance(20);
    expect(await waiting).toBe('192.0.2.1 ttl 0 ede 3');
    release();
    expect(await outcome(server)).toBe('192.0.2.2 ttl 30');
    expect(metric('coredns_cache_requests_total')).toBe(3);
  });

  it('leaves a failing upstream alone until the recheck', async () => {
    const { server, upstream, clock, asked } = await startInFrontOf(
      'cache 30 { serve_stale 1h verify 0 0s 10s }',
    );
    await server.ask(WWW);
    await clock.advance(30_000);
    upstream.script = failing;
    await server.ask(WWW);
    const before = asked(WWW);
    upstream.script = answering('192.0.2.2');
    await clock.advance(9999);
    expect([await outcome(server), asked(WWW)]).toEqual(['192.0.2.1 ttl 0 ede 3', before]);
    await clock.advance(1);
    expect(await outcome(server)).toBe('192.0.2.2 ttl 30');
  });

  it('with prefer_positive, lets only an answer replace an answer, within the window', async () => {
    const { server, upstream, clock } = await startInFrontOf(
      'cache 30 { serve_stale 1m verify; serve_stale_policy prefer_positive }',
    );
    await server.ask(WWW);
    for (const [script, expected] of [
      [denying, '192.0.2.1 ttl 0 ede 3'],
      [answering('192.0.2.2'), '192.0.2.2 ttl 30'],
      [answering('2001:db8::1'), '192.0.2.2 ttl 0 ede 3'],
      [denying, '192.0.2.2 ttl 0 ede 3'],
      [denying, 'NXDOMAIN ttl 30'],
    ]) {
      await clock.advance(30_000);
      upstream.script = script;
      expect(await outcome(server)).toBe(expected);
    }
  });
});
