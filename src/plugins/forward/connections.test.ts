import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { dirname } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { DnsServer, TRUENAME } from '../../../test/lab/dns-server.ts';
import { lookUp, outcomeOf } from '../../../test/lab/lookups.ts';
import { describeWith } from '../../../test/lab/suite.ts';
import { range } from '../../../test/lab/waiting.ts';
import { createAuthority } from '../../../test/support/certificates.ts';
import {
  extendedErrorOf,
  forwardCorefile,
  settled,
  startForwarding,
} from '../../../test/support/forwarding.ts';
import { answering, silent, startUpstream } from '../../../test/support/mock-upstream.ts';

const WWW = 'www.example.net';

describe('TCP connections', () => {
  /** As CoreDNS does, it reads a connection's next query only when it has answered the last. */
  function inOrder(script) {
    const turns = new Map();
    return (query) => {
      const turn = (turns.get(query.sourcePort) ?? Promise.resolve()).then(() => script(query));
      turns.set(query.sourcePort, turn);
      return turn;
    };
  }
  const never = () => new Promise(() => {});
  const askAll = (server, count, label = 'host') =>
    Promise.all(range(count).map((index) => server.ask(`${index}.${label}.example.net`).then(outcomeOf)));

  test('each query in flight has its own, and they are kept', async () => {
    const up = await startUpstream(silent);
    const server = await startForwarding([up], 'force_tcp');
    for (const round of [1, 2]) {
      const replies = askAll(server, 100);
      await expect.poll(() => up.received).toBe(100 * round);
      const queries = up.queries.slice(-100);
      for (const query of queries.toReversed())
        query.send(answering(`192.0.2.${Number.parseInt(query.name, 10)}`)(query));
      expect(await replies).toEqual(range(100).map((index) => `192.0.2.${index}`));
      expect([up.connections, new Set(queries.map(({ sourcePort }) => sourcePort)).size]).toEqual([100, 100]);
    }
  });

  test('a quick name never waits behind a slow one', async () => {
    const up = await startUpstream(
      inOrder((query) => (query.name.includes('slow') ? never() : answering()(query))),
    );
    const server = await startForwarding([up], 'force_tcp');
    await server.ask(WWW);
    const slow = askAll(server, 40, 'slow');
    expect(new Set(await askAll(server, 40))).toEqual(new Set(['192.0.2.1']));
    await settled(server.clock, 500, slow);
  });

  test('nor behind one that a hedge has answered', async () => {
    const first = await startUpstream(
      inOrder((query) => (query.name.includes('slow') ? never() : answering()(query))),
    );
    const server = await startForwarding([first, await startUpstream()], 'force_tcp\npolicy round_robin');
    await settled(server.clock, 50, server.ask('slow.example.net'));
    expect(new Set(await askAll(server, 10))).toEqual(new Set(['192.0.2.1']));
  });

  test.each([
    ['leaves the others waiting', () => undefined],
    ['hangs up on the others', (query) => void query.hangUp()],
  ])('an upstream that serves two connections and %s gets its queries on those', async (_, reject) => {
    const served = new Set<number>();
    const up = await startUpstream((query) => {
      if (served.size < 2) served.add(query.sourcePort);
      return served.has(query.sourcePort) ? { ...answering()(query), delay: 20 } : reject(query);
    });
    const server = await startForwarding([up], 'force_tcp');
    await askAll(server, 2, 'first');
    expect(new Set(await settled(server.clock, 5, askAll(server, 30)))).toEqual(new Set(['192.0.2.1']));
    expect(server.runtime.metric('coredns_forward_requests_total')).toBe(32);
  });

  test('an upstream that closes each connection after one reply loses no query', async () => {
    const used = new Set<number>();
    const up = await startUpstream((query) => {
      if (used.size < used.add(query.sourcePort).size) query.send(answering()(query));
      setImmediate(query.hangUp);
    });
    const server = await startForwarding([up], 'force_tcp\nmax_connect_attempts 1');
    for (const round of range(3))
      expect(new Set(await askAll(server, 30, `${round}`))).toEqual(new Set(['192.0.2.1']));
    expect(up.received).toBeLessThanOrEqual(2 * 90);
  });

  test('when every kept connection has gone dead, a query takes a new one', async () => {
    const up = await startUpstream((query) => ({ ...answering()(query), delay: 20 }));
    const server = await startForwarding([up], 'force_tcp');
    await askAll(server, 10);
    const dead = new Set(up.queries.map(({ sourcePort }) => sourcePort));
    up.script = (query) => (dead.has(query.sourcePort) ? undefined : answering()(query));
    const reply = server.ask(WWW);
    await expect.poll(() => up.queriesFor(WWW)).toHaveLength(1);
    await server.clock.advance(1000);
    expect(outcomeOf(await reply)).toBe('192.0.2.1');
    expect(outcomeOf(await server.ask('next.example.net'))).toBe('192.0.2.1');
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
    expect([outcomeOf(reply), up.queriesFor(WWW).length]).toEqual(['SERVFAIL', 3]);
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
  async function overTls(to: string, options: string, mutual = false, front = async (port) => port) {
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
    const server = await startForwarding(
      [{ address: to.replace('PORT', `${await front(up.port)}`) }],
      options,
      { files },
    );
    return { up, server };
  }

  test.each([
    ['tls://127.0.0.1:PORT', 'tls ca.pem\ntls_servername dns.example.net'],
    ['tls://127.0.0.1%dns.example.net:PORT', 'tls ca.pem'],
  ])('%s with a private authority', async (to, options) => {
    const { up, server } = await overTls(to, options);
    for (const _ of range(3)) expect(outcomeOf(await server.ask(WWW))).toBe('192.0.2.1');
    expect([up.connections, up.queries.map(({ protocol }) => protocol)]).toEqual([1, ['tls', 'tls', 'tls']]);
    expect(server.runtime.metric('coredns_proxy_conn_cache_hits_total', { proto: 'tcp-tls' })).toBe(2);
  });

  test.each(['SSL_CERT_FILE', 'SSL_CERT_DIR'])(
    "without tls, the system's authorities count: %s",
    async (variable) => {
      const authority = createAuthority();
      const up = await startUpstream(answering(), { tls: authority.issue(['127.0.0.1']) });
      const place =
        variable === 'SSL_CERT_DIR' ? `/nowhere:${dirname(authority.certFile)}` : authority.certFile;
      const server = await DnsServer.start(`. {\nbind 127.0.0.1\nforward . tls://${up.address}\n}`, {
        command: TRUENAME,
        env: { [variable]: place },
      });
      expect(await lookUp(server, WWW)).toBe('192.0.2.1');
    },
  );

  test('a query that waited long for its connection is not repeated, and does not take it along', async () => {
    const held = [];
    let pass = () => {};
    async function slowToAccept(port: number) {
      const relay = createServer((socket) => {
        onTestFinished(() => void socket.destroy());
        held.push(socket.on('error', () => {}));
      });
      pass = () => held[0].pipe(connect(port, '127.0.0.1').on('error', () => {})).pipe(held[0]);
      onTestFinished(() => void relay.close());
      await once(relay.listen(0, '127.0.0.1'), 'listening');
      return relay.address().port;
    }
    const options = 'tls ca.pem\nmax_fails 0\nmax_connect_attempts 1\nread_timeout 400ms';
    const { up, server } = await overTls(
      'tls://127.0.0.1%dns.example.net:PORT',
      options,
      false,
      slowToAccept,
    );
    up.script = silent;
    const first = server.ask(WWW);
    await expect.poll(() => held.length).toBe(1);
    await server.clock.advance(290);
    pass();
    await expect.poll(() => up.received).toBe(1);
    await server.clock.advance(20);
    const sent = () =>
      server.runtime.metric('coredns_proxy_conn_cache_misses_total') +
      server.runtime.metric('coredns_proxy_conn_cache_hits_total');
    expect(sent()).toBe(1);
    await server.clock.advance(90);
    expect(outcomeOf(await first)).toBe('SERVFAIL');
    up.script = answering();
    up.queries[0].send({});
    expect(outcomeOf(await server.ask('next.example.net'))).toBe('192.0.2.1');
    expect(up.connections).toBe(1);
  });

  test('a stalled handshake holds up nobody else, and its own query only until it is overdue', async () => {
    let accepted = 0;
    async function stallingFirst(port: number) {
      const relay = createServer((socket) => {
        socket.on('error', () => {});
        onTestFinished(() => void socket.destroy());
        if (accepted++ > 0) socket.pipe(connect(port, '127.0.0.1').on('error', () => {})).pipe(socket);
      });
      onTestFinished(() => void relay.close());
      await once(relay.listen(0, '127.0.0.1'), 'listening');
      return relay.address().port;
    }
    for (const alone of [true, false]) {
      accepted = 0;
      const { server } = await overTls(
        'tls://127.0.0.1%dns.example.net:PORT',
        'tls ca.pem',
        false,
        stallingFirst,
      );
      const first = server.ask('first.example.net');
      await expect.poll(() => accepted).toBe(1);
      if (alone) await server.clock.advance(100);
      else expect(outcomeOf(await server.ask(WWW))).toBe('192.0.2.1');
      expect(outcomeOf(await first)).toBe('192.0.2.1');
    }
  });

  test.each([
    ['tls ca.pem\ntls_servername other.example.net', /does not match certificate's altnames/],
    ['tls ca.pem', /127.0.0.1 is not in the cert's list/],
    ['tls_servername dns.example.net', /self.signed|unable to verify/],
  ])('with %j nothing is sent, and the log says why once', async (options, fault) => {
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
