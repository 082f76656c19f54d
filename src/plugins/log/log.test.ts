import { describe, expect, it } from 'vitest';
import { COREDNS, DnsServer, TRUENAME } from '../../../test/lab/dns-server.ts';
import { service } from '../../../test/lab/objects.ts';
import { describeWith } from '../../../test/lab/suite.ts';
import { ask } from '../../../test/support/dns-client.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { answering, startUpstream } from '../../../test/support/mock-upstream.ts';
import { addresses, records, replying } from '../../../test/support/scripted-plugin.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { podOf } from '../../../test/support/tenants.ts';
import { startServer } from '../../../test/support/test-server.ts';

const authority = records('. SOA a. b. 1 1 1 1 1');
const REPLIES = { 'missing.': { rcode: 3, authority }, 'empty.': { authority }, 'failed.': { rcode: 2 } };
const plugins = replying(
  (name) => REPLIES[name] ?? { authoritative: true, answer: addresses(name, name === 'big.' ? 50 : 1) },
);
const serve = (lines) => startServer(`. {\n${lines}\nscripted\n}`, { plugins, clock: new ManualClock() });

describe('log', () => {
  it('writes the common format for hits and misses', async () => {
    const server = await serve('log');
    await server.ask('WWW.example', 'A', { id: 1, edns: false });
    await ask({ host: '::1', port: server.port }, 'www.example', 'A', { id: 2, tcp: true });
    await server.ask('big', 'A', { id: 3, edns: 512, dnssecOk: true, checkingDisabled: true });
    expect(server.runtime.logLines.map((line) => line.replace(/:\d+ /, ':P '))).toEqual([
      '[INFO] 127.0.0.1:P - 1 "A IN www.example. udp 29 false 512" NOERROR qr,aa,rd 56 0s',
      '[INFO] [::1]:P - 2 "A IN www.example. tcp 40 false 65535" NOERROR qr,aa,rd 56 0s',
      '[INFO] 127.0.0.1:P - 3 "A IN big. udp 32 true 512" NOERROR qr,aa,tc,rd,cd 971 0s',
    ]);
  });

  it('fills placeholders inside JSON, and never those that a name spells', async () => {
    const server = await serve(
      'log . {"name":"{name}","to":"{local}","op":{>opcode},"label":"{/no/such}","x":"{other}"}',
    );
    await server.ask('{type}');
    expect(server.runtime.logLines).toEqual([
      '[INFO] {"name":"{type}.","to":"127.0.0.1","op":0,"label":"-","x":"{other}"}',
    ]);
  });

  it.each([
    ['success', ['found.']],
    ['denial', ['missing.', 'empty.']],
    ['error denial', ['missing.', 'empty.', 'failed.']],
  ])('keeps to class %s, and to the first rule for a name', async (classes, expected) => {
    const server = await serve(`log . {name} {\nclass ${classes}\n}\nlog`);
    for (const name of ['found', 'missing', 'empty', 'failed']) await server.ask(name);
    expect(server.runtime.logLines).toEqual(expected.map((name) => `[INFO] ${name}`));
  });

  it('logs the same with the table on and off', async () => {
    const names = ['found', 'big', 'missing', 'failed'];
    expect(
      await expectSameWithTableOnAndOff('. {\nlog . {combined}\nscripted\n}', { names, plugins }),
    ).toBeGreaterThan(50);
  });
});

describeWith(['coredns'], 'log, beside CoreDNS', () => {
  it('writes the same lines but for ports and durations', async () => {
    const corefile =
      '. {\nbind 127.0.0.1\nlog . {combined}\nhosts /dev/null {\n192.0.2.1 a.example\n192.0.2.2 a.example\n}\n}';
    const logs = [];
    for (const command of [COREDNS, TRUENAME]) {
      const server = await DnsServer.start(corefile, { command });
      await expect.poll(() => server.process.output).toMatch(/linux/);
      for (const [type, options] of [
        ['A', { edns: false }],
        ['A', { tcp: true, dnssecOk: true }],
        ['PTR', { edns: 4096 }],
      ]) {
        await server.ask(type === 'A' ? 'A.example' : '1.2.0.192.in-addr.arpa', type, { id: 7, ...options });
      }
      const lines = () => server.process.output.match(/^\[INFO\] 127.*/gm) ?? [];
      await expect.poll(() => lines().length).toBe(3);
      logs.push(
        lines()
          .map((line) => line.replace(/:\d+ /, ' ').replace(/ \d+\.\d{1,9}s /, ' '))
          .sort(),
      );
    }
    expect(logs[1]).toEqual(logs[0]);
  });
});

describeWith(['coredns'], "the lookup of an alias's target, beside CoreDNS", () => {
  const corefile = `a.test {
    bind 127.0.0.1
    log
    prometheus {$METRICS}
    file db
  }
  longer.test {
    bind 127.0.0.1
    log
    prometheus {$METRICS}
    hosts /dev/null {
      192.0.2.1 target.longer.test
    }
  }`;
  const files = { db: '@ 60 SOA ns h 1 60 60 60 60\nwww 60 CNAME target.longer.test.\n' };

  it('is logged and counted by the block that answers it, each time', async () => {
    const seen = [];
    for (const command of [COREDNS, TRUENAME]) {
      const server = await DnsServer.start(corefile, { command, files });
      for (const id of [1, 2]) await server.ask('www.a.test', 'A', { id });
      const lines = () => server.process.output.match(/(?<=^\[INFO\] 127\S+ - \d+ ).*(?= \S+s$)/gm) ?? [];
      await expect.poll(() => lines().length).toBe(4);
      await expect.poll(() => server.metric('coredns_dns_requests_total', { zone: 'longer.test.' })).toBe(2);
      seen.push(lines().sort());
    }
    expect(seen[1]).toEqual(seen[0]);
  });
});

describe('log, with an upstream', () => {
  it('writes only slow replies for that class, beside the other classes', async () => {
    const clock = new ManualClock();
    const upstream = await startUpstream(async (query) => {
      await clock.advance(Number.parseInt(query.name, 10));
      return answering()(query);
    });
    const rules =
      'log a.test "{name}" {\n class slow\n}\n log b.test "{name}" {\n class denial\n slow 20ms\n}';
    const server = await startServer(`. {\n${rules}\n forward . ${upstream.address}\n}`, { clock });
    for (const name of ['99.a.test', '100.a.test', '19.b.test', '20.b.test']) await server.ask(name);
    expect(server.runtime.logLines).toEqual(['[INFO] 100.a.test.', '[INFO] 20.b.test.']);
  });

  it('gives a line in JSON its fields, for misses and hits', async () => {
    const upstream = await startUpstream();
    const items = [
      podOf('Deployment', 'shop', 'web', '127.0.0.2'),
      service('shop', 'db', { clusterIP: '10.96.0.1' }),
    ];
    const server = await DnsServer.start(
      `. {\n log\n workloads\n kubernetes cluster.local {\n manifests cluster\n}\n cache\n forward . ${upstream.address}\n}`,
      {
        command: TRUENAME,
        args: ['-log-format', 'json'],
        files: { 'cluster/all.json': JSON.stringify({ kind: 'List', items }) },
      },
    );
    for (const from of ['127.0.0.2', '127.0.0.2', '127.0.0.3']) await server.ask('www.test', 'A', { from });
    await server.ask('none.shop.svc.cluster.local', 'AAAA', { from: '127.0.0.2' });
    const lines = () =>
      server.process.output
        .split('\n')
        .filter((line) => /"client":"127\.0\.0\.[23]"/.test(line))
        .map((line) => JSON.parse(line))
        .map(({ time, level, msg, ...fields }) => fields);
    const asked = {
      client: '127.0.0.2',
      name: 'www.test.',
      type: 'A',
      rcode: 'NOERROR',
      duration: expect.any(Number),
    };
    const who = {
      namespace: 'shop',
      pod: items[0].metadata.name,
      workload: 'web',
      workload_kind: 'Deployment',
    };
    await expect.poll(lines).toEqual([
      { ...asked, ...who, origin: 'upstream', upstream: upstream.address },
      { ...asked, ...who, origin: 'cache' },
      { ...asked, client: '127.0.0.3', origin: 'cache' },
      {
        ...asked,
        ...who,
        name: 'none.shop.svc.cluster.local.',
        type: 'AAAA',
        rcode: 'NXDOMAIN',
        origin: 'cluster',
      },
    ]);
  });
});
