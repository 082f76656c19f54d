import { execFileSync } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';
import type { Worker } from 'node:worker_threads';
import { expect, onTestFinished, test } from 'vitest';
import { type Answer, type AskOptions, ask, dataOf, makeQuery } from '../../../test/support/dns-client.ts';
import { FedCluster, gistOf } from '../../../test/support/fed-cluster.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { answering, MockUpstream } from '../../../test/support/mock-upstream.ts';
import { addresses, replying } from '../../../test/support/scripted-plugin.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { startServer, type TestServer, type TestServerOptions } from '../../../test/support/test-server.ts';
import { type Clock, systemClock } from '../../base/clock.ts';
import { CACHE_INSPECTION } from '../../plugins/cache/inspection.ts';
import { RecordType } from '../../wire/constants.ts';
import { decodeMessage } from '../../wire/decode.ts';
import { encodeMessage } from '../../wire/encode.ts';
import { readSoa } from '../../wire/records.ts';
import { NO_DATA } from '../tap.ts';

const WEB = 'web.shop.svc.cluster.local';
const service = (clusterIP: string, name = 'web') => ({
  kind: 'Service',
  metadata: { name, namespace: 'shop', uid: clusterIP },
  spec: { clusterIP, clusterIPs: [clusterIP], ports: [{ port: 80 }] },
});
const hosts = (sockets: number, address = '10.0.0.1') =>
  `. {\n bind 127.0.0.1\n multisocket ${sockets}\n hosts /dev/null {\n ${address} a.test\n }\n}`;

const workerReplies = (server: TestServer) => server.runtime.metric('truename_worker_replies_total');
const untilServing = (server: TestServer, workers: number) =>
  expect.poll(() => server.runtime.metric('truename_workers')).toBe(workers);

async function startWithWorker(corefile: string, options?: TestServerOptions) {
  const created = once(process, 'worker');
  const server = await startServer(corefile, options);
  await untilServing(server, 1);
  return { server, worker: (await created)[0] as Worker };
}

/** Each query has a new source port, so the kernel sends it to any of the sockets. */
async function askWorker(
  server: TestServer,
  name: string,
  type = 'A',
  options?: AskOptions,
): Promise<Answer> {
  for (let attempt = 0; attempt < 500; attempt++) {
    const before = workerReplies(server);
    const reply = await server.ask(name, type, options);
    if (workerReplies(server) > before) return reply;
  }
  throw new Error(`no worker answered ${name}`);
}

async function gistsOfMany(server: TestServer, name: string): Promise<string[]> {
  const replies = await Promise.all(Array.from({ length: 32 }, () => server.ask(name)));
  return [...new Set(replies.map(gistOf))];
}

function socketsOn(port: number): number {
  const local = `0100007F:${port.toString(16).toUpperCase().padStart(4, '0')}`;
  return readFileSync('/proc/net/udp', 'latin1')
    .split('\n')
    .filter((line) => line.includes(`: ${local} `)).length;
}

/** A clock that runs with the workers' and that a test can put forward. */
function skewedClock(): Clock & { ahead: number } {
  const clock = {
    ...systemClock,
    ahead: 0,
    now: () => systemClock.now() + 1e9,
    wallTime: () => Date.now() + clock.ahead,
  };
  return clock;
}

async function upstreamOf(ttl: number): Promise<MockUpstream> {
  const upstream = await MockUpstream.start(answering('192.0.2.1', ttl));
  onTestFinished(() => upstream.close());
  return upstream;
}

test('with workers the server answers, counts and logs the same with the table on and off', async () => {
  const format =
    '{remote} {local} {>id} {name} {type} {proto} {size} {>do} {>bufsize} {rcode} {>rflags} {rsize}';
  let repeated = 0;
  await expectSameWithTableOnAndOff(
    `. {\n multisocket 3\n prometheus 127.0.0.2:0\n log . "${format}"\n loadbalance\n scripted\n}`,
    {
      plugins: replying((name) => ({ answer: addresses(name, name.startsWith('big') ? 60 : 2) })),
      names: ['big.test', 'small.test'],
      steps: 160,
      async between(servers) {
        for (const server of servers) await untilServing(server, 2);
        repeated = workerReplies(servers[0] as TestServer);
      },
    },
  );
  expect(repeated).toBeGreaterThan(5);
});

test('no worker repeats an answer after its data has changed, and its denials carry the latest serial', async () => {
  const cluster = new FedCluster([service('10.96.0.1')]);
  const clock = skewedClock();
  const { server } = await startWithWorker('. {\n multisocket 2\n kubernetes cluster.local\n}', {
    clock,
    provisions: cluster.provisions,
  });
  const serialOf = ({ authority }: Answer) => readSoa(authority[0].data).serial;
  const first = serialOf(await askWorker(server, `no.${WEB}.cluster.local`));
  for (let octet = 2; octet < 12; octet++) {
    await askWorker(server, WEB);
    clock.ahead += 100_000;
    cluster.put(service(`10.96.0.${octet}`));
    expect(await gistsOfMany(server, WEB)).toEqual([`10.96.0.${octet}`]);
  }
  const misses = server.runtime.metric('truename_table_lookups_total', { result: 'miss' });
  const latest = serialOf(await askWorker(server, `no.${WEB}.cluster.local`));
  expect(server.runtime.metric('truename_table_lookups_total', { result: 'miss' })).toBe(misses);
  expect(latest).toBeGreaterThanOrEqual(first + 1000);
  expect(latest).toBe(serialOf(await server.ask('cluster.local', 'A', { tcp: true })));
});

test("a worker counts TTLs down on the main thread's clock and stops at expiry", async () => {
  const upstream = await upstreamOf(3);
  const { server } = await startWithWorker(
    `. {\n multisocket 2\n cache\n forward . 127.0.0.1:${upstream.port}\n}`,
    { clock: skewedClock() },
  );
  const ttlOf = async (reply: Promise<Answer>) => (await reply).answer[0].ttl;
  await expect.poll(() => ttlOf(askWorker(server, 'a.test'))).toBe(1);
  upstream.script = answering('192.0.2.2', 300);
  await expect.poll(async () => gistOf(await server.ask('a.test', 'A', { tcp: true }))).toBe('192.0.2.2');
  expect(await gistsOfMany(server, 'a.test')).toEqual(['192.0.2.2']);
  const before = await ttlOf(server.ask('a.test', 'A', { tcp: true }));
  const between = await ttlOf(askWorker(server, 'a.test'));
  expect(between).toBeLessThanOrEqual(before);
  expect(between).toBeGreaterThanOrEqual(await ttlOf(server.ask('a.test', 'A', { tcp: true })));
});

test("a worker's hits reach the log and prefetch without a scrape", async () => {
  const upstream = await upstreamOf(4);
  const corefile = `. {\n multisocket 2\n log\n cache {\n prefetch 1 1m 50%\n }\n forward . 127.0.0.1:${upstream.port}\n}`;
  const { server } = await startWithWorker(corefile);
  // One source port always reaches the same socket.
  let askAgain: () => Promise<unknown>;
  do {
    const socket = createSocket('udp4');
    onTestFinished(() => void socket.close());
    askAgain = () => {
      socket.send(encodeMessage(makeQuery('a.test', 'A', { id: 4242 })), server.port, '127.0.0.1');
      return once(socket, 'message');
    };
    for (let count = 0; count < 4; count++) await askAgain();
  } while (workerReplies(server) === 0);
  const logged = () => server.runtime.logLines.filter((line) => line.includes(' 4242 ')).length;
  const before = logged();
  await askAgain();
  await expect.poll(logged).toBe(before + 1);
  await expect
    .poll(() => askAgain().then(() => server.runtime.metric('coredns_cache_prefetch_total')))
    .toBeGreaterThan(0);
});

test('a cache flush holds for the workers at once', async () => {
  const upstream = await upstreamOf(300);
  const { server } = await startWithWorker(
    `. {\n multisocket 2\n cache\n forward . 127.0.0.1:${upstream.port}\n}`,
  );
  await askWorker(server, 'a.test');
  upstream.script = answering('192.0.2.2');
  await server.server.provided(CACHE_INSPECTION)[0].flush('a.test.');
  expect(await gistsOfMany(server, 'a.test')).toEqual(['192.0.2.2']);
});

test("a tap is shown a worker's replies, each once", async () => {
  const { server } = await startWithWorker(hosts(2));
  const lookups = () => server.runtime.metric('truename_table_lookups_total');
  const seen: unknown[] = [];
  server.server.setTap((...query) => seen.push(query));
  await askWorker(server, 'A.test', 'AAAA', { from: '127.0.0.5' });
  const expected = new Array(lookups()).fill(['\x7f\0\0\x05', 'a.test.', RecordType.AAAA, NO_DATA]);
  expect(seen).toEqual(expected);
});

test('a worker on a wildcard answers from the address that was asked, and survives odd packets', async () => {
  const { server } = await startWithWorker(hosts(2).replace('bind 127.0.0.1', ''));
  for (let round = 0; round < 24; round++) {
    const socket = createSocket('udp4');
    for (const size of [0, 5, 13, 4000]) {
      await new Promise((sent) => socket.send(Buffer.alloc(size, round), server.port, '127.0.0.1', sent));
    }
    socket.close();
    expect(gistOf(await ask({ host: '127.0.0.9', port: server.port }, 'a.test'))).toBe('10.0.0.1');
  }
  await askWorker(server, 'a.test');
  expect(server.runtime.metric('truename_worker_failures_total')).toBe(0);
});

test('a reload ends old answers and changes the number of workers, and loses no query', async () => {
  const { server } = await startWithWorker(hosts(2));
  let asking = true;
  const steady = (async () => {
    while (asking) await gistsOfMany(server, 'a.test');
  })();
  for (const [step, sockets] of [2, 3, 2, 1, 2].entries()) {
    expect(await server.reload(hosts(sockets, `10.0.1.${step}`))).toBe(true);
    expect(await gistsOfMany(server, 'a.test')).toEqual([`10.0.1.${step}`]);
    await untilServing(server, sockets - 1);
    await expect.poll(() => socketsOn(server.port)).toBe(sockets);
    if (sockets > 1) await askWorker(server, 'a.test');
  }
  asking = false;
  await steady;
  expect(await server.reload(`${hosts(4)}\nb.test {\n bind 192.0.2.1\n whoami\n}`)).toBe(false);
  expect(socketsOn(server.port)).toBe(2);
  await server.close();
  expect(socketsOn(server.port)).toBe(0);
});

test('a crashed worker is replaced, and meanwhile its socket is served', async () => {
  const clock = new ManualClock();
  const { server, worker } = await startWithWorker(hosts(2), { clock });
  await askWorker(server, 'a.test');
  worker.postMessage(null);
  await expect.poll(() => server.runtime.metric('truename_worker_failures_total')).toBe(1);
  expect(server.runtime.logLines).toContainEqual(expect.stringMatching(/ERROR.*a worker failed.*null/));
  expect(await gistsOfMany(server, 'a.test')).toEqual(['10.0.0.1']);
  await clock.advance(200);
  await untilServing(server, 1);
  expect(gistOf(await askWorker(server, 'a.test'))).toBe('10.0.0.1');
  expect(socketsOn(server.port)).toBe(2);
});

test('a worker that is ended in the middle of its work does not take the process with it', async () => {
  const clock = new ManualClock();
  let { server, worker } = await startWithWorker(hosts(2), { clock });
  const query = encodeMessage(makeQuery('a.test'));
  const clients = Array.from({ length: 16 }, () => createSocket('udp4'));
  for (const client of clients) {
    const send = () => client.send(query, server.port, '127.0.0.1');
    onTestFinished(() => void client.close());
    client.on('message', send);
    for (let count = 0; count < 8; count++) send();
  }
  for (let round = 1; round <= 3; round++) {
    const before = workerReplies(server);
    await expect.poll(() => workerReplies(server)).toBeGreaterThan(before);
    const next = once(process, 'worker');
    await worker.terminate();
    await expect.poll(() => server.runtime.metric('truename_worker_failures_total')).toBe(round);
    await clock.advance(800);
    [worker] = await next;
  }
  expect(await gistsOfMany(server, 'a.test')).toEqual(['10.0.0.1']);
});

test('a stuck worker is replaced, and the queries in its socket are answered', async () => {
  const clock = new ManualClock();
  const { server } = await startWithWorker(hosts(2), { clock });
  const inspector = new Session();
  inspector.connect();
  onTestFinished(() => inspector.disconnect());
  const attached = once(inspector, 'NodeWorker.attachedToWorker');
  await inspector.post('NodeWorker.enable', { waitForDebuggerOnStart: false });
  const [{ params }] = await attached;
  const tell = (method: string, parameters = {}) =>
    inspector.post('NodeWorker.sendMessageToWorker', {
      sessionId: params.sessionId,
      message: JSON.stringify({ id: 1, method, params: parameters }),
    });
  const spinning = new Promise((resolve) =>
    inspector.on(
      'NodeWorker.receivedMessageFromWorker',
      (event) => event.params.message.includes('spinning') && resolve(0),
    ),
  );
  await tell('Runtime.enable');
  await tell('Runtime.addBinding', { name: 'spinning' });
  await tell('Runtime.evaluate', { expression: 'setTimeout(() => { spinning(""); for (;;); })' });
  await spinning;
  const waiting = gistsOfMany(server, 'a.test');
  await clock.advance(2000);
  expect(await waiting).toEqual(['10.0.0.1']);
  await clock.advance(4000);
  await expect.poll(() => server.runtime.logLines).toContainEqual(expect.stringContaining('silent for 5 s'));
  await inspector.post('NodeWorker.disable');
  await clock.advance(200);
  await untilServing(server, 1);
  await askWorker(server, 'a.test');
  expect(socketsOn(server.port)).toBe(2);
});

test('while the main thread is held up, full queues drop and count, and every query is accounted for', async () => {
  const { server } = await startWithWorker(hosts(2));
  await askWorker(server, 'a.test');
  const metric = server.runtime.metric;
  const accounted = () =>
    metric('truename_table_lookups_total') +
    metric('truename_worker_dropped_total', { item: 'query' }) +
    metric('truename_worker_dropped_total', { item: 'note' });
  // Finds a source port that reaches the worker, and then waits for each batch's last reply, so that the kernel drops nothing.
  const flood = `
    const { once } = require('node:events');
    const [port, known, unknown] = [Number(process.argv[1]), ...process.argv.slice(2).map((hex) => Buffer.from(hex, 'hex'))];
    (async () => {
      let socket, sent = 0;
      const send = (bytes) => { sent++; socket.send(bytes, port, '127.0.0.1'); };
      do {
        socket = require('node:dgram').createSocket('udp4');
        send(known);
      } while (!(await once(socket, 'message', { signal: AbortSignal.timeout(200) }).catch(() => false)));
      for (let batch = 0; batch < 400; batch++) {
        send(unknown);
        for (let count = 0; count < 50; count++) send(known);
        await new Promise((done) => { let left = 50; socket.removeAllListeners('message').on('message', () => --left || done()); });
      }
      console.log(sent);
      process.exit();
    })();`;
  const padded = makeQuery('b.test', 'A', { options: [{ code: 12, data: '\0'.repeat(1900) }] });
  const packets = [makeQuery('a.test'), padded].map((query) => encodeMessage(query).toString('hex'));
  const before = accounted();
  const sent = Number(
    execFileSync(process.execPath, ['-e', flood, `${server.port}`, ...packets], { timeout: 50_000 }),
  );
  await expect.poll(accounted).toBe(before + sent);
  expect(metric('truename_worker_dropped_total', { item: 'query' })).toBeGreaterThan(0);
  expect(metric('truename_worker_dropped_total', { item: 'note' })).toBeGreaterThan(0);
  expect(await gistsOfMany(server, 'a.test')).toEqual(['10.0.0.1']);
});

test('shutting down answers the queries that have arrived at any socket', async () => {
  const upstream = await upstreamOf(60);
  upstream.script = (query) => ({ ...answering()(query), delay: 200 });
  const { server } = await startWithWorker(
    `. {\n bind 127.0.0.1\n multisocket 2\n forward . 127.0.0.1:${upstream.port}\n}`,
  );
  const clients = Array.from({ length: 40 }, () => createSocket('udp4'));
  onTestFinished(() => clients.forEach((client) => void client.close()));
  const replies = clients.map((client) => once(client, 'message'));
  await Promise.all(
    clients.map(
      (client, index) =>
        new Promise((sent) =>
          client.send(encodeMessage(makeQuery(`n${index}.test`)), server.port, '127.0.0.1', sent),
        ),
    ),
  );
  await server.server.shutDown();
  expect((await Promise.all(replies)).map(([bytes]) => dataOf(decodeMessage(bytes).answer))).toEqual(
    clients.map(() => ['192.0.2.1']),
  );
  expect(socketsOn(server.port)).toBe(0);
});

test('on node:dgram it warns and uses one socket', async () => {
  const server = await startServer(hosts(3), { batched: false });
  expect(server.runtime.logLines).toContainEqual(expect.stringMatching(/WARNING.*gets one socket/));
  expect(gistOf(await server.ask('a.test'))).toBe('10.0.0.1');
  expect(socketsOn(server.port)).toBe(1);
});
