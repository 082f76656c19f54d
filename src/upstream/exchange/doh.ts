import type { ClientHttp2Session } from 'node:http2';
import type { Socket } from 'node:net';
import { formatHostPort } from '../../base/address.ts';
import { MAX_MESSAGE_SIZE } from '../../wire/constants.ts';
import { decodeMessage } from '../../wire/decode.ts';
import { encodeMessage } from '../../wire/encode.ts';
import { type ResourceRecord, WireError } from '../../wire/message.ts';
import { withTtl } from '../../wire/records.ts';
import type { DohMethod, Target } from '../settings.ts';
import { NO_HTTP2 } from './fault.ts';

const MEDIA_TYPE = 'application/dns-message';

// Not imported: a server without such an upstream should not pay for loading it.
const http2 = (): typeof import('node:http2') => process.getBuiltinModule('node:http2');

export interface DohListener {
  replied(message: Buffer): void;
  /** The response is no DNS reply. `reason` reads on from the upstream's address. */
  rejected(reason: string): void;
  /** The stream ended without a whole response. If it was `refused`, the server has not begun on it. */
  lost(refused: boolean): void;
}

/** For a socket whose TLS handshake is done. @throws Error if the peer has not agreed to HTTP/2. */
export function openSession(socket: Socket, { tlsName = '', port }: Target): ClientHttp2Session {
  if (!('alpnProtocol' in socket) || socket.alpnProtocol !== 'h2') throw new Error(NO_HTTP2);
  return http2().connect(`https://${formatHostPort({ host: tlsName, port })}`, {
    createConnection: () => socket,
    settings: { enablePush: false },
  });
}

/** The time that it has lain in an HTTP cache comes off its TTLs (RFC 8484 §5.1). */
function aged(body: Buffer, seconds: number): Buffer {
  const older = (records: readonly ResourceRecord[]): ResourceRecord[] =>
    records.map((record) => withTtl(record, Math.max(record.ttl - seconds, 0)));
  try {
    const message = decodeMessage(body);
    const { answer, authority, additional } = message;
    return encodeMessage({
      ...message,
      answer: older(answer),
      authority: older(authority),
      additional: older(additional),
    });
  } catch (error) {
    if (error instanceof WireError) return body;
    throw error;
  }
}

/** One exchange of RFC 8484. The listener is called once and never from here, unless the returned function cancels it. */
export function askOverHttps(
  session: ClientHttp2Session,
  { httpPath = '' }: Target,
  method: DohMethod,
  query: Buffer,
  listener: DohListener,
): () => void {
  const { NGHTTP2_CANCEL, NGHTTP2_REFUSED_STREAM } = http2().constants;
  const stream = session.request(
    method === 'GET'
      ? {
          ':path': `${httpPath}${httpPath.includes('?') ? '&' : '?'}dns=${query.toString('base64url')}`,
          accept: MEDIA_TYPE,
        }
      : {
          ':method': method,
          ':path': httpPath,
          accept: MEDIA_TYPE,
          'content-type': MEDIA_TYPE,
          'content-length': query.length,
        },
  );
  const chunks: Buffer[] = [];
  let size = 0;
  let age: number | undefined;
  let isOver = false;
  const cancel = (): void => {
    isOver = true;
    stream.close(NGHTTP2_CANCEL);
  };
  const reject = (reason: string): void => {
    if (isOver) return;
    cancel();
    listener.rejected(reason);
  };
  stream.on('response', (headers) => {
    const status = headers[':status'] ?? 0;
    if (status < 200 || status > 299) reject(`replied with HTTP status ${status}`);
    age = /^\d+$/.test(headers.age ?? '') ? Number(headers.age) : 0;
  });
  stream.on('data', (chunk: Buffer) => {
    size += chunk.length;
    if (size > MAX_MESSAGE_SIZE) reject('replied with more than a DNS message can hold');
    else chunks.push(chunk);
  });
  // The code that it closes with tells all that an error does.
  stream.on('error', () => {});
  const end = (): void => {
    if (isOver) return;
    isOver = true;
    const body = Buffer.concat(chunks);
    if (age === undefined || stream.rstCode) listener.lost(stream.rstCode === NGHTTP2_REFUSED_STREAM);
    else listener.replied(age > 0 ? aged(body, age) : body);
  };
  stream.on('end', end).on('close', end);
  if (method === 'POST') stream.end(query);
  return () => isOver || cancel();
}
