import { createSocket } from 'node:dgram';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { outcomeOf } from '../../../test/lab/lookups.ts';
import { range } from '../../../test/lab/waiting.ts';
import { makeQuery } from '../../../test/support/dns-client.ts';
import {
  extendedErrorOf,
  startForwarding,
  statusOf,
  WITH_CLUSTER,
} from '../../../test/support/forwarding.ts';
import { address, answering, silent, startUpstream } from '../../../test/support/mock-upstream.ts';
import { SERVICE_ADDRESS, SERVICE_NAME } from '../../../test/support/small-cluster.ts';
import { MAX_WAITERS } from '../../upstream/admission/waiting-room.ts';
import { encodeMessage } from '../../wire/encode.ts';

const CACHED_CLUSTER = { ...WITH_CLUSTER, others: `cache 30\n${WITH_CLUSTER.others}` };

/** Sends in bursts that no socket drops, and asks for the Service after each. */
async function flood(server, names: readonly string[]) {
  const socket = createSocket('udp4').bind(0, '127.0.0.2');
  onTestFinished(() => void socket.close());
  for (let start = 0; start < names.length; start += 100) {
    const burst = names.slice(start, start + 100).map((name) => encodeMessage(makeQuery(name)));
    await Promise.all(
      burst.map((bytes) => new Promise((sent) => socket.send(bytes, server.port, '127.0.0.1', sent))),
    );
    expect(outcomeOf(await server.ask(SERVICE_NAME))).toBe(SERVICE_ADDRESS);
  }
}

test('refusal under max_concurrent is prompt, and is not remembered', async () => {
  const up = await startUpstream(silent);
  const server = await startForwarding([up], 'max_concurrent 5', CACHED_CLUSTER);
  const replies = range(20).map((index) => server.ask(`${index}.example.net`));
  await expect.poll(() => server.runtime.metric('coredns_forward_max_concurrent_rejects_total')).toBe(15);
  expect(outcomeOf(await server.ask(SERVICE_NAME))).toBe(SERVICE_ADDRESS);
  await expect.poll(() => up.received).toBe(5);
  for (const query of up.queries) query.send(answering()(query));

  const outcomes = (await Promise.all(replies)).map(outcomeOf);
  expect(outcomes.toSorted()).toEqual([...Array(5).fill('192.0.2.1'), ...Array(15).fill('REFUSED')]);
  const refused = outcomes.indexOf('REFUSED');
  expect(extendedErrorOf(await replies[refused])?.[1]).toBe('concurrent queries exceeded maximum 5');
  up.script = answering();
  expect(outcomeOf(await server.ask(`${refused}.example.net`))).toBe('192.0.2.1');
  expect(statusOf(server)[0].health).toBe('up');
});

test.each([
  ['', MAX_WAITERS, 'truename_forward_overload_rejects_total'],
  ['max_concurrent 1000', 1000, 'coredns_forward_max_concurrent_rejects_total'],
])(
  'with %j a burst is cut at %i, counted, and does not keep out a quiet client',
  async (options, bound, counter) => {
    const up = await startUpstream(
      (query) => (query.name.startsWith('quiet') ? answering()(query) : undefined),
      { record: false },
    );
    const server = await startForwarding([up], options, CACHED_CLUSTER);
    const { metric } = server.runtime;
    await flood(
      server,
      range(bound + 500).map((index) => `${index}.example.net`),
    );
    expect([metric('truename_forward_waiting_queries'), metric(counter)]).toEqual([bound, 500]);

    await expect.poll(() => up.received, { interval: 100 }).toBeGreaterThan(bound / 2);
    expect(outcomeOf(await server.ask('quiet.example.net'))).toBe('192.0.2.1');
    expect([metric('truename_forward_waiting_queries'), metric(counter)]).toEqual([bound - 1, 501]);

    await server.clock.advance(5000);
    expect(metric('truename_forward_waiting_queries')).toBe(0);
    expect(outcomeOf(await server.ask('quiet.example.org', 'A', { from: '127.0.0.2', tcp: true }))).toBe(
      '192.0.2.1',
    );
  },
);

test('the retries of one name are bounded too, and leave room for the same client’s other names', async () => {
  const up = await startUpstream((query) => (query.name.startsWith('dead') ? undefined : answering()(query)));
  const server = await startForwarding([up], '', CACHED_CLUSTER);
  await flood(server, Array(MAX_WAITERS + 100).fill('dead.example.net'));
  expect(server.runtime.metric('truename_forward_waiting_queries')).toBe(MAX_WAITERS / 2);
  expect(outcomeOf(await server.ask('www.example.net', 'A', { from: '127.0.0.2' }))).toBe('192.0.2.1');
  expect(up.queriesFor('dead.example.net')).toHaveLength(1);
  await server.clock.advance(5000);
});

test('a quiet client gets the very name that another floods', async () => {
  const up = await startUpstream(silent);
  const server = await startForwarding([up], '', CACHED_CLUSTER);
  await flood(server, Array(MAX_WAITERS / 2 + 100).fill('slow.example.net'));
  const quiet = server.ask('slow.example.net');
  await server.ask(SERVICE_NAME);
  const [query] = up.queriesFor('slow.example.net');
  query.send(answering()(query));
  expect(outcomeOf(await quiet)).toBe('192.0.2.1');
});

test('the many clients of one large reply get it over several turns', async () => {
  const up = await startUpstream(silent);
  const server = await startForwarding([up], 'force_tcp', { others: 'cache' });
  const replies = range(40).map(() => server.ask('big.example.net', 'A', { tcp: true }));
  await expect
    .poll(() => [server.runtime.metric('truename_forward_shared_total'), up.received])
    .toEqual([39, 1]);
  up.queries[0].send({
    answer: range(4000).map((index) => address('big.example.net', `10.0.${index >> 8}.${index & 255}`)),
  });
  const waiting = new Set<number>();
  while (!waiting.has(0)) {
    waiting.add(server.runtime.metric('truename_forward_waiting_queries'));
    await nextTurn();
  }
  expect(waiting.size).toBeGreaterThan(5);
  expect((await Promise.all(replies)).map(({ answer }) => answer.length)).toEqual(Array(40).fill(4000));
});
