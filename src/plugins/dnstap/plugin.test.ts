import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { createServer as createTlsServer } from 'node:tls';
import { describe, expect, it, onTestFinished } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { Child, run } from '../../../test/lab/child.ts';
import { scratchDirectory } from '../../../test/lab/resources.ts';
import { describeWith } from '../../../test/lab/suite.ts';
import { range } from '../../../test/lab/waiting.ts';
import { createAuthority } from '../../../test/support/certificates.ts';
import { makeQuery } from '../../../test/support/dns-client.ts';
import { gistOf } from '../../../test/support/fed-cluster.ts';
import { freePort } from '../../../test/support/free-port.ts';
import { answering, startUpstream } from '../../../test/support/mock-upstream.ts';
import { testRuntime } from '../../../test/support/test-runtime.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';
import { parseAddress } from '../../base/address.ts';
import { answerProxiedQuery } from '../../relay/proxied-query.ts';
import { encodeMessage } from '../../wire/encode.ts';
import { encodeEnvelope, MessageType } from './encoding.ts';
import { FrameStream } from './frame-stream.ts';

const SOON = { timeout: 20_000 };
const TYPE = 'protobuf:dnstap.Dnstap';
const ACCEPT = Buffer.from(`\0\0\0\0\0\0\0\x22\0\0\0\x01\0\0\0\x01\0\0\0\x16${TYPE}`, 'latin1');

/** fstrm_capture, whose file dnstap-read then decodes. */
function capture(...where: string[]) {
  const file = join(scratchDirectory(), 'capture');
  const child = new Child(['fstrm_capture', '-t', TYPE, '-w', file, ...where]);
  return async () => {
    await child.stop('SIGTERM');
    return {
      file,
      entries: parseAllDocuments(await run(['dnstap-read', '-y', file])).map((it) => it.toJS()),
    };
  };
}

const untilConnected = (server, count = 1) =>
  expect.poll(() => server.runtime.metric('truename_dnstap_connected'), SOON).toBe(count);

async function listen(server) {
  const sockets: Socket[] = [];
  server.on('connection', (socket) => sockets.push(socket.on('error', () => {})));
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

describeWith(['fstrm_capture', 'dnstap-read'], 'dnstap, read back by dnstap-read', () => {
  it('has every client and forwarder message, also of table hits and dropped queries, across a reload', async () => {
    const [upstream, port] = [await startUpstream(answering()), await freePort()];
    const path = join(scratchDirectory(), 'tap');
    const [readFull, readBare] = [capture('-u', path), capture('-a', '127.0.0.1', '-p', `${port}`)];
    const corefile = (more) => `. {
      dnstap unix://${path} full {
        identity here
        version v1
      }
      dnstap tcp://127.0.0.1:${port}
      acl {
        drop type MX
      }
      cache
      forward . ${upstream.address}
      ${more}
    }`;
    const server = await startServer(corefile(''));
    await untilConnected(server, 2);
    const startedAt = Date.now();
    for (const id of [1, 2, 3]) await server.ask('WWW.example.net', 'A', { id, from: '127.0.0.9' });
    expect(server.runtime.metric('truename_table_lookups_total', { result: 'hit' })).toBeGreaterThan(0);
    await server.reload(corefile('errors'));
    await expect(server.ask('www.example.net', 'MX', { timeout: 50 })).rejects.toThrow();
    await server.ask('www.example.net', 'A', { id: 4, tcp: true });
    await server.close();
    expect(server.runtime.metric('truename_dnstap_dropped_total')).toBe(0);

    const [{ entries }, bare] = [await readFull(), await readBare()];
    const pair = ['CLIENT_QUERY', 'CLIENT_RESPONSE'];
    const types = [
      'FORWARDER_QUERY',
      'FORWARDER_RESPONSE',
      ...pair,
      ...pair,
      ...pair,
      'CLIENT_QUERY',
      ...pair,
    ];
    for (const each of [entries, bare.entries])
      expect(each.map(({ message }) => message.type)).toEqual(types);
    expect(entries[1].message).toMatchObject({
      query_address: '127.0.0.9',
      response_address: '127.0.0.1',
      response_port: upstream.port,
      socket_protocol: 'UDP',
    });
    expect(entries[7]).toMatchObject({
      identity: 'here',
      version: 'v1',
      message: {
        socket_family: 'INET',
        query_address: '127.0.0.9',
        response_message_data: {
          id: 3,
          ANSWER_SECTION: [expect.stringMatching(/^WWW\.example\.net\. \d+ IN A 192\.0\.2\.1$/)],
        },
      },
    });
    expect(entries[10].message).toMatchObject({
      socket_protocol: 'TCP',
      response_message_data: { id: 4, ANSWER: 1 },
    });
    expect(Math.abs(new Date(entries[7].message.response_time).getTime() - startedAt)).toBeLessThan(60_000);
    expect(bare.entries[7].message).not.toHaveProperty('response_message_data');
  });

  it('keeps messages until a reader appears, and fills in extra for each client', async () => {
    const path = join(scratchDirectory(), 'tap');
    const upstream = await startUpstream(answering());
    const server = await startServer(
      `. {\nmetadata\ndnstap ${path} {\nextra "<{remote} {type} {/forward/upstream} {x}>"\n}\nforward . ${upstream.address}\n}`,
    );
    await server.ask('www.example.net', 'A', { from: '127.0.0.9' });
    await expect.poll(() => server.runtime.logLines.join()).toContain('No connection to dnstap endpoint');
    const read = capture('-u', path);
    await untilConnected(server);
    await server.close();
    const { file, entries } = await read();
    expect(entries).toHaveLength(4);
    expect(readFileSync(file, 'latin1').match(/<127[^>]*>/g)).toEqual(
      Array(4).fill(`<127.0.0.9 A ${upstream.address} {x}>`),
    );
  });
});

describeWith(['fstrm_capture', 'dnstap-read'], 'dnstap on a relay', () => {
  it("has the queries that a node puts in a pod's name", async () => {
    const path = join(scratchDirectory(), 'tap');
    const read = capture('-u', path);
    const server = await startServer(`. {\ndnstap ${path} full\nwhoami\n}`);
    await untilConnected(server);
    const message = encodeMessage(makeQuery('a.test')).toString('base64');
    const [router] = server.server.configuration.routers.values();
    await answerProxiedQuery(
      { address: '10.1.2.3', port: 4000, protocol: 'udp', message },
      router,
      '127.0.0.1',
    );
    await server.close();
    expect((await read()).entries.map((entry) => entry.message)).toMatchObject([
      { type: 'CLIENT_QUERY', query_address: '10.1.2.3', query_port: 4000 },
      { type: 'CLIENT_RESPONSE', response_message_data: { status: 'NOERROR' } },
    ]);
  });
});

describe('dnstap', () => {
  it('counts what a reader that stops reading makes it drop, and loses count of nothing', async () => {
    const port = await listen(createServer((socket) => socket.pause().write(ACCEPT)));
    const runtime = testRuntime();
    const address = { host: '127.0.0.1', port };
    const destination = { title: 'stuck', address, tls: undefined, maxMessages: 10_000 };
    const stream = new FrameStream(destination, () => connect(address), runtime);
    await untilConnected({ runtime });
    const message = {
      type: MessageType.CLIENT_QUERY,
      protocol: 'udp',
      client: { address: parseAddress('::1'), port: 1 },
      askedAt: 0,
      octets: Buffer.alloc(65_535),
    };
    const envelope = encodeEnvelope('', '', '');
    for (const _ of range(1000)) stream.add(envelope, message as never);
    expect(runtime.metric('truename_dnstap_dropped_total')).toBeGreaterThan(700);
    await stream.close();
    const [sent, dropped] = ['messages', 'dropped'].map((it) =>
      runtime.metric(`truename_dnstap_${it}_total`),
    );
    expect(sent + dropped).toBe(1000);
    expect(runtime.logLines.join()).toContain(`Dropped dnstap messages: ${dropped}`);
  });

  it('with listen, writes to each reader that connects, and counts what nobody hears', async () => {
    const port = await freePort();
    const server = await startServer(`. {\ndnstap listen tcp://127.0.0.1:${port} full\nwhoami\n}`);
    await server.ask('unheard.test');
    expect(server.runtime.metric('truename_dnstap_dropped_total')).toBe(2);
    const heard = ['', ''];
    const readers = heard.map((_, index) => {
      const socket = connect(port, '127.0.0.1', () => socket.write(ACCEPT));
      return socket.on('data', (piece) => (heard[index] += piece.toString('latin1')));
    });
    await untilConnected(server, 2);
    await server.ask('first.test');
    await expect.poll(() => heard, SOON).toEqual(heard.map(() => expect.stringContaining('first')));
    readers[0].destroy();
    await untilConnected(server, 1);
    await server.ask('second.test');
    await expect.poll(() => heard[1], SOON).toContain('second');
  });

  it('goes on answering if the other end is something else', async () => {
    const port = await listen(createServer((socket) => socket.write('HTTP/1.1 400 Bad Request\r\n\r\n')));
    const server = await startServer(`. {\ndnstap tcp://127.0.0.1:${port}\nwhoami\n}`);
    await expect.poll(() => server.runtime.logLines.join(), SOON).toContain('no reader of dnstap');
    expect(gistOf(await server.ask('a.test'))).toBe('NODATA');
  });

  it.each([
    ['', 'too few arguments'],
    ['listen tls://:6000', 'no certificate'],
    ['listen tcp://10.0.0.9', 'a host with a port'],
    ['/tap full 0', 'from 1 to 1024'],
    ['/tap full 1 5000', 'from 1 to 4096'],
  ])('refuses %j', async (args, cause) => {
    expect((await checkCorefile(`. {\ndnstap ${args}\n}`)).errors).toEqual([expect.stringContaining(cause)]);
  });
});

describeWith(['openssl'], 'dnstap over TLS', () => {
  it('refuses an unknown certificate unless told to skip that', async () => {
    const { cert, key } = createAuthority().issue(['127.0.0.1']);
    const port = await listen(
      createTlsServer({ cert, key }, (socket) =>
        socket
          .on('error', () => {})
          .resume()
          .write(ACCEPT),
      ),
    );
    const start = (option) => startServer(`. {\ndnstap tls://127.0.0.1:${port} {\n${option}\n}\nwhoami\n}`);
    const [strict, lax] = [await start(''), await start('skipverify')];
    await untilConnected(lax);
    await expect.poll(() => strict.runtime.logLines.join(), SOON).toMatch(/No connection.*certificate/);
  });
});
