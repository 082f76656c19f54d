import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { outcomeOf } from '../../../test/lab/lookups.ts';
import { describeWith } from '../../../test/lab/suite.ts';
import { range } from '../../../test/lab/waiting.ts';
import { createAuthority } from '../../../test/support/certificates.ts';
import { extendedErrorOf, forwardCorefile, startForwarding } from '../../../test/support/forwarding.ts';
import { answering, silent, startUpstream } from '../../../test/support/mock-upstream.ts';

const WWW = 'www.example.net';

describe('TCP connections', () => {
  test('one is kept, carries many queries at once, and takes replies in any order', async () => {
    const up = await startUpstream(silent);
    const server = await startForwarding([up], 'force_tcp');
    const replies = Promise.all(range(50).map((index) => server.ask(`${index}.example.net`).then(outcomeOf)));
    await expect.poll(() => up.received).toBe(50);
    for (const query of up.queries.toReversed())
      query.send(answering(`192.0.2.${Number.parseInt(query.name, 10)}`)(query));
    expect(await replies).toEqual(range(50).map((index) => `192.0.2.${index}`));
    expect(up.connections).toBe(1);
  });

  test('a query does not queue behind one that is stuck', async () => {
    const up = await startUpstream(silent);
    const server = await startForwarding([up], 'force_tcp');
    const stuck = server.ask('stuck.example.net');
    await expect.poll(() => up.received).toBe(1);
    await server.clock.advance(50);
    up.script = answering();
    await server.ask(WWW);
    expect(up.connections).toBe(2);
    up.queries[0].send({});
    await stuck;
  });

  test('max_idle_conns closes those beyond it', async () => {
    const up = await startUpstream(silent);
    const server = await startForwarding([up], 'force_tcp\nmax_idle_conns 2');
    const replies = [];
    for (const index of range(4)) {
      replies.push(server.ask(`${index}.example.net`));
      await expect.poll(() => up.received).toBe(index + 1);
      await server.clock.advance(25);
    }
    for (const query of up.queries) query.send({});
    await Promise.all(replies);
    await expect.poll(() => [up.connections, up.openConnections]).toEqual([4, 2]);
  });

  test.each([
    ['', 1],
    ['expire 2s', 4],
    ['max_age 5s', 2],
  ])('with %j, a query every 3 s takes %i', async (options, connections) => {
    const up = await startUpstream();
    const server = await startForwarding([up], `force_tcp\n${options}`);
    for (const _ of range(4)) {
      await server.ask(WWW);
      await server.clock.advance(3000);
    }
    expect(up.connections).toBe(connections);
    await server.clock.advance(7000);
    await expect.poll(() => up.openConnections).toBe(0);
  });

  test('a kept connection that the upstream closes costs no query and no attempt', async () => {
    const served = new Set<number>();
    const up = await startUpstream((query) => {
      if (served.has(query.sourcePort)) return void query.hangUp();
      served.add(query.sourcePort);
      return answering()(query);
    });
    const server = await startForwarding([up], 'force_tcp\nmax_connect_attempts 1');
    for (const _ of range(5)) expect(outcomeOf(await server.ask(WWW))).toBe('192.0.2.1');
  });

  test('an upstream that always hangs up is not asked for ever', async () => {
    const up = await startUpstream((query) => void query.hangUp());
    const reply = await (await startForwarding([up], 'force_tcp')).ask(WWW);
    expect([outcomeOf(reply), up.queriesFor(WWW).length]).toEqual(['SERVFAIL', 2]);
  });

  test('a connection that has gone silent is replaced', async () => {
    const up = await startUpstream((query) =>
      query.sourcePort === up.queries[0].sourcePort ? undefined : answering()(query),
    );
    const server = await startForwarding([up], 'force_tcp');
    const reply = server.ask(WWW);
    await expect.poll(() => up.received).toBe(1);
    await server.clock.advance(2000);
    expect(outcomeOf(await reply)).toBe('192.0.2.1');
  });

  test('a connection and a waiting query carry over a reload', async () => {
    const up = await startUpstream(silent);
    const server = await startForwarding([up], 'force_tcp');
    const waiting = server.ask(WWW);
    await expect.poll(() => up.received).toBe(1);
    const reloaded = server.reload(forwardCorefile([up], 'force_tcp', 'errors'));
    await expect.poll(() => server.runtime.logLines.join()).toContain('Reloading');
    up.queries[0].send(answering()(up.queries[0]));
    expect(outcomeOf(await waiting)).toBe('192.0.2.1');
    await server.clock.advance(100);
    expect(await reloaded).toBe(true);
    up.script = answering();
    await server.ask(WWW);
    expect(up.connections).toBe(1);
  });
});

describeWith(['openssl'], 'DNS over TLS', () => {
  async function overTls(to: string, options: string, mutual = false) {
    const authority = createAuthority();
    const { cert, key } = authority.issue(['dns.example.net']);
    const client = authority.issue([]);
    const up = await startUpstream(answering(), {
      tls: { cert, key, ca: authority.cert, requestCert: mutual },
    });
    const files = {
      'ca.pem': readFileSync(authority.certFile),
      'cert.pem': client.cert,
      'key.pem': client.key,
    };
    const server = await startForwarding([{ address: to.replace('PORT', `${up.port}`) }], options, { files });
    return { up, server };
  }

  test.each([
    ['tls://127.0.0.1:PORT', 'tls ca.pem\ntls_servername dns.example.net'],
    ['tls://127.0.0.1%dns.example.net:PORT', 'tls ca.pem'],
  ])('C21: %s with a private authority', async (to, options) => {
    const { up, server } = await overTls(to, options);
    for (const _ of range(3)) expect(outcomeOf(await server.ask(WWW))).toBe('192.0.2.1');
    expect([up.connections, up.queries.map(({ protocol }) => protocol)]).toEqual([1, ['tls', 'tls', 'tls']]);
    expect(server.runtime.metric('coredns_proxy_conn_cache_hits_total', { proto: 'tcp-tls' })).toBe(2);
  });

  test.each([
    ['tls ca.pem\ntls_servername other.example.net', /does not match certificate's altnames/],
    ['tls ca.pem', /127.0.0.1 is not in the cert's list/],
    ['tls_servername dns.example.net', /self.signed|unable to verify/],
  ])('C21: with %j nothing is sent, and the log says why once', async (options, fault) => {
    const { up, server } = await overTls('tls://127.0.0.1:PORT', options);
    for (const _ of range(2)) {
      const reply = await server.ask(WWW);
      expect([outcomeOf(reply), extendedErrorOf(reply)?.[1]]).toEqual([
        'SERVFAIL',
        expect.stringContaining('TLS handshake failed'),
      ]);
    }
    expect(up.received).toBe(0);
    const errors = server.runtime.logLines.filter((line) => line.startsWith('[ERROR]'));
    expect(errors).toEqual([expect.stringMatching(fault)]);
    expect(errors[0]).toContain(up.address);
  });

  test.each([
    ['tls cert.pem key.pem ca.pem', '192.0.2.1'],
    ['tls ca.pem', 'SERVFAIL'],
  ])('an upstream that wants a client certificate, with %j', async (options, outcome) => {
    const { server } = await overTls('tls://127.0.0.1%dns.example.net:PORT', options, true);
    expect(outcomeOf(await server.ask(WWW))).toBe(outcome);
  });
});
