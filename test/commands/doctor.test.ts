import { join } from 'node:path';
import { expect, it } from 'vitest';
import { Flag, RecordType } from '../../src/wire/constants.ts';
import { toName } from '../../src/wire/name.ts';
import { makeRecord, nameData } from '../../src/wire/records.ts';
import type { Command } from '../lab/child.ts';
import { kubeadmCorefile, startUpstreamIn } from '../lab/dns-pod.ts';
import { COREDNS, DnsServer, TRUENAME } from '../lab/dns-server.ts';
import { NetworkNamespace } from '../lab/namespace.ts';
import { NAMESPACES } from '../lab/programs.ts';
import { releaseLater, scratchDirectory } from '../lab/resources.ts';
import { describeWith } from '../lab/suite.ts';
import { startValidatingResolver, VALIDATING_RESOLVER } from '../lab/validating-resolver.ts';
import { range } from '../lab/waiting.ts';
import { send } from '../support/dns-client.ts';
import { freePort } from '../support/free-port.ts';
import { address, answering, denying, MockUpstream, type Script, silent } from '../support/mock-upstream.ts';
import { addressOf, logLine, metricsOf, truename } from './command.ts';
import { doctor } from './diagnosis.ts';

async function mock(script: Script) {
  const server = await MockUpstream.start(script);
  releaseLater(() => server.close());
  return server;
}

const forwarder = (upstream: string, option = '') =>
  `. {\n bind 127.0.0.1\n errors\n prometheus {$METRICS}\n cache 30\n forward . ${upstream} {\n ${option}\n }\n}`;

function examine(server: DnsServer, ...more: string[]) {
  const flags = ['--conf', join(server.directory, 'Corefile'), '-p', `${server.ports.dns}`];
  flags.push('--server', addressOf(server), '--metrics', metricsOf(server), ...more);
  return doctor(flags, { env: { METRICS: ':9153' } });
}

describeWith([...VALIDATING_RESOLVER, 'coredns'], 'truename doctor, on a cache', () => {
  it("incident 3: sees CoreDNS's first client decide the next one's answer, and truename's not", async () => {
    const corefile = forwarder(await startValidatingResolver());
    const run = async (command: Command) => {
      const server = await DnsServer.start(corefile, { command });
      await server.process.waitFor('answer', () => server.ask('ns.example.net'));
      const flags = ['--server', addressOf(server), '--metrics', metricsOf(server), '--timeout', '20s'];
      return doctor([...flags, '--signed', 'www.example.net']);
    };
    const [theirs, ours] = [await run(COREDNS), await run(TRUENAME)];
    expect(theirs).toMatchObject({ status: 1, seen: ['dnssec'] });
    expect(theirs.about('dnssec')).toContain('after another client');
    expect(ours).toMatchObject({ status: 0, verdicts: { dnssec: 'prevented' } });
    expect(ours.about('dnssec')).toContain('the same signed answer, whoever asked first');
  });

  it('incident 3: sees the client that fills the cache lose the address', async () => {
    const cache: MockUpstream = await mock(({ name }) => {
      if (name !== 'www.test.') return denying();
      const alias = makeRecord(name, RecordType.CNAME, 30, nameData(toName('edge.test')));
      return {
        answer: cache.queriesFor(name).length === 1 ? [alias] : [alias, address('edge.test', '192.0.2.1')],
      };
    });
    const result = await doctor(['--server', cache.address, '--signed', 'www.test', '--timeout', '20s']);
    expect(result.about('dnssec')).toContain('"NOERROR CNAME", "NOERROR A CNAME", "NOERROR A CNAME"');
    expect(result.seen).toEqual(['dnssec']);
    expect(cache.queries.filter(({ message }) => message.flags & Flag.CD)).toEqual([]);
  });
});

describeWith(['coredns'], 'truename doctor, on a forwarder', () => {
  it('incident 4: sees a flood in the metrics and the log of CoreDNS, and its refusal by truename', async () => {
    const upstream = await mock((query) => (query.name.endsWith('.slow.test.') ? silent(query) : denying()));
    const flood = async (command: Command) => {
      const server = await DnsServer.start(forwarder(upstream.address, 'max_concurrent 5'), { command });
      await server.process.waitFor('answer', () => server.ask('first.test'));
      expect((await examine(server, '--timeout', '20s')).seen).toEqual([]);
      await Promise.any(range(30).map((index) => server.ask(`n${index}.slow.test`)));
      return server;
    };
    const theirs = await flood(COREDNS);
    expect(await doctor(['--metrics', metricsOf(theirs)])).toMatchObject({ status: 1, seen: ['flood'] });
    await expect.poll(() => theirs.process.output).toContain('exceeded maximum');
    expect(await doctor(['--log', '-'], { input: theirs.process.output })).toMatchObject({
      program: 'CoreDNS',
      seen: ['flood'],
    });
    const ours = await doctor(['--metrics', metricsOf(await flood(TRUENAME))]);
    expect(ours).toMatchObject({ status: 0, verdicts: { flood: 'prevented' } });
    expect(ours.about('flood')).toMatch(/refused \d+ queries under overload, and stayed up/);
  });

  it('incident 5: sees a loop through another resolver, on CoreDNS without "loop" and on truename', async () => {
    const relay = await mock(silent);
    const loop = async (command: Command, args: string[] = []) => {
      const server = await DnsServer.start(forwarder(relay.address, 'max_concurrent 20'), { command, args });
      relay.script = ({ message }) => send(server.address, message).catch(() => undefined);
      await server.process.waitFor('answer', () => server.ask('first.test'));
      return server;
    };
    const theirs = await examine(await loop(COREDNS));
    expect(theirs.verdicts.loop).toBe('seen');
    expect(theirs.about('loop')).toContain(
      `a question put to the upstream ${relay.address} arrived at the server`,
    );

    const socket = join(scratchDirectory(), 'admin');
    const server = await loop(TRUENAME, ['-admin', socket]);
    await expect.poll(() => server.metric('truename_forward_loop_quarantined')).toBe(1);
    const ours = await doctor(['--admin', socket]);
    expect(ours).toMatchObject({ status: 1, seen: ['loop'] });
    expect(ours.about('loop')).toContain('sends back, and stays up');
    expect(await doctor(['--log', '-'], { input: server.process.output })).toMatchObject({
      program: 'truename',
      seen: ['loop'],
    });
  });

  it('takes an upstream that is gone for no loop', async () => {
    const gone = `127.0.0.1:${await freePort()}`;
    const result = await examine(
      await DnsServer.start(forwarder(gone), { command: COREDNS }),
      '--timeout',
      '500ms',
    );
    expect(result).toMatchObject({ status: 1, seen: [], verdicts: { loop: 'possible', flood: 'possible' } });
    expect(result.complaints).toContainEqual(expect.stringMatching(`${gone} .* nothing listens there`));
  });
});

describeWith([...NAMESPACES, 'coredns'], 'truename doctor, with a resolv.conf', () => {
  it("incident 5: sees systemd-resolved's stub in the files, and in the log of the CoreDNS that it ended", async () => {
    const namespace = await NetworkNamespace.create({ resolvConf: 'nameserver 127.0.0.53\n' });
    const server = await DnsServer.launch('.:53 {\n loop\n forward . /etc/resolv.conf\n}', {
      command: COREDNS,
      namespace,
    });
    const { stdout, stderr } = await server.process.exited;
    const fromLog = await doctor(['--log', '-'], { input: stdout + stderr });
    expect(fromLog).toMatchObject({ status: 1, seen: ['loop'] });
    const fromFiles = await doctor(['--conf', join(server.directory, 'Corefile')], { namespace });
    expect(fromFiles).toMatchObject({ status: 1, seen: ['loop'], sent: { dnsQueries: 0 } });
    expect(fromFiles.about('loop')).toContain('--resolv-conf to /run/systemd/resolve/resolv.conf');
  });

  it('checks each upstream of the file that it is given, and none when offline', async () => {
    const namespace = await NetworkNamespace.create({ resolvConf: 'nameserver 127.0.0.53\n' });
    await namespace.addAddresses(['10.0.0.1/32', '10.0.0.2/32', '10.0.0.3/32']);
    const good = await startUpstreamIn(namespace, '10.0.0.1', answering());
    await startUpstreamIn(namespace, '10.0.0.2', (query) =>
      query.protocol === 'udp' ? denying() : void query.hangUp(),
    );
    await startUpstreamIn(namespace, '10.0.0.3', () => ({ rcode: 5 }));
    const files = {
      Corefile: kubeadmCorefile().replace('.:53', '.:1053'),
      'node.conf':
        '\ufeffnameserver 10.0.0.1\r\nnameserver 10.0.0.2\r\nnameserver 10.0.0.3\r\nnameserver \x1b[2J',
      'pod.conf': 'search shop.svc.cluster.local svc.cluster.local\nnameserver 10.0.0.1\n',
    };
    const run = (...flags: string[]) =>
      doctor(['--conf', 'Corefile', '--timeout', '20s', ...flags], { namespace, files });
    const offline = await run('--resolv-conf', 'pod.conf', '--offline');
    expect(offline.complaints).toEqual([expect.stringContaining('dnsPolicy: Default')]);
    expect(good.received).toBe(0);
    const { complaints } = await run('--resolv-conf', 'node.conf');
    expect(complaints.filter((text) => /10\.0\.0\.\d:53 (?!.* took )/.test(text))).toEqual([
      expect.stringMatching(/^10.0.0.2:53 .* Amazon VPC.* "max_rate 1000"/),
      expect.stringMatching(/^10.0.0.2:53 .* not over TCP/),
      expect.stringMatching(/^10.0.0.3:53 .* answers REFUSED/),
    ]);
    expect(complaints).toContainEqual(expect.stringContaining('line 4'));
    expect(good.received).toBe(2);
  });
});

describeWith([], 'truename doctor, on files', () => {
  it('tells names that flap from a restart, and one replica from another', async () => {
    const name = 'worker-0.job.mpi.svc.cluster.local.';
    const run = (...lines: string[]) => doctor(['--log', '-'], { input: lines.join('\n') });
    const [found, denied] = [logLine('A', name), logLine('A', name, 'NXDOMAIN')];
    expect((await run(denied, found, denied, found, denied, found)).seen).toEqual(['denial']);
    expect((await run(denied, found, denied, denied, found)).seen).toEqual([]);
    const [left, right] = [`[pod/a/coredns] ${found}`, `[pod/b/coredns] ${denied}`];
    expect((await run(left, right, left, right, left)).seen).toEqual([]);
  });

  it('says that old data and unconfirmed denials reopen the first two incidents', async () => {
    const page = (age: number, unconfirmed: number) =>
      `truename_cluster_synced 1\ntruename_cluster_data_age_seconds{kind="services"} ${age}\n` +
      `truename_cluster_confirmations_total{outcome="unconfirmed"} ${unconfirmed}\n`;
    const run = (input: string) => doctor(['--metrics', '-'], { input });
    expect(await run(page(3, 0))).toMatchObject({
      status: 0,
      verdicts: { denial: 'prevented', stale: 'prevented' },
    });
    expect(await run(page(3, 2))).toMatchObject({
      status: 0,
      verdicts: { denial: 'possible', stale: 'prevented' },
    });
    expect(await run(page(300, 0))).toMatchObject({
      status: 1,
      verdicts: { denial: 'possible', stale: 'possible' },
    });
    expect(await run('<html>')).toMatchObject({ status: 1, program: 'unknown' });
  });

  it('says that forwarded cluster names are cached only if they are, which on a node they are not', async () => {
    const about = async (input: string) =>
      (await doctor(['--conf', 'stdin', '--offline', '--program', 'truename'], { input })).about('stale');
    const rest = (cache: string) => `. {\n ${cache}\n forward . 192.0.2.2\n}`;
    const disabled = 'cache {\n disable success cluster.local\n }';
    expect(await about(rest('cache'))).toContain('forwards and caches');
    expect(await about(rest(disabled))).toContain('does not cache them');
    expect(await about(`cluster.local {\n forward . 192.0.2.1\n}\n${rest('cache')}`)).toContain(
      'does not cache them',
    );
  });

  it('judges a Corefile for either program, and reports its errors with their remedies', async () => {
    const run = (input: string, ...flags: string[]) =>
      doctor(['--conf', 'stdin', '--offline', ...flags], { input });
    const nodeCache = '. {\n cache 30\n forward . 192.0.2.1\n}';
    expect(Object.values((await run(nodeCache)).verdicts)).toEqual(range(5).map(() => 'possible'));
    expect((await run(nodeCache)).about('flood')).toContain('stdin:3 has no "max_concurrent"');
    expect((await run(nodeCache, '--program', 'truename')).verdicts).toMatchObject({
      stale: 'possible',
      loop: 'prevented',
    });
    expect(Object.values((await run('. {\n whoami\n}')).verdicts)).toEqual(range(5).map(() => 'prevented'));
    const broken = await run('. {\n forwad . 192.0.2.1\n}');
    expect(broken).toMatchObject({ status: 1, verdicts: { loop: 'possible' } });
    expect(broken.complaints).toEqual([expect.stringMatching(/^stdin:2: .*"forwad" > check its spelling/)]);
  });

  it('prints plain text to a pipe, whatever a log holds', async () => {
    const input = '[FATAL] plugin/loop: Loop (\x1b[2J\u009b\u202e -> :53) detected';
    const { status, stdout } = await truename(['doctor', '--log', '-'], { input });
    expect(status).toBe(1);
    expect(stdout.split('\n').slice(-10)).toContain('  seen       5. A forwarding loop');
    expect(stdout).toMatch(/^[\n -~]*$/);
  });

  it.each([
    [[], 3, 'give --conf, --server, --metrics or --log'],
    [['--conf', 'absent'], 3, 'cannot read absent'],
    [['--log', 'absent'], 3, 'cannot read absent'],
    [['--server', 'coredns'], 2, 'must be an IP address'],
    [['--metrics', '127.0.0.1:9153'], 2, 'a URL such as'],
    [['--offline', '--server', '127.0.0.1'], 2, 'exclude each other'],
    [['--conf', 'stdin', '--log', '-'], 2, 'only one of'],
  ])('refuses %j', async (args, status, message) => {
    expect(await truename(['doctor', ...args])).toEqual({
      status,
      stdout: '',
      stderr: expect.stringContaining(message),
    });
  });
});
