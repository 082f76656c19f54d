import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, onTestFinished } from 'vitest';
import { encodeMessage } from '../../src/wire/encode.ts';
import { framed } from '../../src/wire/frames.ts';
import { DnsServer } from '../lab/dns-server.ts';
import { lookUp } from '../lab/lookups.ts';
import { makeQuery } from '../support/dns-client.ts';
import { answering, silent, startUpstream } from '../support/mock-upstream.ts';

/** Longer than a forwarded query may take, and than a new connection may be silent. */
const STALL = 5500;

const start = (lines: string) =>
  DnsServer.start(`. {\n bind 127.0.0.1\n prometheus {$METRICS}\n ${lines}\n}`);

async function stall({ process }: DnsServer, meanwhile: () => void) {
  process.signal('SIGSTOP');
  await sleep(STALL / 2);
  meanwhile();
  await sleep(STALL / 2);
  process.signal('SIGCONT');
}

describe('a process that has been kept from running', () => {
  it('passes on the replies that came meanwhile, and asks again where one was cut short', async () => {
    const upstream = await startUpstream(silent);
    const server = await start(`forward . ${upstream.address}`);
    const names = ['udp.example', 'tcp.example', 'cut.example'];
    const outcomes = Promise.all(
      names.map((name) => lookUp(server, name, 'A', { tcp: name === 'tcp.example', timeout: 30_000 })),
    );
    await expect.poll(() => names.every((name) => upstream.queriesFor(name).length > 0)).toBe(true);
    await stall(server, () => {
      upstream.script = answering();
      for (const query of upstream.queries)
        query.send(query.name === 'cut.example.' ? { flags: 0x200 } : answering()(query));
    });
    expect(await outcomes).toEqual(names.map(() => '192.0.2.1'));
  });

  it('reads a query that came meanwhile before it takes the connection for silent', async () => {
    const server = await start('whoami');
    await expect.poll(() => server.metric('truename_tcp_connections')).toBe(0);
    const socket = connect(server.address);
    onTestFinished(() => void socket.destroy());
    await expect.poll(() => server.metric('truename_tcp_connections')).toBe(1);
    const first = Promise.race(['data', 'close'].map((event) => once(socket, event).then(() => event)));
    await stall(server, () => socket.write(framed(encodeMessage(makeQuery('a.example')))));
    expect(await first).toBe('data');
  });
});
