import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { constants, createSecureServer } from 'node:http2';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { doctor } from '../../../test/commands/diagnosis.ts';
import { CURRENT_COREDNS, DnsServer } from '../../../test/lab/dns-server.ts';
import { outcomeOf } from '../../../test/lab/lookups.ts';
import { scratchDirectory } from '../../../test/lab/resources.ts';
import { describeWith } from '../../../test/lab/suite.ts';
import { range } from '../../../test/lab/waiting.ts';
import { createAuthority } from '../../../test/support/certificates.ts';
import {
  advanceUntil,
  extendedErrorOf,
  forwardCorefile,
  settled,
  startForwarding,
  statusOf,
} from '../../../test/support/forwarding.ts';
import { freePort } from '../../../test/support/free-port.ts';
import { address, answering, startUpstream } from '../../../test/support/mock-upstream.ts';
import { planOf } from '../../../test/support/test-server.ts';
import { Flag } from '../../wire/constants.ts';
import { decodeMessage } from '../../wire/decode.ts';
import { encodeMessage } from '../../wire/encode.ts';
import { FORWARD_OPTIONS } from './options.ts';

const WWW = 'www.example.net';
const ADDRESS = '192.0.2.1';
const askAll = (server, count: number) =>
  Promise.all(range(count).map((index) => server.ask(`${index}.example.net`).then(outcomeOf)));

test.each([
  ['https://192.0.2.1', '', '192.0.2.1 443 192.0.2.1 /dns-query'],
  ['https://192.0.2.1:8443/', 'tls_servername dns.test', '192.0.2.1 8443 dns.test /dns-query'],
  ['https://192.0.2.1%dns.test:https', '', '192.0.2.1 443 dns.test /dns-query'],
  ['https://2001:db8::1', '', '2001:db8::1 443 2001:db8::1 /dns-query'],
  ['https://[2001:db8::1%dns.test]:444/a%20b?c=d', '', '2001:db8::1 444 dns.test /a%20b?c=d'],
  ['https://dns.test', 'doh_method GET', 'dns.test 443 dns.test /dns-query'],
])('reads %s', async (to, option, expected) => {
  const { blocks, errors, warnings } = await planOf(forwardCorefile([{ address: to }], option));
  expect([...errors, ...warnings]).toEqual([]);
  const { host, port, tlsName, httpPath } = blocks[0].facts(FORWARD_OPTIONS)[0].sources[0].target;
  expect([host, port, tlsName, httpPath].join(' ')).toBe(expected);
});

describeWith([...CURRENT_COREDNS, 'openssl'], 'over HTTPS to CoreDNS', () => {
  async function startCoreDns(directives: string) {
    const authority = createAuthority();
    const { certFile, keyFile } = authority.issue(['dns.example.net']);
    const port = await freePort();
    const https = `https://.:${port} {\nbind 127.0.0.1\ntls ${certFile} ${keyFile}\n${directives}\n}`;
    await DnsServer.start(`. {\nbind 127.0.0.1\nwhoami\n}\n${https}`, { command: CURRENT_COREDNS });
    const trust = `tls ${authority.certFile}\ntls_servername dns.example.net`;
    return { upstream: { address: `https://127.0.0.1:${port}` }, trust };
  }

  test.each(['POST', 'GET'])('with %s, quick names share a connection with slow ones', async (method) => {
    const next = await startUpstream((query) => {
      if (query.name.startsWith('slow')) return undefined;
      const count = query.name.startsWith('large') ? 2000 : 1;
      return {
        answer: range(count).map((at) => address(query.name, at ? `10.0.${at >> 8}.${at & 255}` : ADDRESS)),
      };
    });
    const { upstream, trust } = await startCoreDns(`forward . ${next.address} {\nforce_tcp\n}`);
    const server = await startForwarding([upstream], `${trust}\ndoh_method ${method}`);
    expect(outcomeOf(await server.ask(WWW))).toBe(ADDRESS);
    const slow = server.ask('slow.example.net');
    expect(new Set(await askAll(server, 50))).toEqual(new Set([ADDRESS]));
    expect((await server.ask('large.example.net', 'A', { tcp: true })).answer).toHaveLength(2000);
    expect(server.runtime.metric('coredns_proxy_conn_cache_misses_total', { proto: 'https' })).toBe(1);
    await settled(server.clock, 500, slow);
  });

  test('a way back to the server is found to be a loop', async () => {
    const port = await freePort();
    const { upstream, trust } = await startCoreDns(`forward . 127.0.0.1:${port}`);
    const server = await startForwarding([upstream], trust, { port, others: 'loop' });
    await advanceUntil(server.clock, 10, () => statusOf(server)[0].loopingZones.length > 0);
    expect(outcomeOf(await settled(server.clock, 10, server.ask(WWW)))).toBe('SERVFAIL');
  });

  test('doctor asks it, and names a wrong path or certificate', async () => {
    const { upstream, trust } = await startCoreDns('whoami');
    const path = join(scratchDirectory(), 'Corefile');
    async function findings(to: string, options: string, more = ''): Promise<string> {
      writeFileSync(path, `${forwardCorefile([{ address: to }], options)}\n${more}`);
      const result = await doctor(['--conf', path, '--timeout', '20s']);
      return result.findings
        .flatMap(({ area, level, text }) => (area === 'upstreams' ? `${level}: ${text}` : []))
        .join();
    }
    expect(await findings(upstream.address, trust)).toMatch(/^ok: .* answers in/);
    expect(await findings(`${upstream.address}/other`, trust)).toMatch(/^problem: .*HTTP status 404/);
    expect(await findings(upstream.address, `${trust}x`)).toMatch(/^problem: .*altnames/);
    const untrusting = `corp.test {\nforward . ${upstream.address}\n}`;
    expect(await findings(upstream.address, trust, untrusting)).toMatch(/problem: .*corp\.test.*certificate/);
  });
});

describeWith(['openssl'], 'over HTTPS to a server with faults', () => {
  function answer({ stream, query }, headers = {}) {
    const { name } = query.questions[0];
    stream.respond({ ':status': 200, ...headers });
    stream.end(encodeMessage({ ...query, flags: Flag.QR | Flag.RA, answer: [address(name, ADDRESS)] }));
  }

  async function setUp(options = '', serverOptions = {}, others = []) {
    const authority = createAuthority();
    const front = { react: answer, requests: [], sessions: [] };
    const http = createSecureServer({ ...authority.issue(['127.0.0.1']), ...serverOptions });
    http.on('session', (session) => front.sessions.push(session.on('error', () => {})));
    http.on('stream', (stream, headers) => {
      stream.on('error', () => {});
      stream.once('data', (body) => {
        const request = { stream, headers, session: stream.session, query: decodeMessage(body) };
        front.requests.push(request);
        front.react(request);
      });
    });
    onTestFinished(() => {
      for (const session of front.sessions) session.destroy();
      http.close();
    });
    await once(http.listen(0, '127.0.0.1'), 'listening');
    const upstream = { address: `https://127.0.0.1:${http.address().port}` };
    const server = await startForwarding([upstream, ...others], `tls ${authority.certFile}\n${options}`);
    return { front, server };
  }

  test('the request is as RFC 8484 has it, and Age comes off the TTL', async () => {
    const { front, server } = await setUp();
    front.react = (request) => answer(request, { age: '45' });
    expect((await server.ask(WWW)).answer[0].ttl).toBe(15);
    const [{ headers, query }] = front.requests;
    expect(query.id).toBe(0);
    expect(headers).toMatchObject({
      ':method': 'POST',
      ':path': '/dns-query',
      accept: 'application/dns-message',
      'content-type': 'application/dns-message',
    });
  });

  const respond =
    (status, body) =>
    ({ stream }) => {
      stream.respond({ ':status': status });
      stream.end(body);
    };
  test.each([
    ['an error', respond(503, 'busy'), 'HTTP status 503'],
    ['a redirect', respond(302, ''), 'HTTP status 302'],
    ['a web page', respond(200, '<html>Log in to this network</html>'), 'no reply to the query'],
    ['nothing', respond(200, ''), 'no reply to the query'],
    ['too much', respond(200, Buffer.alloc(1 << 20)), 'more than a DNS message'],
    ['a reset', ({ stream }) => stream.close(constants.NGHTTP2_INTERNAL_ERROR), 'without a reply'],
    ['a refusal', ({ stream }) => stream.close(constants.NGHTTP2_REFUSED_STREAM), 'without a reply'],
    ['a hang-up', ({ session }) => session.destroy(), 'upstream 127.0.0.1'],
  ])('%s fails the query after few tries, and not the next', async (_, react, reason) => {
    const { front, server } = await setUp('max_fails 0');
    front.react = react;
    const reply = await server.ask(WWW);
    expect([outcomeOf(reply), extendedErrorOf(reply)?.[1]]).toEqual([
      'SERVFAIL',
      expect.stringContaining(reason),
    ]);
    expect(front.requests.length).toBeLessThanOrEqual(9);
    front.react = answer;
    expect(outcomeOf(await server.ask(WWW))).toBe(ADDRESS);
    expect(server.runtime.logLines.filter((line) => line.startsWith('[ERROR]'))).toEqual([]);
  });

  test.each([
    ['closes', (session) => session.close()],
    ['drops', (session) => session.destroy()],
  ])('a server that %s a connection which has served loses no query', async (_, end) => {
    const { front, server } = await setUp('max_connect_attempts 1');
    await server.ask(WWW);
    front.react = (request) => {
      if (request.session === front.sessions[0]) end(request.session);
      if (!request.stream.destroyed) answer(request);
    };
    expect(new Set(await askAll(server, 30))).toEqual(new Set([ADDRESS]));
    expect(outcomeOf(await server.ask(WWW))).toBe(ADDRESS);
    expect(front.sessions).toHaveLength(2);
  });

  test('opens more connections when the streams run out, and lets them expire', async () => {
    const { front, server } = await setUp('', { settings: { maxConcurrentStreams: 10 } });
    await server.ask(WWW);
    front.react = () => {};
    const replies = askAll(server, 20);
    await expect.poll(() => front.requests.length).toBe(21);
    for (const request of front.requests.slice(1)) answer(request);
    expect([new Set(await replies), front.sessions.length]).toEqual([new Set([ADDRESS]), 2]);
    await server.clock.advance(10_000);
    await expect.poll(() => front.sessions.every(({ destroyed }) => destroyed)).toBe(true);
  });

  test('a connection that has gone silent is left behind', async () => {
    const { front, server } = await setUp();
    await server.ask(WWW);
    front.react = (request) => request.session === front.sessions[0] || answer(request);
    const reply = server.ask(WWW);
    await expect.poll(() => front.requests.length).toBe(2);
    await server.clock.advance(1000);
    expect(outcomeOf(await reply)).toBe(ADDRESS);
    expect(outcomeOf(await server.ask('next.example.net'))).toBe(ADDRESS);
  });

  test('a silent server is hedged, found down, and found well again', async () => {
    const { front, server } = await setUp('policy round_robin', {}, [
      await startUpstream(answering('192.0.2.2')),
    ]);
    front.react = () => {};
    expect(outcomeOf(await settled(server.clock, 50, server.ask(WWW)))).toBe('192.0.2.2');
    await advanceUntil(server.clock, 250, () => statusOf(server)[0].health === 'down');
    front.react = answer;
    await advanceUntil(server.clock, 100, () => statusOf(server)[0].health === 'up');
  });

  test('max_rate holds', async () => {
    const { front, server } = await setUp('max_rate 10');
    const outcomes = await settled(server.clock, 10, askAll(server, 20));
    expect(new Set(outcomes)).toEqual(new Set([ADDRESS, 'REFUSED']));
    expect(front.requests.length).toBeLessThanOrEqual(10);
  });

  test('a wrong certificate gets nothing, and the log says why once', async () => {
    const { front, server } = await setUp('tls_servername other.example.net');
    for (const _ of range(2))
      expect(extendedErrorOf(await server.ask(WWW))?.[1]).toContain('TLS handshake failed');
    expect(front.requests).toEqual([]);
    expect(server.runtime.logLines.filter((line) => line.startsWith('[ERROR]'))).toHaveLength(1);
  });

  test.each([{}, { ALPNProtocols: ['http/1.1'] }])(
    'a server without HTTP/2 is named as such: %j',
    async (alpn) => {
      const authority = createAuthority();
      const up = await startUpstream(answering(), { tls: { ...authority.issue(['127.0.0.1']), ...alpn } });
      const server = await startForwarding(
        [{ address: `https://${up.address}` }],
        `tls ${authority.certFile}`,
      );
      expect(extendedErrorOf(await server.ask(WWW))?.[1]).toContain('it does not offer HTTP/2');
    },
  );
});
