import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Child } from '../../../test/lab/child.ts';
import { startUpstreamIn } from '../../../test/lab/dns-pod.ts';
import { DnsServer, TRUENAME } from '../../../test/lab/dns-server.ts';
import { lookUp, outcomeOf } from '../../../test/lab/lookups.ts';
import { NetworkNamespace } from '../../../test/lab/namespace.ts';
import { NAMESPACES } from '../../../test/lab/programs.ts';
import { scratchDirectory } from '../../../test/lab/resources.ts';
import { describeWith } from '../../../test/lab/suite.ts';
import { range } from '../../../test/lab/waiting.ts';
import { ask, sendBytes } from '../../../test/support/dns-client.ts';
import {
  advanceUntil,
  extendedErrorOf,
  forwardCorefile,
  settled,
  startForwarding,
  statusOf,
  WITH_CLUSTER,
} from '../../../test/support/forwarding.ts';
import { freePort } from '../../../test/support/free-port.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { answering, denying, silent, startUpstream } from '../../../test/support/mock-upstream.ts';
import { SERVICE_ADDRESS, SERVICE_NAME } from '../../../test/support/small-cluster.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { startServer } from '../../../test/support/test-server.ts';
import { Rcode, RecordType } from '../../wire/constants.ts';
import { typeNames } from '../../wire/mnemonics.ts';

const WWW = 'www.example.net';
/** A client at an address of its own, as a pod is. */
const POD = { from: '127.0.0.9' };

const inCluster = (others: string) => ({ ...WITH_CLUSTER, others: `${others}\n${WITH_CLUSTER.others}` });
const loopLines = (server) => server.runtime.logLines.filter((line) => line.includes('forwarding loop'));
const quarantined = (server) => server.runtime.metric('truename_forward_loop_quarantined');
const relayingTo = (server) => (query) =>
  sendBytes(server.address, query.bytes, { tcp: query.protocol === 'tcp' }).catch(() => undefined);

/** A resolver such as BIND, which asks a question of its own making, and only once while it is open. */
const resolvingThrough = (server) => {
  const open = new Map();
  return async ({ name, type }) => {
    const key = `${name} ${type}`;
    const asked = open.get(key) ?? ask(server.address, name, typeNames.format(type), { dnssecOk: true });
    open.set(key, asked);
    const reply = await asked.catch(() => undefined);
    open.delete(key);
    return (
      reply && { rcode: reply.rcode === Rcode.REFUSED ? Rcode.SERVFAIL : reply.rcode, answer: reply.answer }
    );
  };
};

/** Asks, and moves the clock until the loop has been found and the query has ended. */
const askIntoLoop = (server, name = WWW, options = {}) =>
  settled(server.clock, 10, server.ask(name, 'A', options));

test('with loop, a server that forwards to itself knows before the first query', async () => {
  const port = await freePort();
  const server = await startForwarding([{ address: `127.0.0.1:${port}` }], '', { port, others: 'loop' });
  await expect.poll(() => quarantined(server)).toBe(1);
  expect(extendedErrorOf(await server.ask(WWW))?.[1]).toContain(
    `upstream 127.0.0.1:${port}: forwarding loop`,
  );
  expect(loopLines(server)).toEqual([
    expect.stringMatching(/^\[ERROR\].*127\.0\.0\.1:\d+ .*Likely cause: .*loopback.*Remedy: /),
  ]);
});

test('loop goes on asking for 30 s while the upstream is silent', async () => {
  const up = await startUpstream(silent);
  const server = await startForwarding([up], '', { others: 'loop' });
  await server.clock.advance(20_000);
  up.script = relayingTo(server);
  await advanceUntil(server.clock, 100, () => quarantined(server));
  expect(server.runtime.metric('coredns_forward_requests_total')).toBe(0);
});

test.each([
  ['loop\ncache 30', false],
  ['', false],
  ['', true],
])('a loop that forms later is contained and ends by itself, with %j and tcp=%s', async (others, tcp) => {
  const up = await startUpstream();
  const server = await startForwarding([up], '', inCluster(others));
  expect(outcomeOf(await server.ask('before.example.net'))).toBe('192.0.2.1');
  await server.clock.advance(60_000);

  up.script = relayingTo(server);
  expect(outcomeOf(await askIntoLoop(server, WWW, { tcp }))).toBe('SERVFAIL');
  for (const index of range(20)) expect(outcomeOf(await server.ask(`${index}.example.net`))).toBe('SERVFAIL');
  expect(range(20).map((index) => up.queriesFor(`${index}.example.net`).length)).toEqual(Array(20).fill(1));
  const before = up.received;
  expect(outcomeOf(await server.ask(SERVICE_NAME))).toBe(SERVICE_ADDRESS);

  // Neither a reload nor a later probe makes it forget the loop or repeats the line.
  await server.reload(forwardCorefile([up], '', inCluster(`${others}\nnsid`).others));
  await advanceUntil(server.clock, 100, () => up.received - before >= 2);
  expect([quarantined(server), loopLines(server)]).toEqual([1, [expect.stringContaining(up.address)]]);

  up.script = answering();
  const repairedAt = server.clock.now();
  await advanceUntil(server.clock, 500, () => !quarantined(server));
  expect(server.clock.now() - repairedAt).toBeLessThan(30_000);
  expect(outcomeOf(await server.ask('after.example.net'))).toBe('192.0.2.1');
});

test('a repaired upstream returns even if it never answers a probe', async () => {
  const up = await startUpstream();
  const server = await startForwarding([up]);
  up.script = relayingTo(server);
  await askIntoLoop(server);
  up.script = (query) => (query.type === RecordType.HINFO ? undefined : answering()(query));
  await server.clock.advance(30_000);
  expect([outcomeOf(await server.ask(WWW)), quarantined(server)]).toEqual(['192.0.2.1', 0]);
});

test('silence is not a loop', async () => {
  const up = await startUpstream(silent);
  const server = await startForwarding([up], '', inCluster('loop'));
  const replies = [];
  for (const _ of range(40)) {
    replies.push(server.ask(WWW).then(outcomeOf));
    expect(outcomeOf(await server.ask(SERVICE_NAME))).toBe(SERVICE_ADDRESS);
    await server.clock.advance(1000);
  }
  expect(await replies[0]).toBe('SERVFAIL');
  up.script = answering();
  let done = false;
  Promise.all(replies).then(() => (done = true));
  await advanceUntil(server.clock, 500, () => done);
  expect(outcomeOf(await server.ask(WWW))).toBe('192.0.2.1');
  expect([server.runtime.metric('truename_forward_loops_detected_total'), loopLines(server)]).toEqual([
    0,
    [],
  ]);
});

test('one probe that arrives again and again is not a loop', async () => {
  const up = await startUpstream(silent);
  const server = await startForwarding([up], '', { others: 'loop' });
  await expect.poll(() => up.received).toBe(1);
  up.script = answering();
  for (const _ of range(5)) await relayingTo(server)(up.queries[0]);
  expect(outcomeOf(await server.ask(WWW))).toBe('192.0.2.1');
  expect(loopLines(server)).toEqual([]);
});

test.each(['random', 'round_robin', 'sequential'])(
  'beside a good upstream, every name resolves under %s',
  async (policy) => {
    const [looping, good] = [await startUpstream(), await startUpstream()];
    const server = await startForwarding([looping, good], `policy ${policy}`);
    looping.script = relayingTo(server);
    for (let index = 0; index < 10 || !quarantined(server); index++) {
      let outcome: string | undefined;
      server.ask(`${index}.example.net`).then((reply) => (outcome = outcomeOf(reply)));
      await advanceUntil(server.clock, 20, () => outcome);
      expect(outcome).toBe('192.0.2.1');
    }
    expect(statusOf(server).map(({ loopingZones }) => loopingZones)).toEqual([['.'], []]);
  },
);

test('a loop through another replica takes at most 10 packets, and stays found', async () => {
  const port = await freePort();
  const clock = new ManualClock();
  const [toOther, toOne] = [await startUpstream(), await startUpstream()];
  const one = { ...(await startServer(forwardCorefile([toOther]), { clock, port })), clock };
  // Each has the same seed, so a line that is never used sets their random tokens apart.
  const other = await startServer(forwardCorefile([toOne], '', `forward unused ${toOne.address}`), { clock });
  toOther.script = relayingTo(other);
  toOne.script = relayingTo(one);
  const reply = one.ask(WWW, 'A', POD);
  await expect.poll(() => one.runtime.metric('truename_forward_shared_total')).toBe(1);
  await clock.advance(150);
  expect(outcomeOf(await reply)).toBe('SERVFAIL');
  const packets = () => toOther.received + toOne.received;
  expect(quarantined(one)).toBe(1);
  expect(packets()).toBeLessThanOrEqual(10);

  await advanceUntil(clock, 100, () => packets() > 12);
  expect(one.runtime.logLines.join()).not.toContain('has ended');
});

describe.each([
  ['passes queries on as they are', relayingTo, {}],
  ['asks questions of its own', resolvingThrough, POD],
])('an upstream that sends back what it lacks, and %s', (_, sendingBack, client) => {
  const GIT = 'git.corp.test';
  async function partialLoop(others = [], options = '') {
    const up = await startUpstream();
    const server = await startForwarding([up, ...others], options, { others: 'cache' });
    const back = sendingBack(server);
    up.script = (query) => (query.name.startsWith('git') ? answering('192.0.2.7')(query) : back(query));
    return { up, server };
  }

  test('goes on serving the names that it has', async () => {
    const { server } = await partialLoop();
    expect(extendedErrorOf(await askIntoLoop(server, 'typo.corp.test', client))?.[1]).toContain(
      'forwarding loop',
    );
    expect(outcomeOf(await server.ask(GIT, 'A', client))).toBe('192.0.2.7');
    expect(outcomeOf(await server.ask('another-typo.corp.test', 'A', client))).toBe('SERVFAIL');
  });

  test('also to many clients at its own address that ask at once', async () => {
    const { up, server } = await partialLoop();
    await askIntoLoop(server, 'typo.corp.test', client);
    up.script = silent;
    const before = server.runtime.metric('truename_forward_shared_total');
    const replies = Promise.all(range(10).map(() => server.ask(GIT).then(outcomeOf)));
    await expect.poll(() => server.runtime.metric('truename_forward_shared_total')).toBe(before + 9);
    await server.clock.advance(500);
    await expect.poll(() => up.queriesFor(GIT)).not.toEqual([]);
    up.queriesFor(GIT)[0].send(answering('192.0.2.7')(up.queriesFor(GIT)[0]));
    expect(new Set(await replies)).toEqual(new Set(['192.0.2.7']));
  });

  test('keeps its place under sequential, where the next answers only what comes back', async () => {
    const { server } = await partialLoop([await startUpstream(denying)], 'policy sequential');
    expect(outcomeOf(await askIntoLoop(server, 'typo.corp.test', client))).toBe('NXDOMAIN');
    expect(outcomeOf(await server.ask(GIT, 'A', client))).toBe('192.0.2.7');
    expect(outcomeOf(await server.ask('another-typo.corp.test', 'A', client))).toBe('NXDOMAIN');
  });
});

describe('a query that comes back and is then answered is no loop', () => {
  async function expectNoLoop(server, up, name = WWW) {
    await expect.poll(() => up.queries.filter(({ type }) => type === RecordType.HINFO)).not.toEqual([]);
    expect(outcomeOf(await settled(server.clock, 10, server.ask(name)))).toBe('192.0.2.1');
    await server.clock.advance(3000);
    expect(loopLines(server)).toEqual([]);
  }

  test.each([
    [
      'under another name',
      (self, up) =>
        `. {\nloop\nrewrite name suffix .b.test .c.test answer auto\nrewrite name suffix .a.test .b.test answer auto\nforward b.test ${self}\nforward . ${up}\n}\n`,
    ],
    [
      'in another view',
      (self, up) =>
        `. {\nview inner {\nexpr client_ip() == '127.0.0.8'\n}\nforward . ${up}\n}\n. {\nloop\nforward . ${self} {\nsource_address 127.0.0.8\n}\n}`,
    ],
  ])('when the server forwards to itself %s', async (_, corefile) => {
    const [up, port, clock] = [await startUpstream(), await freePort(), new ManualClock()];
    const server = await startServer(corefile(`127.0.0.1:${port}`, up.address), { clock, port });
    await expectNoLoop({ ...server, clock }, up, 'www.a.test');
  });

  test('when the upstream asks us first, and then looks elsewhere', async () => {
    const [up, port] = [await startUpstream(), await freePort()];
    const back = relayingTo({ address: { host: '127.0.0.1', port } });
    up.script = async (query) => (await back(query)) && answering()(query);
    await expectNoLoop(await startForwarding([up], '', { port, others: 'loop' }), up);
  });

  test('when the upstream answers it on its second way round', async () => {
    const [up, port] = [await startUpstream(), await freePort()];
    const back = relayingTo({ address: { host: '127.0.0.1', port } });
    up.script = (query) => (up.queriesFor(query.name).length === 1 ? back(query) : answering()(query));
    await expectNoLoop(await startForwarding([up], '', { port, others: 'loop' }), up);
  });
});

test('forwarding to another port of the same server is no loop', async () => {
  const [up, inner] = [await startUpstream(), await freePort()];
  const server = await startServer(
    `. {\nloop\nforward . 127.0.0.1:${inner}\n}\n.:${inner} {\nforward . ${up.address}\n}`,
  );
  await expect.poll(() => up.received).toBeGreaterThan(0);
  expect(outcomeOf(await server.ask(WWW))).toBe('192.0.2.1');
  expect(loopLines(server)).toEqual([]);
});

test('an upstream that loops for one zone goes on serving another', async () => {
  const up = await startUpstream();
  const clock = new ManualClock();
  const server = {
    ...(await startServer(`example.net example.org {\nforward . ${up.address}\n}`, { clock })),
    clock,
  };
  up.script = (query) => (query.name.endsWith('.net.') ? relayingTo(server) : answering())(query);
  expect(outcomeOf(await askIntoLoop(server))).toBe('SERVFAIL');
  expect(outcomeOf(await server.ask('www.example.org'))).toBe('192.0.2.1');
  expect(statusOf(server)[0].loopingZones).toEqual(['example.net.']);
});

test('the answer table changes nothing', async () => {
  const up = await startUpstream();
  await expectSameWithTableOnAndOff(forwardCorefile([up], '', 'loop'), {
    names: [WWW],
    types: ['A', 'HINFO'],
    steps: 40,
  });
});

describeWith(['dnsmasq'], 'through dnsmasq', () => {
  test('a loop is found, and ends when dnsmasq is repaired', async () => {
    const [good, port] = [await startUpstream(), await freePort()];
    const server = await startForwarding([{ address: `127.0.0.1:${port}` }]);
    const servers = join(scratchDirectory({ servers: `server=127.0.0.1#${server.port}` }), 'servers');
    const dnsmasq = new Child([
      ...'dnsmasq --no-daemon --conf-file= --no-resolv --no-hosts --bind-interfaces --listen-address=127.0.0.1'.split(
        ' ',
      ),
      ...[`--port=${port}`, `--servers-file=${servers}`, '--address=/ready/192.0.2.9'],
    ]);
    await dnsmasq.waitFor('an answer', () => ask({ host: '127.0.0.1', port }, 'ready'));
    expect(extendedErrorOf(await askIntoLoop(server, WWW, POD))?.[1]).toContain('forwarding loop');

    writeFileSync(servers, `server=127.0.0.1#${good.port}`);
    dnsmasq.signal('SIGHUP');
    await dnsmasq.waitFor('its new server', () => dnsmasq.output.includes(`#${good.port}`));
    await advanceUntil(server.clock, 500, () => !quarantined(server));
    expect(outcomeOf(await server.ask('after.example.net'))).toBe('192.0.2.1');
  });
});

describeWith(NAMESPACES, 'in a pod', () => {
  test.each([
    ['127.0.0.53', 'systemd-resolved'],
    ['127.0.0.11', 'Docker'],
  ])('a resolv.conf with %s is blamed on %s, and its repair is followed', async (stub, cause) => {
    const [namespace, node] = [
      await NetworkNamespace.create({ resolvConf: `nameserver ${stub}\n` }),
      await NetworkNamespace.create(),
    ];
    await NetworkNamespace.link(
      { namespace, device: 'eth0', addresses: ['10.244.0.53/24'] },
      { namespace: node, device: 'pod0', addresses: ['10.244.0.1/24'] },
    );
    await startUpstreamIn(node, '10.244.0.1', answering());
    const server = await DnsServer.start('. {\nforward . /etc/resolv.conf\n}', {
      namespace,
      command: TRUENAME,
    });
    expect(await lookUp(server, WWW)).toBe('SERVFAIL');
    await expect
      .poll(() => server.process.output)
      .toMatch(new RegExp(`forwarding loop: upstream ${stub}:53 .*${cause}`));
    namespace.writeResolvConf('nameserver 10.244.0.1\n');
    await expect.poll(() => lookUp(server, WWW)).toBe('192.0.2.1');
  });
});
