import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { connect, isIPv4 } from 'node:net';
import type { HostPort } from '../../src/base/address.ts';
import { Flag, RecordClass } from '../../src/wire/constants.ts';
import { decodeMessage } from '../../src/wire/decode.ts';
import { encodeMessage } from '../../src/wire/encode.ts';
import { framed } from '../../src/wire/frames.ts';
import type { EdnsOption, Message, ResourceRecord } from '../../src/wire/message.ts';
import { classNames, rcodeNames, typeNames } from '../../src/wire/mnemonics.ts';
import { parseName } from '../../src/wire/name.ts';
import { formatData, formatRecord } from '../../src/wire/presentation/format.ts';

export interface SendOptions {
  readonly tcp?: boolean;
  /** The client's own address, such as 127.0.0.2. */
  readonly from?: string;
  /** Milliseconds. A query is never sent twice. */
  readonly timeout?: number;
}

export interface AskOptions extends SendOptions {
  /** The advertised size (1232), or false for no OPT record. */
  readonly edns?: number | false;
  readonly dnssecOk?: boolean;
  readonly checkingDisabled?: boolean;
  readonly authenticData?: boolean;
  readonly recursionDesired?: boolean;
  readonly class?: string | number;
  readonly options?: readonly EdnsOption[];
  readonly id?: number;
}

export type Answer = Message & { readonly size: number };

const DEFAULT_TIMEOUT = 20_000;

export function makeQuery(text: string, type: string | number = 'A', options: AskOptions = {}): Message {
  const { edns = 1232, class: asked = RecordClass.IN, recursionDesired = true } = options;
  const name = parseName(text);
  const typeCode = typeof type === 'string' ? typeNames.parse(type) : type;
  const classCode = typeof asked === 'string' ? classNames.parse(asked) : asked;
  if (name === undefined || typeCode === undefined || classCode === undefined) {
    throw new Error(`cannot ask for ${text} ${asked} ${type}`);
  }
  return {
    id: options.id ?? randomInt(0x10000),
    flags:
      (recursionDesired ? Flag.RD : 0) |
      (options.checkingDisabled ? Flag.CD : 0) |
      (options.authenticData ? Flag.AD : 0),
    opcode: 0,
    rcode: 0,
    questions: [{ name, type: typeCode, class: classCode }],
    answer: [],
    authority: [],
    additional: [],
    edns:
      edns === false
        ? undefined
        : { version: 0, udpSize: edns, dnssecOk: options.dnssecOk ?? false, options: options.options ?? [] },
  };
}

/** Sends any bytes from a new socket and gives the first message that comes back. */
export function sendBytes(
  { host, port }: HostPort,
  bytes: Uint8Array,
  options: SendOptions = {},
): Promise<Buffer> {
  const { tcp = false, from, timeout = DEFAULT_TIMEOUT } = options;
  let close: () => void;
  let timer: NodeJS.Timeout;
  return new Promise<Buffer>((resolve, reject) => {
    timer = setTimeout(() => reject(new Error(`no reply from ${host}:${port} in ${timeout} ms`)), timeout);
    if (!tcp) {
      const socket = createSocket(isIPv4(host) ? 'udp4' : 'udp6');
      close = () => socket.close();
      socket
        .on('error', reject)
        .on('message', resolve)
        .on('connect', () => socket.send(bytes));
      socket.bind(0, from, () => socket.connect(port, host));
      return;
    }
    const socket = connect({ host, port, ...(from ? { localAddress: from } : {}) });
    let received = Buffer.alloc(0);
    close = () => socket.destroy();
    socket.on('error', reject).on('close', () => reject(new Error('the connection closed without a reply')));
    socket.on('data', (chunk) => {
      received = Buffer.concat([received, chunk]);
      const end = received.length < 2 ? Number.POSITIVE_INFINITY : 2 + received.readUInt16BE(0);
      if (received.length >= end) resolve(received.subarray(2, end));
    });
    socket.write(framed(bytes));
  }).finally(() => {
    clearTimeout(timer);
    close();
  });
}

export async function send(server: HostPort, query: Message, options: SendOptions = {}): Promise<Answer> {
  const bytes = await sendBytes(server, encodeMessage(query), options);
  const reply = decodeMessage(bytes);
  if (reply.id !== query.id) throw new Error(`the reply has ID ${reply.id}, and the query had ${query.id}`);
  return { ...reply, size: bytes.length };
}

export function ask(
  server: HostPort,
  name: string,
  type: string | number = 'A',
  options: AskOptions = {},
): Promise<Answer> {
  return send(server, makeQuery(name, type, options), options);
}

export function rcodeOf(reply: Pick<Message, 'rcode'>): string {
  return rcodeNames.format(reply.rcode);
}

export function linesOf(records: readonly ResourceRecord[]): string[] {
  return records.map((record) => formatRecord(record));
}

/** Sorted, since the order of a set of records means nothing. */
export function dataOf(records: readonly ResourceRecord[]): string[] {
  return records.map((record) => formatData(record)).sort();
}
