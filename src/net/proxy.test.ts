import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { expect, it, onTestFinished } from 'vitest';
import { writeKubeconfig } from '../../test/lab/api-access.ts';
import { CURRENT_COREDNS, DnsServer, TRUENAME } from '../../test/lab/dns-server.ts';
import { lookUp } from '../../test/lab/lookups.ts';
import { CONTROL_PLANE } from '../../test/lab/programs.ts';
import { sharedCluster } from '../../test/lab/shared-cluster.ts';
import { describeWith } from '../../test/lab/suite.ts';
import { parseProxyUrl } from './proxy.ts';

const SOON = { timeout: 30_000 };
/** Nothing listens there, so only the proxy leads to the API server. */
const CLOSED_PORT = 1;

function splice(client: Socket, port: number): void {
  const server = connect(port, '127.0.0.1').on('error', () => client.destroy());
  client
    .on('close', () => server.destroy())
    .pipe(server)
    .pipe(client);
}

const httpProxy = (port: number): Server =>
  createHttpServer().on('connect', ({ url, headers }, client: Socket) => {
    const isRight =
      url === `127.0.0.1:${CLOSED_PORT}` && headers['proxy-authorization'] === `Basic ${btoa('me:p@ss')}`;
    if (!isRight) return void client.end('HTTP/1.1 407 No\r\n\r\n');
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    splice(client, port);
  });

const socksProxy = (port: number): Server =>
  createServer((client) => {
    const steps = [
      ['\x05\x02\0\x02', '\x05\x02'],
      ['\x01\x02me\x04p@ss', '\x01\0'],
      ['\x05\x01\0\x01\x7f\0\0\x01\0\x01', '\x05\0\0\x01\0\0\0\0\0\0'],
    ];
    client.on('data', function step(piece) {
      const [expected, reply] = steps.shift();
      if (piece.toString('latin1') !== expected) return void client.end('\x01\x01');
      client.write(reply, 'latin1');
      if (steps.length === 0) splice(client.off('data', step), port);
    });
  });

describeWith([...CONTROL_PLANE, ...CURRENT_COREDNS], "a kubeconfig's proxy-url", () => {
  async function start(command, scheme: string, makeProxy, password: string) {
    const { dns } = await sharedCluster();
    const proxy = makeProxy(dns.port).on('connection', (socket) => socket.on('error', () => {}));
    onTestFinished(() => void proxy.close());
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    const path = writeKubeconfig({ ...dns, port: CLOSED_PORT });
    const line = `    proxy-url: ${scheme}://me:${password}@127.0.0.1:${proxy.address().port}\n`;
    writeFileSync(path, readFileSync(path, 'utf8').replace('    server:', `${line}$&`));
    const corefile = `. {\nbind 127.0.0.1\nkubernetes cluster.local {\nkubeconfig ${path} lab\n}\n}`;
    return DnsServer.launch(corefile, { command });
  }

  it.each([
    ['http', httpProxy],
    ['socks5', socksProxy],
  ])('leads through a %s proxy, as it does for CoreDNS', async (scheme, makeProxy) => {
    for (const command of [CURRENT_COREDNS, TRUENAME]) {
      const server = await start(command, scheme, makeProxy, 'p%40ss');
      await server.untilListening();
      await expect
        .poll(() => lookUp(server, 'kubernetes.default.svc.cluster.local'), SOON)
        .toContain('10.96.0.1');
    }
  });

  it.each([
    ['http', httpProxy, 'status 407'],
    ['socks5', socksProxy, 'refused the login'],
    ['http', () => createServer((client) => client.resume().end()), 'closed the connection'],
    ['socks5', () => createServer((client) => client.resume().write('\x05')), 'no tunnel within'],
  ])('names a %s proxy that refuses, and not the password', async (scheme, makeProxy, cause) => {
    const { process } = await start(TRUENAME, scheme, makeProxy, 'wrong');
    await expect.poll(() => process.output, SOON).toMatch(new RegExp(`the proxy 127.0.0.1:\\d+: .*${cause}`));
    expect(process.output).not.toContain('wrong');
  });

  it('has one of three schemes', () => {
    expect(() => parseProxyUrl('ftp://me:secret@proxy')).toThrow(
      /^proxy-url must be an http, https or socks5 URL$/,
    );
  });
});
