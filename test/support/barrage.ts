import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import type { HostPort } from '../../src/base/address.ts';
import type { Random } from '../../src/base/random.ts';
import { Flag, HEADER_SIZE, Opcode, Rcode } from '../../src/wire/constants.ts';
import { decodeMessage } from '../../src/wire/decode.ts';
import { encodeMessage } from '../../src/wire/encode.ts';
import { makeQuery } from './dns-client.ts';
import { mutatedPacket } from './mutations.ts';

/** Few enough that no socket buffer overflows. */
const ROUND_SIZE = 50;
const MARKER_ID = 0xffff;
const MARKER = encodeMessage(makeQuery('marker.invalid', 'A', { id: MARKER_ID }));

export interface BarrageResult {
  readonly answered: number;
  readonly dropped: number;
  /** Each with its packet in hex. */
  readonly faults: readonly string[];
}

const deservesReply = (packet: Buffer): boolean =>
  packet.length >= HEADER_SIZE && (packet.readUInt16BE(2) & Flag.QR) === 0;

function faultOf(packet: Buffer, reply: Buffer | undefined): string | undefined {
  if (!reply) return deservesReply(packet) ? 'no reply' : undefined;
  if (!deservesReply(packet)) return 'a response or a fragment was answered';
  let rcode: number;
  try {
    ({ rcode } = decodeMessage(reply));
  } catch {
    return 'the reply is malformed';
  }
  try {
    decodeMessage(packet);
    return undefined;
  } catch {
    const isQuery = ((packet.readUInt16BE(2) >>> 11) & 0xf) === Opcode.QUERY;
    return rcode === (isQuery ? Rcode.FORMERR : Rcode.NOTIMP)
      ? undefined
      : `a malformed query got rcode ${rcode}`;
  }
}

/** Sends mutated packets to a server that answers everything at once, and judges what comes back. */
export async function barrage(
  { host, port }: HostPort,
  count: number,
  random: Random,
): Promise<BarrageResult> {
  const socket = createSocket('udp4');
  const replies = new Map<number, Buffer>();
  const faults: string[] = [];
  let answered = 0;
  socket.on('message', (reply) => {
    if (reply.readUInt16BE(0) === MARKER_ID) socket.emit('marker');
    else replies.set(reply.readUInt16BE(0), reply);
  });
  socket.connect(port, host);
  await once(socket, 'connect');
  try {
    for (let sent = 0; sent < count; sent += ROUND_SIZE) {
      const packets = Array.from({ length: ROUND_SIZE }, () => mutatedPacket(random));
      replies.clear();
      for (const [id, packet] of packets.entries()) {
        if (packet.length >= 2) packet.writeUInt16BE(id);
        socket.send(packet);
      }
      socket.send(MARKER);
      await once(socket, 'marker', { signal: AbortSignal.timeout(30_000) });
      // A busy server may answer out of order.
      const signal = AbortSignal.timeout(5000);
      while (!signal.aborted && packets.some((packet, id) => deservesReply(packet) && !replies.has(id))) {
        await once(socket, 'message', { signal }).catch(() => undefined);
      }
      answered += replies.size;
      for (const [id, packet] of packets.entries()) {
        const fault = faultOf(packet, replies.get(id));
        if (fault) faults.push(`${fault}: ${packet.toString('hex')}`);
      }
    }
  } finally {
    socket.close();
  }
  return { answered, dropped: count - answered, faults };
}

/** Plugins of every kind, none of which waits or stays silent. */
export function barrageCorefile(manifests: string): string {
  return `. {
    bind 127.0.0.1
    prometheus {$METRICS}
    errors
    log
    nsid
    chaos
    loadbalance
    rewrite name suffix .example.org .example.net answer auto
    template IN MX example.net {
        answer "{{ .Name }} 60 IN MX 10 mail.example.net."
    }
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        manifests ${manifests}
        pods verified
    }
    whoami
}`;
}
