import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { DnsServer, TRUENAME } from '../lab/dns-server.ts';
import { describeWith } from '../lab/suite.ts';
import { range } from '../lab/waiting.ts';
import { MockUpstream, silent } from '../support/mock-upstream.ts';

const COREFILE = '. {\n bind 127.0.0.1\n health {$HEALTH}\n prometheus {$METRICS}\n whoami\n}\n';

async function connection(port) {
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  onTestFinished(() => void socket.destroy());
  await once(socket, 'connect');
}

describeWith(['prlimit'], 'a server as a process', () => {
  test('takes SIGUSR1 at any moment of its start, and leaves no inspector open', async () => {
    const server = await DnsServer.launch(COREFILE, {
      command: TRUENAME.toSpliced(1, 0, '--inspect-port=0'),
    });
    const { pid } = server.process;
    // Until Node itself runs, nothing can catch the signal.
    const isCaught = () =>
      BigInt(`0x${/SigCgt:\s*(\w+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]}`) & 0x200n;
    const isNode = () => readFileSync(`/proc/${pid}/cmdline`, 'utf8').startsWith(process.execPath);
    while (!isNode() || !isCaught()) await sleep(1);
    for (; !server.process.output.includes('truename-'); await sleep(3)) process.kill(pid, 'SIGUSR1');

    const reloads = () => server.process.output.split('Reloading complete').length;
    await expect.poll(reloads).toBeGreaterThan(1);
    const ports = [...server.process.output.matchAll(/ws:\/\/127\.0\.0\.1:(\d+)/g)].map(([, port]) =>
      Number(port),
    );
    const open = () =>
      Promise.allSettled(ports.map(connection)).then((all) => all.filter(({ reason }) => !reason));
    await expect.poll(open).toEqual([]);
  });

  test('answers probes and new clients while idle connections outnumber its descriptors', async () => {
    const server = await DnsServer.start(COREFILE, { command: ['prlimit', '--nofile=256', ...TRUENAME] });
    await server.process.waitFor('health', () => server.probe('health'));
    const { dns, health, metrics } = server.ports;
    for (const port of [dns, health, metrics]) await Promise.all(range(300).map(() => connection(port)));
    expect((await server.ask('a.test', 'A', { tcp: true })).additional).toHaveLength(2);
    expect((await server.probe('health')).status).toBe(200);
    expect(
      await server.metric('truename_tcp_connections_cut_total', { reason: 'connection_limit' }),
    ).toBeGreaterThan(0);
  });

  test('answers probes and new clients while queries for a silent TCP upstream outnumber its descriptors', async () => {
    const upstream = await MockUpstream.start(silent);
    onTestFinished(() => upstream.close());
    const stub = `slow.test {\n bind 127.0.0.1\n forward . 127.0.0.1:${upstream.port} {\n force_tcp\n }\n}`;
    const command = ['prlimit', '--nofile=256', ...TRUENAME];
    const server = await DnsServer.start(`${COREFILE}\n${stub}`, { command });
    const open = () => readdirSync(`/proc/${server.process.pid}/fd`).length;
    const asked = range(400).map(async (index) => {
      await sleep(index);
      await server.ask(`${index}.slow.test`, 'A', { timeout: 2000 }).catch(() => {});
    });
    const samples: number[] = [];
    const sampling = setInterval(() => samples.push(open()), 50);
    await Promise.all(asked).finally(() => clearInterval(sampling));
    const most = Math.max(...samples);
    expect(most).toBeGreaterThan(64);
    expect(most).toBeLessThan(128);
    expect((await server.ask('a.test', 'A', { tcp: true })).additional).toHaveLength(2);
    expect((await server.probe('health')).status).toBe(200);
  });
});
