import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Child } from '../../../test/lab/child.ts';
import { CURRENT_COREDNS, DnsServer } from '../../../test/lab/dns-server.ts';
import { outcomeOf } from '../../../test/lab/lookups.ts';
import { scratchDirectory } from '../../../test/lab/resources.ts';
import { describeWith } from '../../../test/lab/suite.ts';
import { range } from '../../../test/lab/waiting.ts';
import { ask } from '../../../test/support/dns-client.ts';
import { advanceUntil, settled, startForwarding } from '../../../test/support/forwarding.ts';
import { freePort } from '../../../test/support/free-port.ts';
import { answering, startUpstream } from '../../../test/support/mock-upstream.ts';
import { seededRandom } from '../../../test/support/test-runtime.ts';
import { Flag, Rcode } from '../../wire/constants.ts';

const askAll = (server, count: number, label = 'host') =>
  Promise.all(range(count).map((index) => server.ask(`${index}.${label}.example.net`).then(outcomeOf)));

test.each([
  [1, 'force_tcp'],
  [2, 'force_tcp\nmax_idle_conns 1\nmax_age 10s'],
  [3, ''],
])(
  'whatever an upstream does with seed %i and %j, queries end, are sent few times, and leave nothing open',
  async (seed, options) => {
    const random = seededRandom(seed);
    const reactions = [
      answering(),
      answering(),
      (query) => ({ ...answering()(query), delay: random.below(40) }),
      (query) => void query.hangUp(),
      (query) => void [query.send(answering()(query)), query.hangUp()],
      () => undefined,
      () => ({ flags: Flag.TC }),
      () => ({ rcode: Rcode.FORMERR }),
      () => ({ rcode: Rcode.BADVERS }),
      ({ bytes }) => Buffer.of(bytes[0], bytes[1], 0x81, 0, 0, 1, 0, 9, ...bytes.subarray(8)),
    ];
    const up = await startUpstream((query) => reactions[random.below(reactions.length)](query));
    const server = await startForwarding([up], options);
    const names = range(150).map((index) => `${index}.example.net`);
    const replies = [];
    for (const name of names) {
      replies.push(server.ask(name, 'A', { dnssecOk: random.below(2) === 0 }));
      await server.clock.advance(random.below(30));
    }
    const outcomes = (await settled(server.clock, 50, Promise.all(replies))).map(outcomeOf);
    expect(outcomes.filter((outcome) => outcome === '192.0.2.1').length).toBeGreaterThan(50);
    expect(Math.max(...names.map((name) => up.queriesFor(name).length))).toBeLessThanOrEqual(20);
    expect(server.runtime.logLines.filter((line) => line.startsWith('[ERROR]'))).toEqual([]);
    up.script = answering();
    await advanceUntil(server.clock, 1000, () => up.openConnections === 0);
    expect(server.runtime.metric('truename_forward_waiting_queries')).toBe(0);
  },
);

describeWith(CURRENT_COREDNS, 'over TCP to CoreDNS', () => {
  test('quick names are answered while slow ones are out', async () => {
    const corefile =
      '. {\nbind 127.0.0.1\nerratic {\ndelay 1 10ms\n}\n}\nslow.example.net {\nbind 127.0.0.1\nerratic {\ndelay 1 1h\n}\n}';
    const { port } = (await DnsServer.start(corefile, { command: CURRENT_COREDNS })).address;
    const server = await startForwarding([{ address: `127.0.0.1:${port}` }], 'force_tcp');
    const slow = askAll(server, 20, 'slow');
    for (const round of range(3))
      expect(new Set(await askAll(server, 100, `${round}`))).toEqual(new Set(['192.0.2.53']));
    await settled(server.clock, 500, slow);
  });
});

describeWith(['dnsmasq', 'unbound'], 'over TCP to a server that takes few connections', () => {
  const COMMANDS = {
    dnsmasq: (port, next) => [
      ...'dnsmasq -k --conf-file= --pid-file= --no-resolv --no-hosts --bind-interfaces --listen-address=127.0.0.1'.split(
        ' ',
      ),
      ...[`--port=${port}`, `--server=127.0.0.1#${next}`],
    ],
    unbound(port, next) {
      const conf = `server:\nport: ${port}\ninterface: 127.0.0.1\nusername: ""\nchroot: ""\npidfile: ""\nuse-syslog: no
        module-config: "iterator"\ndo-not-query-localhost: no\nforward-zone:\nname: "."\nforward-addr: 127.0.0.1@${next}`;
      return ['unbound', '-d', '-c', join(scratchDirectory({ conf }), 'conf')];
    },
  };

  test.each(Object.keys(COMMANDS))('%s answers a burst of more', async (program) => {
    const [next, port] = [
      await startUpstream((query) => ({ ...answering()(query), delay: 10 })),
      await freePort(),
    ];
    await new Child(COMMANDS[program](port, next.port)).waitFor('an answer', () =>
      ask({ host: '127.0.0.1', port }, 'ready.example.net', 'A', { timeout: 1000 }),
    );
    const server = await startForwarding([{ address: `127.0.0.1:${port}` }], 'force_tcp\nread_timeout 1h');
    for (const round of range(2)) {
      expect(new Set(await settled(server.clock, 5, askAll(server, 100, `${round}`)))).toEqual(
        new Set(['192.0.2.1']),
      );
    }
  });
});
