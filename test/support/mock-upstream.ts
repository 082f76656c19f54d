import { createSocket, type Socket as UdpSocket } from 'node:dgram';
import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { createServer as createTlsServer, type TlsOptions } from 'node:tls';
import { type Address, formatHostPort, parseAddress } from '../../src/base/address.ts';
import { type Clock, systemClock } from '../../src/base/clock.ts';
import { codeOf } from '../../src/base/errors.ts';
import { Flag, MIN_UDP_SIZE, Rcode, RecordType } from '../../src/wire/constants.ts';
import { decodeMessage } from '../../src/wire/decode.ts';
import { encodeMessage } from '../../src/wire/encode.ts';
import type { Message, Question, ResourceRecord } from '../../src/wire/message.ts';
import { type LowerName, lowerCase, type Name, toName } from '../../src/wire/name.ts';
import { addressRecord, makeRecord, soaData } from '../../src/wire/records.ts';

export interface ReceivedQuery {
  readonly name: LowerName;
  readonly type: number;
  readonly protocol: 'udp' | 'tcp' | 'tls';
  readonly sourceAddress: string;
  readonly sourcePort: number;
  readonly message: Message;
  readonly bytes: Buffer;
  /** Sends a reply now, besides what the script returns. A buffer goes out as it is. */
  send(reply: MockReply | Buffer): void;
  /** Closes the connection that the query came on. */
  hangUp(): void;
}

/** What is left out mirrors the query. `flags` are added to QR, RA and the query's RD and CD. */
export interface MockReply extends Partial<Message> {
  /** Milliseconds on the mock's clock. */
  readonly delay?: number;
  /** Over UDP, send it whole even if it exceeds the query's size. Otherwise it is then emptied and gets TC. */
  readonly ignoreSize?: boolean;
}

type Scripted = MockReply | Buffer | undefined;

/** Returning nothing drops the query. */
export type Script = (query: ReceivedQuery) => Scripted | Promise<Scripted>;

export interface MockSettings {
  readonly host?: string;
  readonly port?: number;
  readonly clock?: Clock;
  /** The TCP port speaks DNS over TLS. */
  readonly tls?: TlsOptions;
  /** Turn it off under load, where `queries` would grow without end. `received` still counts. */
  readonly record?: boolean;
}

/** An A or AAAA record. */
export function address(name: Name | string, text: string, ttl = 60): ResourceRecord {
  return addressRecord(toName(name), ttl, parseAddress(text) as Address);
}

export function soa(zone: string, ttl = 60, minimum = ttl): ResourceRecord {
  const primary = toName('ns.example.net');
  const times = { serial: 1, refresh: 7200, retry: 1800, expire: 86400, minimum };
  return makeRecord(toName(zone), RecordType.SOA, ttl, soaData({ primary, mailbox: primary, ...times }));
}

/** Every name has this one address, and no data of other types. */
export function answering(text = '192.0.2.1', ttl = 60): (query: ReceivedQuery) => MockReply {
  const type = text.includes(':') ? RecordType.AAAA : RecordType.A;
  return (query) =>
    query.type === type ? { answer: [address(query.name, text, ttl)] } : { authority: [soa('.', ttl)] };
}

export const denying = (): MockReply => ({ rcode: Rcode.NXDOMAIN, authority: [soa('.')] });
export const silent: Script = () => undefined;

function encodeReply(query: Message, reply: MockReply, overUdp: boolean): Buffer {
  const message: Message = {
    ...query,
    edns: query.edns && { ...query.edns, udpSize: 1232, options: [] },
    additional: [],
    ...reply,
    flags: Flag.QR | Flag.RA | (query.flags & (Flag.RD | Flag.CD)) | (reply.flags ?? 0),
  };
  const bytes = encodeMessage(message);
  const limit = Math.max(query.edns?.udpSize ?? 0, MIN_UDP_SIZE);
  if (!overUdp || reply.ignoreSize || bytes.length <= limit) return bytes;
  const flags = message.flags | Flag.TC;
  return encodeMessage({ ...message, flags, answer: [], authority: [], additional: [] });
}

/** A resolver on one UDP and TCP port, which does what its script says. */
export class MockUpstream {
  /** May be replaced at any time. */
  script: Script;
  /** Health checks and loop probes are among them; `queriesFor` picks out one name. */
  readonly queries: ReceivedQuery[] = [];
  received = 0;
  /** TCP connections accepted so far. */
  connections = 0;
  readonly host: string;
  readonly #settings: MockSettings;
  readonly #udp: UdpSocket;
  readonly #tcp: Server;
  readonly #open = new Set<Socket>();
  #port = 0;
  #closed = false;

  private constructor(script: Script, settings: MockSettings) {
    this.script = script;
    this.#settings = settings;
    this.host = settings.host ?? '127.0.0.1';
    this.#udp = createSocket({ type: this.host.includes(':') ? 'udp6' : 'udp4', recvBufferSize: 4 << 20 });
    this.#udp.on('message', (bytes, peer) =>
      this.#receive(bytes, 'udp', peer.address, peer.port, {
        write: (reply) => this.#udp.send(reply, peer.port, peer.address, () => {}),
        hangUp: () => {},
      }),
    );
    const serve = (socket: Socket): void => this.#serve(socket);
    this.#tcp = settings.tls ? createTlsServer(settings.tls, serve) : createServer(serve);
    this.#tcp.on('connection', (socket: Socket) => {
      this.connections++;
      this.#open.add(socket);
      socket.on('close', () => this.#open.delete(socket));
    });
  }

  /** The caller closes it. Tests use `startUpstream`. */
  static async start(script: Script = answering(), settings: MockSettings = {}): Promise<MockUpstream> {
    for (;;) {
      const mock = new MockUpstream(script, settings);
      try {
        await once(mock.#tcp.listen(settings.port ?? 0, mock.host), 'listening');
        mock.#port = (mock.#tcp.address() as AddressInfo).port;
        await once(mock.#udp.bind(mock.#port, mock.host), 'listening');
        return mock;
      } catch (error) {
        await mock.close();
        if (settings.port !== undefined || codeOf(error) !== 'EADDRINUSE') throw error;
      }
    }
  }

  get port(): number {
    return this.#port;
  }

  /** As `forward` takes it. */
  get address(): string {
    return formatHostPort(this);
  }

  get openConnections(): number {
    return this.#open.size;
  }

  queriesFor(name: string): ReceivedQuery[] {
    return this.queries.filter((query) => query.name === toName(name));
  }

  /** New connections are refused, and those that are open go on. */
  closeTcp(): void {
    this.#tcp.close();
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    for (const socket of this.#open) socket.destroy();
    await Promise.all([
      new Promise((resolve) => this.#tcp.close(resolve)),
      new Promise<void>((resolve) => this.#udp.close(resolve)),
    ]);
  }

  #serve(socket: Socket): void {
    const protocol = this.#settings.tls ? 'tls' : 'tcp';
    const peer = {
      write: (reply: Buffer) =>
        socket.write(Buffer.concat([Buffer.of(reply.length >> 8, reply.length & 0xff), reply])),
      hangUp: () => socket.destroy(),
    };
    let unread = Buffer.alloc(0);
    socket.setNoDelay().on('error', () => {});
    socket.on('data', (chunk: Buffer) => {
      unread = Buffer.concat([unread, chunk]);
      while (unread.length >= 2 && unread.length >= 2 + unread.readUInt16BE(0)) {
        const end = 2 + unread.readUInt16BE(0);
        this.#receive(unread.subarray(2, end), protocol, socket.remoteAddress, socket.remotePort, peer);
        unread = unread.subarray(end);
      }
    });
  }

  async #receive(
    bytes: Buffer,
    protocol: ReceivedQuery['protocol'],
    sourceAddress = '',
    sourcePort = 0,
    peer: { write(reply: Buffer): void; hangUp(): void },
  ): Promise<void> {
    const message = decodeMessage(bytes);
    const { name, type } = message.questions[0] as Question;
    const write = (reply: Buffer): void => void (this.#closed || peer.write(reply));
    const send = (reply: MockReply | Buffer): void => {
      const encoded = Buffer.isBuffer(reply) ? reply : encodeReply(message, reply, protocol === 'udp');
      const delay = Buffer.isBuffer(reply) ? 0 : reply.delay;
      if (delay) (this.#settings.clock ?? systemClock).after(delay, () => write(encoded));
      else write(encoded);
    };
    const source = { protocol, sourceAddress, sourcePort, hangUp: peer.hangUp };
    const query: ReceivedQuery = { name: lowerCase(name), type, message, bytes, send, ...source };
    this.received++;
    if (this.#settings.record ?? true) this.queries.push(query);
    const reply = await this.script(query);
    if (reply) send(reply);
  }
}

/** A mock that closes when the running test ends. */
export async function startUpstream(script?: Script, settings?: MockSettings): Promise<MockUpstream> {
  // Imported here, since scenarios use this file without the test runner.
  const { onTestFinished } = await import('vitest');
  const mock = await MockUpstream.start(script, settings);
  onTestFinished(() => mock.close());
  return mock;
}
