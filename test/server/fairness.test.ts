import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { connect } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, it, onTestFinished } from 'vitest';
import { makeReply } from '../../src/chain/reply.ts';
import { Rcode } from '../../src/wire/constants.ts';
import { encodeMessage } from '../../src/wire/encode.ts';
import { framed } from '../../src/wire/frames.ts';
import { range } from '../lab/waiting.ts';
import { makeQuery } from '../support/dns-client.ts';
import { ManualClock } from '../support/manual-clock.ts';
import { addresses, scripted } from '../support/scripted-plugin.ts';
import { startServer } from '../support/test-server.ts';

/** Time passes only while the server works, so the order of its work is the same on any machine. */
class WorkClock extends ManualClock {
  worked = 0;
  now() {
    return super.now() + this.worked;
  }
}

/** A name that begins `msN-` takes N milliseconds. No reply is stored. */
async function startBusyServer(batched = true) {
  const clock = new WorkClock();
  const served = [];
  const plugins = scripted(({ name }) => {
    clock.worked += Number(/^ms(\d+)-/.exec(name)?.[1] ?? 0);
    served.push(name);
    return makeReply('scripted', {});
  });
  const server = await startServer('. {\n scripted\n}', { plugins, clock, batched });
  const dropped = (reason) => server.runtime.metric('truename_queue_dropped_total', { reason });
  return { server, clock, served, dropped };
}

/** Each under one Service, as the missing names of a large one are. */
const costly = (count, cost = 15, tag = '') =>
  range(count).map((index) => `ms${cost}-${tag}${index}.big.shop.svc.cluster.local.`);
const queryFor = (name) => encodeMessage(makeQuery(name));

async function udpClient(server, from) {
  const socket = createSocket('udp4').bind(0, from);
  onTestFinished(() => void socket.close());
  socket.connect(server.port, '127.0.0.1');
  await once(socket, 'connect');
  return (names) => {
    for (const name of names) socket.send(queryFor(name));
  };
}

async function tcpClient(server, from) {
  const socket = connect({ ...server.address, localAddress: from }).resume();
  onTestFinished(() => void socket.destroy());
  await once(socket, 'connect');
  return Object.assign((names) => socket.write(Buffer.concat(names.map((name) => framed(queryFor(name))))), {
    socket,
  });
}

async function until(holds) {
  while (!holds()) await nextTurn();
}

describe.each([
  ['UDP', udpClient, true],
  ['node:dgram', udpClient, false],
  ['TCP', tcpClient, true],
])('costly questions over %s', (_title, client, batched) => {
  it('take one turn of the event loop each, and are all answered', async () => {
    const { server, served } = await startBusyServer(batched);
    (await client(server, '127.0.0.2'))(costly(50));
    const perTurn = [];
    for (let before = 0; served.length < 50; before = served.length) {
      await nextTurn();
      perTurn.push(served.length - before);
    }
    expect(Math.max(...perTurn)).toBe(1);
  });

  it.each([
    ['another client', '127.0.0.3', false],
    ['the same address', '127.0.0.2', false],
    ['a new connection', '127.0.0.3', true],
  ])('let a cheap one from %s go first', async (_who, from, tcp) => {
    const { server, served } = await startBusyServer(batched);
    (await client(server, '127.0.0.2'))(costly(100));
    await until(() => served.length > 0);
    await server.ask('web.shop.svc.cluster.local', 'A', { from, tcp });
    expect(served.indexOf('web.shop.svc.cluster.local.')).toBeLessThan(15);
  });

  it('make the client wait that causes the cost', async () => {
    const { server, served } = await startBusyServer(batched);
    const [heavy, light] = [await client(server, '127.0.0.2'), await client(server, '127.0.0.3')];
    heavy(costly(30, 20));
    light(costly(50, 2));
    await until(() => served.length === 80);
    const beforeLightIsDone = served.slice(
      0,
      served.findLastIndex((name) => name.startsWith('ms2-')),
    );
    // Equal time would be five.
    expect(beforeLightIsDone.filter((name) => name.startsWith('ms20-')).length).toBeLessThan(9);
  });
});

describe('a busy server', () => {
  it('answers a cheap question before the costly ones of many clients', async () => {
    const { server, served } = await startBusyServer();
    const clients = await Promise.all(range(100).map((last) => udpClient(server, `127.0.1.${last + 1}`)));
    for (const [index, send] of clients.entries()) send(costly(1, 15, `${index}-`));
    await until(() => served.length > 0);
    await server.ask('web.shop.svc.cluster.local');
    expect(served.indexOf('web.shop.svc.cluster.local.')).toBeLessThan(15);
  });

  it('spreads a large reply that many have waited for over turns of the event loop', async () => {
    const clock = new WorkClock();
    let resolve: (reply: unknown) => void;
    const promise = new Promise((settle) => {
      resolve = settle;
    });
    let [waiting, sent] = [0, 0];
    const plugins = scripted((_query, trail) => {
      waiting++;
      trail.observe(() => {
        clock.worked += 2;
        sent++;
      });
      return promise;
    });
    const server = await startServer('. {\n scripted\n}', { plugins, clock });
    (await udpClient(server, '127.0.0.2'))(range(100).map(() => 'big.'));
    await until(() => waiting === 100);
    resolve(makeReply('scripted', { answer: addresses('big.', 1000) }));
    for (let before = 0; sent < 100; before = sent) {
      await nextTurn();
      expect(sent - before).toBeLessThanOrEqual(4);
    }
  });

  it('runs four zone transfers at once, and spreads their messages over turns of the event loop', async () => {
    const clock = new WorkClock();
    let [batches, begun, done, mostAtOnce] = [0, 0, 0, 0];
    // A batch is about one message.
    function* zone() {
      mostAtOnce = Math.max(mostAtOnce, ++begun - done);
      for (const _ of range(5)) {
        clock.worked += 5;
        batches++;
        yield* addresses('big.', 1024);
      }
      done++;
    }
    const plugins = scripted(() => makeReply('scripted', { transfer: zone() }));
    const server = await startServer('. {\n scripted\n}', { plugins, clock });
    const clients = await Promise.all(range(10).map(() => tcpClient(server, '127.0.0.2')));
    for (const send of clients) send(['big.', 'big.']);
    for (let before = 0; done < 20; before = batches) {
      await nextTurn();
      expect(batches - before).toBeLessThanOrEqual(2);
    }
    expect(mostAtOnce).toBe(4);
  });

  it('drops datagrams that have waited for five seconds', async () => {
    const { server, served, dropped } = await startBusyServer();
    (await udpClient(server, '127.0.0.2'))(costly(50, 250));
    await expect.poll(() => served.length + dropped('abandoned')).toBe(50);
    // The first runs at once.
    expect(served).toHaveLength(1 + 20);
  });

  it('waits as long as it takes with an open connection, but not with a closed one', async () => {
    const { server, served, dropped } = await startBusyServer();
    const clients = await Promise.all(range(80).map(() => tcpClient(server, '127.0.0.2')));
    await expect.poll(() => server.runtime.metric('truename_tcp_connections')).toBe(80);
    for (const [index, send] of clients.entries()) {
      send(costly(1, 250, index % 2 ? 'gone' : 'open'));
      if (index % 2) send.socket.end();
    }
    await expect.poll(() => served.length + dropped('abandoned')).toBe(80);
    expect(served.filter((name) => name.includes('open'))).toHaveLength(40);
    expect(dropped('abandoned')).toBeGreaterThan(20);
  });

  it('drops no datagram for the time that the process has stalled', async () => {
    const { server, served, dropped } = await startBusyServer();
    (await udpClient(server, '127.0.0.2'))(costly(10, 6000));
    await expect.poll(() => served.length + dropped('abandoned')).toBe(10);
    expect(served).toHaveLength(10);
  });

  it('gives the queue half the time while the event loop is slow', async () => {
    const { server, served, clock } = await startBusyServer();
    (await udpClient(server, '127.0.0.2'))(costly(100, 20));
    await until(() => served.length > 0);
    let turns = 0;
    for (; served.length < 100 && turns < 100; turns++) {
      clock.worked += 200;
      await nextTurn();
    }
    expect(turns).toBeGreaterThan(8);
    expect(turns).toBeLessThan(13);
  });

  it('refuses a flood past the limit of its queue, and keeps room for others', async () => {
    const { server, served, dropped } = await startBusyServer();
    const send = await udpClient(server, '127.0.0.2');
    while (dropped('full') === 0) {
      send(costly(100, 3));
      await nextTurn();
    }
    expect(server.runtime.metric('truename_queue_deferred_total') - served.length).toBeLessThan(4096);
    send(costly(100, 3));
    expect((await server.ask('web.shop.svc.cluster.local')).rcode).toBe(Rcode.NOERROR);
  });

  it('answers what is queued before it shuts down', async () => {
    const { server, served, clock } = await startBusyServer();
    const replies = Promise.all(costly(30).map((name) => server.ask(name)));
    await until(() => served.length + server.runtime.metric('truename_queue_deferred_total') >= 30);
    let hasEnded = false;
    void server.server.shutDown().then(() => {
      hasEnded = true;
    });
    while (!hasEnded) await Promise.all([clock.advance(10), nextTurn()]);
    expect(await replies).toHaveLength(30);
  });
});
