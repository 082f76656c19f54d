import { describe, expect, test } from 'vitest';
import { range } from '../../../test/lab/waiting.ts';
import { extendedErrorOf, settled, startForwarding, statusOf } from '../../../test/support/forwarding.ts';
import { freePort } from '../../../test/support/free-port.ts';
import { answering, silent, startUpstream } from '../../../test/support/mock-upstream.ts';
import { describeAttempt } from '../../upstream/selection/outcome.ts';
import { Rcode, RecordType } from '../../wire/constants.ts';

const WWW = 'www.example.net';

test.each([
  ['silent', false, 'read udp 127.0.0.1:LOCAL->UP: i/o timeout'],
  ['silent', true, 'read tcp 127.0.0.1:LOCAL->UP: i/o timeout'],
  ['closed', false, 'read udp 127.0.0.1:LOCAL->UP: read: connection refused'],
  ['closed', true, 'dial tcp UP: connect: connection refused'],
  ['hanging up', true, 'EOF'],
])("a %s upstream, with tcp=%s, is logged in CoreDNS's words", async (kind, tcp, text) => {
  const up =
    kind === 'closed'
      ? { address: `127.0.0.1:${await freePort()}` }
      : await startUpstream(kind === 'silent' ? silent : (query) => void query.hangUp());
  const server = await startForwarding([up], '', { others: 'errors' });
  const reply = await settled(server.clock, 100, server.ask(WWW, 'A', { tcp }));
  const line = server.runtime.logLines.find((one) => one.includes('plugin/errors'));
  expect(line?.replace(up.address, 'UP').replace(/:\d+->/, ':LOCAL->')).toBe(
    `[ERROR] plugin/errors: 2 ${WWW}. A: ${text}`,
  );
  expect(extendedErrorOf(reply)?.[1]).not.toContain('->');
});

describe("alerts written for CoreDNS's metrics", () => {
  test('see a reply for each client that shared it', async () => {
    const up = await startUpstream(silent);
    const server = await startForwarding([up]);
    const replies = range(5).map(() => server.ask(WWW));
    await expect
      .poll(() => [server.runtime.metric('truename_forward_shared_total'), up.received])
      .toEqual([4, 1]);
    up.queries[0].send({});
    await Promise.all(replies);
    const names = ['requests_total', 'responses_total', 'request_duration_seconds'];
    expect(names.map((name) => server.runtime.metric(`coredns_forward_${name}`))).toEqual([5, 5, 5]);
  });

  test('do not see the SERVFAIL of a hedge that lost', async () => {
    const [slow, failing] = [
      await startUpstream(silent),
      await startUpstream(() => ({ rcode: Rcode.SERVFAIL })),
    ];
    const server = await startForwarding([slow, failing], 'policy sequential');
    const reply = server.ask(WWW);
    await expect.poll(() => slow.received).toBe(1);
    await server.clock.advance(100);
    await expect.poll(() => failing.received).toBe(2);
    await server.ask('example.net', 'AXFR', { tcp: true });
    slow.queries[0].send({});
    await reply;
    expect(server.runtime.metric('coredns_forward_responses_total', { rcode: 'SERVFAIL' })).toBe(0);
  });

  test('do not see a latency above read_timeout', async () => {
    const up = await startUpstream(silent);
    const server = await startForwarding([up]);
    const reply = server.ask(WWW);
    await expect.poll(() => up.received).toBe(1);
    await server.clock.advance(3900);
    up.queries[0].send({});
    expect((await reply).rcode).toBe(Rcode.NOERROR);
    expect(server.runtime.metric('coredns_forward_request_duration_seconds')).toBe(0);
  });

  test('see no failed check of an upstream that was merely slow, and ignores checks', async () => {
    const [slow, quick] = [await startUpstream(silent), await startUpstream()];
    const server = await startForwarding([slow, quick], 'policy round_robin');
    const reply = server.ask(WWW);
    await expect.poll(() => slow.received).toBe(1);
    await server.clock.advance(100);
    await reply;
    slow.queries[0].send(answering()(slow.queries[0]));
    await expect.poll(() => statusOf(server)[0].health).toBe('up');
    await server.clock.advance(10_000);
    expect(slow.queries.find(({ type }) => type === RecordType.NS)?.message.edns).toBeUndefined();
    expect(server.runtime.metric('coredns_forward_healthcheck_failures_total')).toBe(0);
  });
});

test('explain tells an earlier attempt from another upstream', () => {
  const [one, other] = [{ target: {}, address: '192.0.2.1:53' }, { address: '192.0.2.2:53' }];
  const unanswered = { peer: one, transport: 'udp' };
  expect([one, other].map((peer) => describeAttempt(unanswered, { peer }))).toEqual([
    'asked 192.0.2.1:53 over UDP: no reply yet when it answered an earlier attempt',
    'asked 192.0.2.1:53 over UDP: no reply yet when another upstream answered',
  ]);
});
