import { createSocket } from 'node:dgram';
import { connect, isIPv4, type Socket } from 'node:net';
import type { HostPort } from '../../base/address.ts';
import { formatDuration } from '../../base/duration.ts';
import { codeOf, messageOf } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import { Flag, Opcode, RecordClass } from '../../wire/constants.ts';
import { decodeHead, decodeMessage } from '../../wire/decode.ts';
import { encodeMessage } from '../../wire/encode.ts';
import { FrameReader, framed } from '../../wire/frames.ts';
import type { Message } from '../../wire/message.ts';
import { type LowerName, lowerCase } from '../../wire/name.ts';

export interface StubQuery {
  readonly name: LowerName;
  readonly type: number;
  readonly class?: number;
  /** False leaves out the OPT record. */
  readonly edns?: boolean;
  readonly dnssecOk?: boolean;
  readonly tcp?: boolean;
}

export interface NameServer extends HostPort {
  /** The address to ask from, in place of the kernel's choice. */
  readonly from?: string | undefined;
  /** Set for DNS over TLS. */
  readonly connectTls?: (() => Socket) | undefined;
  /** Carries a query in place of UDP or a stream, as for DNS over HTTPS. */
  readonly carry?: typeof overUdp | undefined;
}

/** Why there is no reply, in words. */
export interface NoReply {
  readonly silence: string;
}

export type StubResult = Message | NoReply;

export const isReply = (heard: StubResult): heard is Message => !('silence' in heard);

const UDP_SIZE = 1232;

const REASONS: Readonly<Record<string, string>> = {
  ECONNREFUSED: 'nothing listens there',
  ENETUNREACH: 'there is no route to its network',
  EHOSTUNREACH: 'there is no route to it',
};

interface PendingReply {
  onBytes(bytes: Buffer): void;
  onFailure(error: unknown): void;
}

/** A stub resolver that never throws and never sends a query twice, except over TCP after truncation. */
export class StubResolver {
  /** Queries so far. */
  sent = 0;
  readonly #runtime: Runtime;
  readonly #timeout: number;

  constructor(runtime: Runtime, timeout: number) {
    this.#runtime = runtime;
    this.#timeout = timeout;
  }

  async ask(peer: NameServer, inquiry: StubQuery, timeout: number = this.#timeout): Promise<StubResult> {
    const query = this.#queryFor(inquiry);
    if (peer.carry) return this.#exchange(peer, query, peer.carry, timeout);
    if (inquiry.tcp || peer.connectTls) return this.#exchange(peer, query, overStream, timeout);
    const heard = await this.#exchange(peer, query, overUdp, timeout);
    if (!isReply(heard) || !(heard.flags & Flag.TC)) return heard;
    const whole = await this.#exchange(peer, query, overStream, timeout);
    return isReply(whole) ? whole : { silence: `truncated over UDP, and over TCP ${whole.silence}` };
  }

  #queryFor({
    name,
    type,
    class: asked = RecordClass.IN,
    edns = true,
    dnssecOk = false,
  }: StubQuery): Message {
    return {
      id: this.#runtime.random.below(0x10000),
      flags: Flag.RD,
      opcode: Opcode.QUERY,
      rcode: 0,
      questions: [{ name, type, class: asked }],
      answer: [],
      authority: [],
      additional: [],
      edns: edns ? { version: 0, udpSize: UDP_SIZE, dnssecOk, options: [] } : undefined,
    };
  }

  #exchange(peer: NameServer, query: Message, open: typeof overUdp, timeout: number): Promise<StubResult> {
    this.sent++;
    return new Promise((resolve) => {
      let silence = `no reply within ${formatDuration(timeout)}`;
      let isOver = false;
      const finish = (heard: StubResult): void => {
        if (isOver) return;
        isOver = true;
        timer.cancel();
        close();
        resolve(heard);
      };
      const timer = this.#runtime.clock.after(timeout, () => finish({ silence }));
      const close = open(peer, encodeMessage(query), {
        onBytes(bytes: Buffer): void {
          const reply = readReply(bytes, query);
          if (typeof reply === 'string') silence = reply;
          else finish(reply);
        },
        onFailure: (error) => finish({ silence: REASONS[codeOf(error) ?? ''] ?? messageOf(error) }),
      });
    });
  }
}

/** Some servers truncate in the middle of a record. @throws WireError */
function decodeEvenIfCut(bytes: Buffer, query: Message): Message {
  const head = decodeHead(bytes);
  return head.flags & Flag.TC ? { ...query, ...head } : decodeMessage(bytes);
}

/** The reply, or what is wrong with it. */
function readReply(bytes: Buffer, query: Message): Message | string {
  let reply: Message;
  try {
    reply = decodeEvenIfCut(bytes, query);
  } catch {
    return 'the reply is not a DNS message';
  }
  const [asked] = query.questions;
  // An error may come without the question.
  const [echoed = reply.rcode === 0 ? undefined : asked] = reply.questions;
  const matches = echoed && lowerCase(echoed.name) === asked?.name && echoed.type === asked.type;
  return matches && reply.id === query.id && reply.flags & Flag.QR ? reply : 'the reply is to another query';
}

function overUdp(
  { host, port, from }: NameServer,
  bytes: Buffer,
  { onBytes, onFailure }: PendingReply,
): () => void {
  const socket = createSocket(isIPv4(host) ? 'udp4' : 'udp6');
  socket.on('error', onFailure).on('message', onBytes);
  socket.on('connect', () => socket.send(bytes, (error) => error && onFailure(error)));
  if (from) socket.bind(0, from);
  socket.connect(port, host);
  return () => socket.close();
}

function overStream(peer: NameServer, bytes: Buffer, { onBytes, onFailure }: PendingReply): () => void {
  const socket =
    peer.connectTls?.() ?? connect({ host: peer.host, port: peer.port, localAddress: peer.from });
  const frames = new FrameReader();
  socket.on('error', onFailure).on('close', () => onFailure('the connection closed without a reply'));
  socket.on('data', (chunk: Buffer) => frames.read(chunk, onBytes));
  socket.write(framed(bytes));
  return () => socket.destroy();
}
