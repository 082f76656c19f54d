import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { beforeAll, expect, it } from 'vitest';
import { Flag, Rcode } from '../../src/wire/constants.ts';
import { Child } from '../lab/child.ts';
import type { Cluster } from '../lab/cluster.ts';
import { COREDNS, DnsServer, TRUENAME } from '../lab/dns-server.ts';
import { caughtUp, reverseName } from '../lab/lookups.ts';
import { endpoint, externalNameService, headlessService, service, slice } from '../lab/objects.ts';
import { CONTROL_PLANE } from '../lab/programs.ts';
import { releaseLater, scratchDirectory } from '../lab/resources.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { describeWith } from '../lab/suite.ts';
import { range } from '../lab/waiting.ts';
import { freePort } from '../support/free-port.ts';
import { address, answering, denying, MockUpstream, type Script, soa } from '../support/mock-upstream.ts';
import { addressOf, logLine, truename } from './command.ts';

async function mock(script: Script) {
  const server = await MockUpstream.start(script);
  releaseLater(() => server.close());
  return server;
}

const logOf = (...names: string[]) => names.map((name) => logLine('A', name)).join('\n');

async function compare(old: string, fresh: string, input: string, ...flags: string[]) {
  const { status, stdout, stderr } = await truename(
    ['compare', old, fresh, '--log', '-', '--json', ...flags],
    { input },
  );
  return { status, stderr, ...JSON.parse(stdout) };
}

const reasonsOf = ({ ignored }: { ignored: { reason: string }[] }) =>
  ignored.map(({ reason }) => reason).sort();

describeWith([], 'truename compare, between scripted servers', () => {
  it('ignores order, decayed TTLs and serials, and says so', async () => {
    const script =
      (order: string[], ttl: number, serial: string): Script =>
      ({ name }) => {
        const record = soa('test');
        const data = record.data.slice(0, -17) + serial + record.data.slice(-16);
        return name === 'gone.test.'
          ? { rcode: Rcode.NXDOMAIN, authority: [{ ...record, data: data as typeof record.data }] }
          : { answer: order.map((host) => address(name, `192.0.2.${host}`, ttl)) };
      };
    const [old, fresh] = [await mock(script(['1', '2'], 17, 'a')), await mock(script(['2', '1'], 30, 'b'))];
    const result = await compare(old.address, fresh.address, logOf('a.test.', 'gone.test.', 'A.test.'));
    expect(result).toMatchObject({ status: 0, same: 2, different: 0, skipped: 1, differences: [] });
    expect(reasonsOf(result)).toEqual([
      'SOA serials',
      'TTLs that count down in a cache',
      'the order of records',
    ]);
    expect(old.received).toBe(3);
  });

  it('prints what lasts, over TCP if need be, and forgives what is gone when asked again', async () => {
    const many = (name: string, last: number) =>
      [...range(59), last].map((host) => address(name, `192.0.2.${host}`));
    const old = await mock(({ name }) =>
      name === 'big.test.'
        ? { answer: many(name, 100) }
        : { flags: Flag.AA, answer: [address(name, '192.0.2.1', 30)] },
    );
    const fresh: MockUpstream = await mock(({ name }) => {
      if (name === 'big.test.') return { answer: many(name, 200) };
      if (name === 'silent.test.') return undefined;
      if (name.startsWith('evil') || (name === 'late.test.' && fresh.queriesFor(name).length === 1))
        return denying();
      return { flags: Flag.AA, answer: [address(name, '192.0.2.1', name === 'ttl.test.' ? 10 : 30)] };
    });
    const input = logOf('big.test.', 'late.test.', 'ttl.test.', 'silent.test.', 'evil\\027[2J\u009b.test.');
    const { status, stdout, stderr } = await truename(
      ['compare', old.address, fresh.address, '--log', '-', '--timeout', '1s'],
      { input },
    );
    expect({ status, stderr }).toEqual({ status: 1, stderr: '' });
    expect(stdout).toContain(
      'big.test. A: other records\n  old  big.test. A 192.0.2.100\n  new  big.test. A 192.0.2.200\n',
    );
    expect(stdout).toContain('ttl.test. A: another TTL\n  old  TTL 30\n  new  TTL 10\n');
    expect(stdout).toContain('  new  no reply within 1s');
    expect(stdout).toContain('evil\\027[2j\\194\\155.test. A: another outcome');
    expect(stdout).toContain('a difference that was gone when asked again; e.g. late.test. A');
    expect(stdout).toContain('5 questions: 1 the same, 4 different.');
    expect(stdout).toMatch(/^[\n -~]*$/);
  });

  it('reads a log however it was collected, and replays no transfer or loop probe', async () => {
    const [old, fresh] = [await mock(answering()), await mock(answering())];
    const json = (name: string) => JSON.stringify({ level: 'info', msg: logLine('A', name).slice(7) });
    const lines = [
      `\ufeff${logLine('A', 'plain.test.')}`,
      `[pod/coredns-1/coredns] 2026-01-02T03:04:05.6Z ${logLine('AAAA', 'prefixed.test.')}`,
      `  "textPayload": ${JSON.stringify(logLine('A', 'json.test.'))},`,
      `[pod/truename-1/truename] ${json('prefixed-json.test.')}`,
      JSON.stringify({ log: `${json('docker.test.')}\n`, stream: 'stdout' }),
      logLine('A', 'a\\ b.test.'),
      logLine('A', 'signed.test.').replace('udp 44 false 512', 'tcp 44 true 65535'),
      logLine('AXFR', 'test.'),
      logLine('HINFO', '4547991504243258144.3688648895315093531.'),
      '[ERROR] plugin/errors: 2 other.test. A: read udp: i/o timeout',
      'x'.repeat(200_000),
    ];
    const text = lines.join('\r\n');
    const directory = scratchDirectory();
    const utf16 = Buffer.from(text, 'utf16le');
    for (const bytes of [Buffer.from(text), utf16, Buffer.from(utf16).swap16()]) {
      writeFileSync(join(directory, 'log'), bytes);
      fresh.queries.length = 0;
      const { status, stdout } = await truename([
        'compare',
        old.address,
        fresh.address,
        '--log',
        join(directory, 'log'),
      ]);
      expect(stdout).toContain('The log had 9 queries and 2 other lines.');
      expect(status).toBe(0);
      const names = ['a\\ b', 'docker', 'json', 'plain', 'prefixed-json', 'prefixed', 'signed'].map(
        (name) => `${name}.test.`,
      );
      expect([...new Set(fresh.queries.map(({ name }) => name))].sort()).toEqual(names);
    }
    expect(fresh.queriesFor('signed.test.')).toMatchObject([
      { protocol: 'tcp', message: { edns: { dnssecOk: true } } },
    ]);
  });

  it('keeps to its rate, its limit and its zones', async () => {
    const [old, fresh] = [await mock(answering()), await mock(answering())];
    const input = logOf(
      ...range(100).flatMap((index) => [`n${index}.in.test.`, `n${index}.out.test.`, `n${index}.other.`]),
    );
    const start = performance.now();
    const result = await compare(
      old.address,
      fresh.address,
      input,
      '--rate',
      '20',
      '--limit',
      '21',
      '--only',
      'test',
      '--except',
      'out.test',
    );
    expect(performance.now() - start).toBeGreaterThan(1000);
    expect(result).toMatchObject({ status: 0, same: 21 });
    expect(fresh.queries.filter(({ name }) => !name.endsWith('.in.test.'))).toEqual([]);
  });

  it('never reports agreement when it could not compare', async () => {
    const [old, fresh] = [await mock(answering()), await mock(answering())];
    const dead = `127.0.0.1:${await freePort()}`;
    const packed = join(scratchDirectory(), 'log.gz');
    writeFileSync(packed, gzipSync(logOf('a.test.')));
    const cases: [string[], string, number, string][] = [
      [
        [old.address, dead, '--log', '-'],
        logOf('a.test.'),
        3,
        `${dead} does not answer: nothing listens there`,
      ],
      [[old.address, fresh.address, '--log', '-'], '.:53\nCoreDNS-1.8.4\n', 3, '2 lines and no query'],
      [
        [old.address, fresh.address, '--log', '-', '--only', 'org'],
        logOf('a.test.'),
        3,
        'nothing was compared',
      ],
      [[old.address, fresh.address, '--log', 'absent'], '', 3, 'cannot read absent: no such file'],
      [[old.address, fresh.address, '--log', packed], '', 3, 'it is compressed'],
      [[old.address, fresh.address, '--cluster'], '', 3, 'no server of this user'],
      [[old.address, fresh.address], '', 2, 'give one source'],
      [[old.address, old.address, '--cluster'], '', 2, 'the same server'],
      [['coredns', fresh.address, '--cluster'], '', 2, 'OLD must be an IP address'],
    ];
    for (const [args, input, status, message] of cases) {
      const outcome = await truename(['compare', ...args], { input });
      expect(outcome).toMatchObject({ status, stdout: '', stderr: expect.stringContaining(message) });
    }
  });

  it('stops when a server goes away', async () => {
    const old = await mock(answering());
    const fresh = await mock((query) => (query.name === 'n0.test.' ? answering()(query) : undefined));
    const input = logOf(...range(5000).map((index) => `n${index}.test.`));
    const result = await compare(old.address, fresh.address, input, '--timeout', '500ms', '--rate', '1000');
    expect(result).toMatchObject({ status: 3, error: expect.stringContaining('has stopped answering') });
    expect(old.received).toBeLessThan(1000);
  });
});

describeWith(['script'], 'truename compare, on a terminal', () => {
  async function onTerminal(...variables: string[]) {
    const [old, fresh] = [await mock(answering()), await mock(answering('192.0.2.9'))];
    const cwd = scratchDirectory({ log: logOf('a.test.') });
    const words = [...TRUENAME, 'compare', old.address, fresh.address, '--log', 'log'];
    const command = ['env', '-i', ...variables, ...words].join(' ');
    return (await new Child(['script', '-qec', command, '/dev/null'], { cwd }).exited).stdout;
  }

  it('shows a progress bar and colour', async () => {
    const stdout = await onTerminal('TERM=xterm');
    expect(stdout).toMatch(/\[[#-]{24}\] +\d+% {2}0 questions/);
    expect(stdout).toContain('\x1b[32ma.test. A 192.0.2.9\x1b[39m');
  });

  it.each(['TERM=xterm NO_COLOR=1', 'TERM=dumb'])('shows no colour with %s', async (variables) => {
    expect(await onTerminal(variables)).toContain('  a.test. A 192.0.2.9\r\n');
  });
});

describeWith([...CONTROL_PLANE, 'coredns'], 'truename compare, between CoreDNS and truename', () => {
  let cluster: Cluster;
  let namespace: string;
  let upstream: MockUpstream;
  let coredns: DnsServer;
  let ours: DnsServer;
  let socket: string;

  const corefile = (option = '') => `. {
    bind 127.0.0.1
    log
    kubernetes cluster.local in-addr.arpa ip6.arpa {
      kubeconfig ${cluster.kubeconfig()} lab
      pods insecure
      fallthrough in-addr.arpa ip6.arpa
      ttl 30
      ${option}
    }
    forward . ${upstream.address}
    cache 30
    loadbalance
  }`;

  beforeAll(async () => {
    cluster = await sharedCluster();
    namespace = await cluster.newNamespace();
    upstream = await mock((query) => (query.name.endsWith('.arpa.') ? denying() : answering()(query)));
    const pods = range(80).map((index) => endpoint(cluster.newPodAddress(), { pod: `db-${index}` }));
    await cluster.api.createAll(
      service(namespace, 'web'),
      slice(namespace, 'web', [endpoint(cluster.newPodAddress())]),
      headlessService(namespace, 'db'),
      slice(namespace, 'db', [
        ...pods,
        endpoint(cluster.newPodAddress(), { hostname: 'down', ready: false }),
      ]),
      externalNameService(namespace, 'pay', 'pay.example.net'),
      // The SRV records of these fit a datagram, and their addresses do not.
      headlessService(namespace, 'queue'),
      slice(
        namespace,
        'queue',
        range(14).map((index) => endpoint(cluster.newPodAddress(), { hostname: `queue-member-${index}` })),
      ),
    );
    socket = join(scratchDirectory(), 'admin');
    coredns = await DnsServer.start(corefile('endpoint_pod_names'), { command: COREDNS });
    ours = await DnsServer.start(corefile('endpoint_pod_names'), {
      command: TRUENAME,
      args: ['-admin', socket],
    });
    await caughtUp(cluster, coredns, ours);
  });

  async function compareCluster(fresh: DnsServer, ...source: string[]) {
    const args = [
      'compare',
      addressOf(coredns),
      addressOf(fresh),
      '--only',
      `${namespace}.svc.cluster.local`,
      '--json',
    ];
    const { status, stdout } = await truename([...args, '--rate', '1000', ...source]);
    return { status, ...JSON.parse(stdout) };
  }

  it('finds no difference in any name of the cluster, from either source', async () => {
    for (const source of [
      ['--kubeconfig', cluster.kubeconfig()],
      ['--cluster', '--admin', socket],
    ]) {
      const result = await compareCluster(ours, ...source);
      expect(result).toMatchObject({ status: 0, differences: [] });
      expect(result.same).toBeGreaterThan(80);
      expect(reasonsOf(result)).toContain('additional records that one server left out');
    }
  });

  it("finds no difference in the names that the server itself adds, under kubeadm's cache", async () => {
    const own = ['--only', 'dns-version.cluster.local', '--only', 'default.svc.cluster.local'];
    const result = await compareCluster(ours, '--cluster', '--admin', socket, ...own);
    expect(result).toMatchObject({ status: 0, differences: [] });
  });

  it('finds an option that was lost on the way', async () => {
    const careless = await DnsServer.start(corefile(), { command: TRUENAME });
    await caughtUp(cluster, careless);
    const result = await compareCluster(careless, '--kubeconfig', cluster.kubeconfig());
    expect(result.status).toBe(1);
    expect(result.differences).toContainEqual(
      expect.objectContaining({
        name: `db-7.db.${namespace}.svc.cluster.local.`,
        fields: ['rcode'],
        new: expect.objectContaining({ rcode: 'NXDOMAIN' }),
      }),
    );
  });

  it("replays CoreDNS's own log, and names the deliberate differences", async () => {
    const zone = `${namespace}.svc.cluster.local.`;
    const names = [
      `web.${zone}`,
      `_tcp.web.${zone}`,
      `pay.${zone}`,
      `none.${zone}`,
      zone,
      'svc.cluster.local.',
      'cluster.local.',
    ];
    names.push(
      reverseName('10.96.0.1'),
      'dns-version.cluster.local.',
      `10-1-0-9.${namespace}.pod.cluster.local.`,
      'www.example.net.',
    );
    const mark = coredns.process.output.length;
    for (const name of names)
      for (const type of ['A', 'AAAA', 'SRV', 'TXT', 'SOA', 'PTR', 'MX']) await coredns.ask(name, type);
    await expect.poll(() => coredns.process.output).toContain('"MX IN www.example.net.');
    const log = coredns.process.output.slice(mark);
    const result = await compare(addressOf(coredns), addressOf(ours), log);
    expect(result).toMatchObject({ status: 0, differences: [] });
    // CoreDNS may also log its own questions for the target of the ExternalName.
    expect(result.same).toBeGreaterThanOrEqual(77);
    expect(reasonsOf(result)).toEqual(
      expect.arrayContaining([
        'AA is not set on cached answers',
        'a name with records at or below it is never NXDOMAIN (RFC 8020)',
      ]),
    );
    const strict = await compare(
      addressOf(coredns),
      addressOf(ours),
      log,
      '--strict',
      '--only',
      `web.${zone}`,
    );
    expect(strict.differences.map(({ name }: { name: string }) => name)).toContain(`_tcp.web.${zone}`);
  });
});
