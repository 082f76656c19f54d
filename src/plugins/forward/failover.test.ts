import { describe, expect, test } from 'vitest';
import { outcomeOf } from '../../../test/lab/lookups.ts';
import {
  advanceUntil,
  extendedErrorOf,
  forwardCorefile,
  startForwarding,
  statusOf,
} from '../../../test/support/forwarding.ts';
import { freePort } from '../../../test/support/free-port.ts';
import { address, answering, denying, silent, startUpstream } from '../../../test/support/mock-upstream.ts';
import { ExtendedError, Flag, Rcode, RecordType } from '../../wire/constants.ts';

const WWW = 'www.example.net';
const FIRST_ANSWER = { answer: [address(WWW, '192.0.2.1')] };

/** The first upstream sits on the query, and the second has been hedged to and has replied. */
async function hedged(options: string, script) {
  const [slow, quick] = [await startUpstream(silent), await startUpstream(script)];
  const server = await startForwarding([slow, quick], options);
  const reply = server.ask(WWW).then(outcomeOf);
  await expect.poll(() => slow.received).toBe(1);
  await server.clock.advance(100);
  await expect.poll(() => statusOf(server)[1].roundTrip).toBeDefined();
  return { server, reply, first: slow.queriesFor(WWW)[0] };
}

describe('policies', () => {
  async function order(policy: string) {
    const upstreams = await Promise.all([1, 2, 3].map((last) => startUpstream(answering(`192.0.2.${last}`))));
    const server = await startForwarding(upstreams, policy);
    let seen = '';
    for (let count = 0; count < 30; count++) seen += outcomeOf(await server.ask(WWW)).at(-1);
    return seen;
  }

  test('sequential', async () => expect(await order('policy sequential')).toBe('1'.repeat(30)));
  test('round_robin', async () => expect(await order('policy round_robin')).toBe('123'.repeat(10)));
  test('random is the default', async () => {
    const seen = await order('');
    expect(new Set(seen).size).toBe(3);
    expect(seen).toMatch(/(.)\1/);
  });
});

describe('hedging', () => {
  test("under sequential, a slow private resolver does not lose to the next one's NXDOMAIN", async () => {
    const { server, reply, first } = await hedged('policy sequential', denying);
    await server.clock.advance(1890);
    first.send(FIRST_ANSWER);
    expect(await reply).toBe('192.0.2.1');
  });

  test('under sequential, the held reply counts once the first upstream has timed out', async () => {
    const { server, reply } = await hedged('policy sequential', denying);
    await server.clock.advance(1900);
    expect(await reply).toBe('NXDOMAIN');
  });

  test.each([Rcode.SERVFAIL, Rcode.REFUSED])(
    'a hedged rcode %i does not beat a pending attempt',
    async (rcode) => {
      const { reply, first } = await hedged('policy round_robin', () => ({ rcode }));
      first.send(FIRST_ANSWER);
      expect(await reply).toBe('192.0.2.1');
    },
  );

  test('elsewhere a hedged answer wins at once', async () => {
    const { server, reply } = await hedged('policy round_robin', answering('192.0.2.2'));
    expect(await reply).toBe('192.0.2.2');
    expect(server.runtime.metric('truename_forward_hedges_total')).toBe(1);
  });

  test('the delay is learnt: an upstream that always takes 300 ms is soon no longer hedged', async () => {
    const [slow, other] = [await startUpstream(silent), await startUpstream(denying)];
    const server = await startForwarding([slow, other], 'policy sequential');
    for (let count = 1; count <= 20; count++) {
      const name = `${count}.example.net`;
      const reply = server.ask(name);
      await expect.poll(() => slow.queriesFor(name), { interval: 2 }).toHaveLength(1);
      await server.clock.advance(300);
      slow.queriesFor(name)[0].send({});
      await reply;
    }
    expect(server.runtime.metric('truename_forward_hedges_total')).toBe(1);
    expect(statusOf(server)[0].roundTrip).toBe(300);
  });
});

describe('dead upstreams', () => {
  test.each(['random', 'round_robin', 'sequential'])('one of two is silent, under %s', async (policy) => {
    const [dead, live] = [await startUpstream(silent), await startUpstream(answering('192.0.2.2'))];
    const server = await startForwarding([dead, live], `policy ${policy}`);
    const { metric } = server.runtime;
    const asked = (upstream) => upstream.queries.filter(({ type }) => type === RecordType.A).length;
    const replies = [];
    for (let count = 1; count <= 50; count++) {
      replies.push(server.ask(`host-${count}.example.net`).then(outcomeOf));
      await expect.poll(() => metric('truename_table_lookups_total'), { interval: 2 }).toBe(count);
      await server.clock.advance(100);
      await expect.poll(() => live.queriesFor(`host-${count}.example.net`), { interval: 2 }).not.toEqual([]);
    }
    await server.clock.advance(2000);
    expect(new Set(await Promise.all(replies))).toEqual(new Set(['192.0.2.2']));
    expect(statusOf(server).map(({ health }) => health)).toEqual(['down', 'up']);

    // The clock stands still, so these would hang if they waited for the dead one.
    const before = asked(dead);
    for (let count = 0; count < 10; count++) expect(outcomeOf(await server.ask(WWW))).toBe('192.0.2.2');
    expect(asked(dead)).toBe(before);

    dead.script = () => ({ rcode: Rcode.REFUSED });
    await advanceUntil(server.clock, 500, () => statusOf(server)[0].health === 'up');
  });

  test('a closed port costs no time at all', async () => {
    const live = await startUpstream();
    const server = await startForwarding(
      [{ address: `127.0.0.1:${await freePort()}` }, live],
      'policy sequential',
    );
    expect(outcomeOf(await server.ask(WWW))).toBe('192.0.2.1');
  });

  test.each([
    ['', 2, 4000],
    ['read_timeout 500ms', 2, 1000],
    ['max_connect_attempts 1', 1, 2000],
    ['max_connect_attempts 0\nread_timeout 1s', 5, 5000],
  ])('with %j, a silent upstream is asked %i times, and fails after %i ms', async (options, times, limit) => {
    const up = await startUpstream(silent);
    const server = await startForwarding([up], options);
    const reply = server.ask(WWW);
    await expect.poll(() => up.received).toBe(1);
    await server.clock.advance(limit - 1);
    expect(server.runtime.metric('truename_forward_waiting_queries')).toBe(1);
    await server.clock.advance(1);
    expect(extendedErrorOf(await reply)).toEqual([
      ExtendedError.NO_REACHABLE_AUTHORITY,
      `upstream ${up.address}: i/o timeout`,
    ]);
    expect(server.runtime.metric('coredns_forward_requests_total')).toBe(times);
  });

  test('unlimited attempts do not spin on an instant error', async () => {
    const server = await startForwarding(
      [{ address: `127.0.0.1:${await freePort()}` }],
      'max_connect_attempts 0',
    );
    let outcome: string | undefined;
    server.ask(WWW).then((reply) => (outcome = outcomeOf(reply)));
    await advanceUntil(server.clock, 100, () => outcome);
    expect(outcome).toBe('SERVFAIL');
    expect(server.runtime.metric('coredns_forward_requests_total')).toBeLessThanOrEqual(22);
  });

  test('a reply that comes after the timeout still counts', async () => {
    const up = await startUpstream(silent);
    const server = await startForwarding([up]);
    const reply = server.ask(WWW);
    await expect.poll(() => up.received).toBe(1);
    await server.clock.advance(3000);
    up.queries[0].send(FIRST_ANSWER);
    expect(outcomeOf(await reply)).toBe('192.0.2.1');
  });
});

describe('health checks', () => {
  async function afterOutage(options: string) {
    const up = await startUpstream(silent);
    const server = await startForwarding([up], options);
    const reply = server.ask(WWW);
    await expect.poll(() => up.received).toBe(1);
    await server.clock.advance(10_000);
    await reply;
    return { up, server, checks: () => up.queries.filter(({ type }) => type === RecordType.NS) };
  }

  test('ask what health_check says, and count each failure', async () => {
    const { server, checks } = await afterOutage('health_check 3s no_rec domain example.org');
    await expect.poll(checks).toHaveLength(3);
    expect([checks()[0].name, checks()[0].message.flags & Flag.RD]).toEqual(['example.org.', 0]);
    expect(server.runtime.metric('coredns_proxy_healthcheck_failures_total', { proxy_name: 'forward' })).toBe(
      3,
    );
    expect(server.runtime.metric('coredns_forward_healthcheck_failures_total')).toBe(3);
    expect(server.runtime.metric('truename_forward_upstream_down')).toBe(1);
  });

  test('an upstream is down only after more failures than max_fails', async () => {
    expect(statusOf((await afterOutage('health_check 3s\nmax_fails 3')).server)[0].health).toBe('doubted');
  });

  test('max_fails 0 turns them off', async () => {
    const { server, checks } = await afterOutage('max_fails 0');
    expect([checks().length, statusOf(server)[0].health]).toEqual([0, 'up']);
  });

  test('with all upstreams down, they are tried anyway', async () => {
    const { up, server } = await afterOutage('');
    up.script = (query) => (query.type === RecordType.A ? FIRST_ANSWER : undefined);
    expect(outcomeOf(await server.ask(WWW))).toBe('192.0.2.1');
    expect(server.runtime.metric('coredns_forward_healthcheck_broken_total')).toBe(1);
  });

  test('or, with failfast_all_unhealthy_upstreams, not', async () => {
    const { server } = await afterOutage('failfast_all_unhealthy_upstreams');
    expect(extendedErrorOf(await server.ask(WWW))?.[1]).toContain('every upstream fails its health checks');
  });

  test('what they found carries over a reload, and they end with the server', async () => {
    const { up, server } = await afterOutage('');
    expect(await server.reload(forwardCorefile([up], '', 'errors'))).toBe(true);
    expect(statusOf(server)[0].health).toBe('down');
    await server.close();
    await server.clock.advance(10_000);
    expect(server.clock.pendingTimers).toBe(0);
  });
});

describe('failover', () => {
  const failing = (rcode: number) => startUpstream(() => ({ rcode }));

  test("without it, an upstream's SERVFAIL is the answer", async () => {
    const server = await startForwarding(
      [await failing(Rcode.SERVFAIL), await startUpstream()],
      'policy sequential',
    );
    expect(outcomeOf(await server.ask(WWW))).toBe('SERVFAIL');
  });

  test('tries the next upstream', async () => {
    const upstreams = [await failing(Rcode.SERVFAIL), await failing(Rcode.REFUSED), await startUpstream()];
    const server = await startForwarding(upstreams, 'policy sequential\nfailover SERVFAIL REFUSED');
    expect(outcomeOf(await server.ask(WWW))).toBe('192.0.2.1');
  });

  test('takes NOERROR too', async () => {
    const upstreams = [
      await startUpstream(answering('192.0.2.1')),
      await startUpstream(answering('192.0.2.2')),
    ];
    const server = await startForwarding(upstreams, 'policy sequential\nfailover NOERROR');
    expect(outcomeOf(await server.ask(WWW))).toBe('192.0.2.2');
  });

  test('asks each once, and then gives the last reply', async () => {
    const upstreams = [await failing(Rcode.SERVFAIL), await failing(Rcode.REFUSED)];
    const server = await startForwarding(upstreams, 'policy sequential\nfailover SERVFAIL REFUSED');
    expect(outcomeOf(await server.ask(WWW))).toBe('REFUSED');
    expect(server.runtime.metric('coredns_forward_requests_total')).toBe(2);
  });
});
