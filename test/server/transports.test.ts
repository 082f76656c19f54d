import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, onTestFinished } from 'vitest';
import { formatAddress } from '../../src/base/address.ts';
import { makeReply } from '../../src/chain/reply.ts';
import { decodeMessage } from '../../src/wire/decode.ts';
import { encodeMessage } from '../../src/wire/encode.ts';
import { framed } from '../../src/wire/frames.ts';
import { NetworkNamespace } from '../lab/namespace.ts';
import { NAMESPACES } from '../lab/programs.ts';
import { describeWith } from '../lab/suite.ts';
import { range } from '../lab/waiting.ts';
import { ask, dataOf, makeQuery } from '../support/dns-client.ts';
import { ManualClock } from '../support/manual-clock.ts';
import { addresses, records, scripted } from '../support/scripted-plugin.ts';
import { startServer } from '../support/test-server.ts';

const COREFILE = '. {\n scripted\n}';

/** `held.` waits until it is released, `late.` for a moment; `big.` is 48 KB; others tell who asked whom. */
function script() {
  const held = [];
  const plugins = scripted(({ name }, trail) => {
    if (name === 'big.') {
      trail.dependOnConfiguration();
      return makeReply('scripted', { answer: BIG });
    }
    const answer = () => {
      const { address, localAddress, protocol } = trail.client();
      const text = `"${formatAddress(address)} ${formatAddress(localAddress)} ${protocol}"`;
      return makeReply('scripted', { answer: records(`${name} TXT ${text}`) });
    };
    if (name === 'held.') return new Promise((release) => held.push(release)).then(answer);
    return name === 'late.' ? new Promise(setImmediate).then(answer) : answer();
  });
  return { plugins, held };
}
const BIG = addresses('big.', 3000);
const query = (name, id) => encodeMessage(makeQuery(name, 'TXT', { id }));

async function openConnection(address, localAddress) {
  const socket = connect({ ...address, localAddress });
  const connection = { socket, ids: [], closed: new Promise((resolve) => socket.on('close', resolve)) };
  let unread = Buffer.alloc(0);
  socket.on('error', () => {});
  socket.on('data', (chunk) => {
    unread = Buffer.concat([unread, chunk]);
    for (
      ;
      unread.length >= 2 && unread.length >= 2 + unread.readUInt16BE(0);
      unread = unread.subarray(2 + unread.readUInt16BE(0))
    ) {
      connection.ids.push(unread.readUInt16BE(2));
    }
  });
  onTestFinished(() => socket.destroy());
  await once(socket, 'connect');
  return connection;
}

describe.each([
  ['batched', true],
  ['dgram', false],
])('the %s transport', (transport, batched) => {
  it('is the one in use', async () => {
    const server = await startServer(COREFILE, { ...script(), batched });
    expect(server.runtime.metric('truename_transport_info', { transport })).toBe(1);
  });

  it('answers each of a burst from several clients, at once or late, to the one that asked', async () => {
    const server = await startServer(COREFILE, { ...script(), batched });
    const seen = await Promise.all(
      range(3).map(async (client) => {
        const socket = createSocket('udp4').bind(0, `127.0.0.${client + 1}`);
        onTestFinished(() => void socket.close());
        const replies = [];
        socket.on('message', (bytes) => replies.push(decodeMessage(bytes)));
        for (const id of range(50)) socket.send(query(id % 2 ? 'late' : 'now', id), server.port, '127.0.0.1');
        await expect.poll(() => replies.length).toBe(50);
        expect(replies.map(({ id }) => id).sort((one, other) => one - other)).toEqual(range(50));
        return [...new Set(replies.flatMap(({ answer }) => dataOf(answer)))];
      }),
    );
    expect(seen).toEqual([1, 2, 3].map((client) => [`"127.0.0.${client} 127.0.0.1 udp"`]));
  });

  it('sends a datagram of 48 KB', async () => {
    const server = await startServer(COREFILE, { ...script(), batched });
    expect((await server.ask('big', 'A', { edns: 65_535 })).answer).toEqual(BIG);
  });

  it('names a port that is taken, and frees its own', async () => {
    const first = await startServer(COREFILE, { ...script(), batched });
    const again = () => startServer(COREFILE, { ...script(), batched, port: first.port });
    await expect(again()).rejects.toThrow(`cannot listen on dns://:${first.port}: address already in use`);
    await first.close();
    expect((await (await again()).ask('now')).answer).toHaveLength(1);
  });

  it('answers waiting queries before it shuts down', async () => {
    const { plugins, held } = script();
    const server = await startServer(COREFILE, { plugins, batched });
    const replies = Promise.all([server.ask('held'), server.ask('held', 'A', { tcp: true })]);
    await expect.poll(() => held.length).toBe(2);
    const ended = server.server.shutDown();
    await expect
      .poll(() => server.ask('now', 'A', { tcp: true }).catch((error) => error.code))
      .toBe('ECONNREFUSED');
    for (const release of held) release();
    expect((await replies).map(({ answer }) => answer.length)).toEqual([1, 1]);
    await ended;
  });

  describeWith(NAMESPACES, 'under a wildcard', () => {
    it('answers from the address that was asked, in both families', async () => {
      const hosts = ['10.1.0.1', '10.1.0.2', 'fd00::1', 'fd00::2'];
      const namespace = await NetworkNamespace.create({ addresses: hosts });
      const { port } = await namespace.during(() => startServer(COREFILE, { ...script(), batched }));
      for (const [from, host] of [hosts.slice(0, 2), hosts.slice(2)]) {
        for (const [name, tcp] of [
          ['now', false],
          ['late', false],
          ['now', true],
        ]) {
          const reply = await namespace.during(() => ask({ host, port }, name, 'TXT', { from, tcp }));
          expect(dataOf(reply.answer)).toEqual([`"${from} ${host} ${tcp ? 'tcp' : 'udp'}"`]);
        }
      }
    });
  });
});

describe('TCP', () => {
  it('answers pipelined queries as they become ready, also after the client has finished writing', async () => {
    const { plugins, held } = script();
    const server = await startServer(COREFILE, { plugins });
    const { socket, ids, closed } = await openConnection(server.address);
    socket.end(Buffer.concat([framed(query('held', 1)), framed(query('now', 2))]));
    await expect.poll(() => ids).toEqual([2]);
    held[0]();
    await closed;
    expect(ids).toEqual([2, 1]);
  });

  it('reads queries that arrive an octet at a time', async () => {
    const server = await startServer(COREFILE, { ...script(), clock: new ManualClock() });
    const { socket, ids } = await openConnection(server.address);
    socket.setNoDelay();
    for (const octet of Buffer.concat([framed(query('now', 1)), framed(query('now', 2))])) {
      socket.write(Uint8Array.of(octet));
      await new Promise(setImmediate);
    }
    await expect.poll(() => ids).toEqual([1, 2]);
  });

  it('stops reading from a client that does not read, and loses nothing once it does', async () => {
    const server = await startServer(COREFILE, { ...script(), clock: new ManualClock() });
    const { socket, ids } = await openConnection(server.address);
    const handled = () => server.runtime.metric('truename_table_lookups_total');
    socket.pause().write(Buffer.concat(range(600).map((id) => framed(query('big', id)))));
    await expect.poll(handled).toBeGreaterThan(0);
    await server.ask('now');
    expect(handled()).toBeLessThan(500);
    socket.resume();
    await expect.poll(() => ids).toEqual(range(600));
  });

  it('cuts none of 300 clients that are far behind with large replies, and then read them', async () => {
    const server = await startServer(COREFILE, { ...script(), clock: new ManualClock() });
    const clients = [];
    for (const _ of range(300)) clients.push(await openConnection(server.address));
    const handled = () => server.runtime.metric('truename_table_lookups_total');
    for (const { socket } of clients)
      socket.pause().write(Buffer.concat(range(12).map((id) => framed(query('big', id)))));
    await expect.poll(handled, { timeout: 20_000 }).toBeGreaterThanOrEqual(3 * 300);
    for (const { socket } of clients) socket.resume();
    await expect.poll(() => clients.every(({ ids }) => ids.length === 12), { timeout: 20_000 }).toBe(true);
    expect(server.runtime.metric('truename_tcp_connections_cut_total')).toBe(0);
  });

  it('counts the time to read from when a client last took something', async () => {
    const clock = new ManualClock();
    const server = await startServer(COREFILE, { ...script(), clock });
    const { socket, ids } = await openConnection(server.address);
    const handled = () => server.runtime.metric('truename_table_lookups_total');
    const cuts = () => server.runtime.metric('truename_tcp_connections_cut_total', { reason: 'timeout' });
    socket.on('data', () => socket.pause());
    socket.write(Buffer.concat(range(2000).map((id) => framed(query('big', id)))));
    for (const _ of range(4)) {
      for (const before = handled(); handled() === before; await sleep(5)) socket.resume();
      await clock.advance(4000);
    }
    expect([cuts(), ids.length < 2000]).toEqual([0, true]);
    await expect.poll(() => clock.advance(5000).then(cuts)).toBe(1);
  });

  it.each([
    ['says nothing', Buffer.alloc(0), 3000],
    ['stops inside a query', framed(query('now', 1)).subarray(0, 9), 3000],
    ['goes idle', framed(query('now', 1)), 10_000],
  ])('closes a connection that %s', async (_title, bytes, limit) => {
    const clock = new ManualClock();
    const server = await startServer(COREFILE, { ...script(), clock });
    const { socket, closed } = await openConnection(server.address);
    socket.write(bytes);
    await expect.poll(() => server.runtime.metric('truename_tcp_connections')).toBe(1);
    await server.ask('now');
    await clock.advance(limit - 250);
    expect(server.runtime.metric('truename_tcp_connections')).toBe(1);
    await clock.advance(250);
    await closed;
  });

  it('makes the heaviest client give way at the connection limit', async () => {
    const server = await startServer(COREFILE, { ...script(), clock: new ManualClock() });
    const quiet = await openConnection(server.address, '127.0.0.2');
    for (const _ of range(21))
      await Promise.all(range(100).map(() => openConnection(server.address, '127.0.0.3')));
    await expect
      .poll(() => server.runtime.metric('truename_tcp_connections_cut_total', { reason: 'connection_limit' }))
      .toBe(101);
    quiet.socket.write(framed(query('now', 7)));
    await expect.poll(() => quiet.ids).toEqual([7]);
  });
});
