import { expect, test } from 'vitest';
import { outcomeOf } from '../../../test/lab/lookups.ts';
import { range } from '../../../test/lab/waiting.ts';
import {
  extendedErrorOf,
  forwardCorefile,
  settled,
  startForwarding,
} from '../../../test/support/forwarding.ts';
import { answering, silent, startUpstream } from '../../../test/support/mock-upstream.ts';

const ADDRESS = '192.0.2.1';
const HEAVY = { from: '127.0.0.2' };
const REJECTS = 'truename_forward_max_rate_rejects_total';
const waiting = (server) => server.runtime.metric('truename_forward_waiting_queries');

test('the excess waits or is refused, and a quiet client goes ahead of it', async () => {
  const up = await startUpstream();
  const server = await startForwarding([up], 'max_rate 10');
  const heavy = range(20).map((index) => server.ask(`${index}.example.net`, 'A', HEAVY));
  await expect.poll(() => [server.runtime.metric(REJECTS), waiting(server)]).toEqual([14, 5]);
  const quiet = server.ask('quiet.example.net');
  await expect.poll(() => waiting(server)).toBe(6);
  await server.clock.advance(215);
  expect(outcomeOf(await quiet)).toBe(ADDRESS);
  const replies = await settled(server.clock, 20, Promise.all(heavy));
  const refused = replies.filter((reply) => outcomeOf(reply) === 'REFUSED');
  expect(refused).toHaveLength(16);
  expect(extendedErrorOf(refused[0])?.[1]).toBe('queries to the upstream exceed max_rate');
});

test("a question does not wait in the heavy client's queue if a quiet one asks it too", async () => {
  const up = await startUpstream();
  const server = await startForwarding([up], 'max_rate 10');
  await server.ask('first.example.net');
  const heavy = range(4).map((index) => server.ask(`${index}.example.net`, 'A', HEAVY));
  await expect.poll(() => waiting(server)).toBe(4);
  heavy.push(server.ask('both.example.net', 'A', HEAVY));
  await expect.poll(() => waiting(server)).toBe(5);
  const quiet = server.ask('both.example.net');
  await expect.poll(() => waiting(server)).toBe(6);
  await server.clock.advance(215);
  expect([outcomeOf(await quiet), outcomeOf(await heavy[4])]).toEqual([ADDRESS, ADDRESS]);
  await settled(server.clock, 50, Promise.all(heavy));
});

test.each(['prefer_udp', 'force_tcp'])(
  'repeats, hedges, checks and probes all count, with %s',
  async (transport) => {
    const times: number[] = [];
    const kinds = new Set<number>();
    const note = ({ type }) => {
      times.push(server.clock.now());
      kinds.add(type);
      return undefined;
    };
    const ups = [await startUpstream(note), await startUpstream(note)];
    const server = await startForwarding(ups, `max_rate 8\n${transport}`);
    const replies = range(3).map((index) => server.ask(`${index}.example.net`));
    await expect.poll(() => waiting(server)).toBe(3);
    await settled(server.clock, 20, Promise.all(replies));
    expect(kinds.size).toBe(3);
    expect(times.length).toBeGreaterThan(8);
    // A packet may be read late, but never early.
    expect(times.filter((time, index) => time < (index * 1000) / 8)).toEqual([]);
  },
);

test('a query that opens a connection is answered over it', async () => {
  const up = await startUpstream();
  const server = await startForwarding([up], 'max_rate 10\nforce_tcp');
  expect(outcomeOf(await settled(server.clock, 20, server.ask('a.example.net')))).toBe(ADDRESS);
  expect([up.connections, up.received]).toEqual([1, 1]);
});

test('the limit binds other lines with that upstream, and carries over a reload', async () => {
  const up = await startUpstream();
  const others = `forward other.example ${up.address}`;
  const server = await startForwarding([up], 'max_rate 1', { others });
  await server.ask('a.example.net');
  await settled(
    server.clock,
    10,
    server.reload(forwardCorefile([up], 'max_rate 1\npolicy sequential', others)),
  );
  const reply = server.ask('a.other.example');
  await expect.poll(() => waiting(server)).toBe(1);
  await server.clock.advance(500);
  expect([outcomeOf(await reply), up.received]).toEqual(['REFUSED', 1]);
  await settled(server.clock, 1, server.reload(forwardCorefile([up], 'max_rate 0', others)));
  await server.clock.advance(50);
  expect(outcomeOf(await server.ask('a.other.example'))).toBe(ADDRESS);
});

test('over the limit, an expired answer stands in', async () => {
  const up = await startUpstream(answering(ADDRESS, 10));
  const server = await startForwarding([up], 'max_rate 1', { others: 'cache 30' });
  await server.ask('a.example.net');
  await server.clock.advance(10_000);
  await server.ask('b.example.net');
  up.script = silent;
  const reply = server.ask('a.example.net');
  await expect.poll(() => waiting(server)).toBe(1);
  await server.clock.advance(500);
  expect([outcomeOf(await reply), extendedErrorOf(await reply)?.[0]]).toEqual([ADDRESS, 3]);
});
