import { connect, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { encodeMessage } from '../src/wire/encode.ts';
import { framed } from '../src/wire/frames.ts';
import type { DnsServer } from '../test/lab/dns-server.ts';
import { scoped } from '../test/lab/resources.ts';
import { range } from '../test/lab/waiting.ts';
import { makeQuery } from '../test/support/dns-client.ts';
import { address, type Script, silent } from '../test/support/mock-upstream.ts';
import type { Scenario } from './scenario.ts';
import { expectUnharmed, flood, startInFrontOf, upstreamThat } from './support/outside-names.ts';

const SECONDS = 15;
const LARGE = 'large.example.net.';

/** Knows one name, whose answer takes 4,000 bytes, and is silent about all others. */
const upstream: Script = ({ name }) =>
  name === LARGE ? { answer: range(250).map((last) => address(LARGE, `192.0.2.${last}`)) } : undefined;

const queries = (names: readonly string[]): Buffer =>
  Buffer.concat(names.map((name) => framed(encodeMessage(makeQuery(name)))));

/** Keeps `count` connections open, replacing those that the server cuts, and lets each act once a second. */
async function keepConnected(server: DnsServer, count: number, act: (socket: Socket) => void): Promise<void> {
  const sockets: Socket[] = [];
  const end = performance.now() + SECONDS * 1000;
  for (let turn = 0; performance.now() < end; turn++) {
    if (!sockets[turn % count]?.writable) {
      sockets[turn % count]?.destroy();
      sockets[turn % count] = connect({ ...server.address, localAddress: '127.0.0.2' }).on('error', () => {});
    }
    act(sockets[turn % count] as Socket);
    if (turn % (count / 50) === 0) await sleep(20);
  }
  for (const socket of sockets) socket.destroy();
}

function writeUnlessFull(socket: Socket, bytes: () => Buffer): void {
  if (!socket.writableNeedDrain) socket.write(bytes());
}

let serial = 0;
const manyLarge = queries(range(500).map(() => LARGE));
const oneQuery = queries([LARGE]);

const CLIENTS: Readonly<Record<string, (server: DnsServer) => Promise<void>>> = {
  '3,000 idle connections': (server) => keepConnected(server, 3000, () => {}),
  '3,000 that send a byte a second': (server) =>
    keepConnected(server, 3000, (socket) =>
      socket.write(oneQuery.subarray(socket.bytesWritten, socket.bytesWritten + 1)),
    ),
  '500 that never read large answers': (server) =>
    keepConnected(server, 500, (socket) => writeUnlessFull(socket, () => manyLarge)),
  '500 that never read, and wait for the upstream': (server) =>
    keepConnected(server, 500, (socket) =>
      writeUnlessFull(socket, () => queries(range(20).map(() => `host-${serial++}.example.net`))),
    ),
};

export default {
  title: 'idle, slow and never-reading TCP clients, and a query log that nobody reads',
  needs: [],
  async run(report): Promise<void> {
    for (const [label, abuse] of Object.entries(CLIENTS)) {
      await scoped(async () => {
        const server = await startInFrontOf([await upstreamThat(upstream)]);
        await expectUnharmed(report, label, server, () => abuse(server));
      });
    }
    const server = await startInFrontOf([await upstreamThat(silent)], '', { more: 'log', stdout: 'unread' });
    await expectUnharmed(report, 'an unread log under the retry flood', server, () =>
      flood(server, { seconds: SECONDS, freshRate: 5000, retryRate: 5000 }),
    );
    report.atLeast('log lines dropped', await server.metric('truename_log_lines_dropped_total'), 1);
  },
} satisfies Scenario;
