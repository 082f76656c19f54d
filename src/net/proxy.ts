import type { Agent } from 'node:http';
import { connect, isIP, type Socket } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { formatHostPort, type HostPort, parseAddress } from '../base/address.ts';
import { messageOf } from '../base/errors.ts';
import { Trust } from './trust.ts';

const DEFAULT_PORTS: Readonly<Record<string, number>> = { 'http:': 80, 'https:': 443, 'socks5:': 1080 };
/** In milliseconds. It is less than a request waits for its connection, so that the error names the proxy. */
const PATIENCE = 4000;
const MAX_HEAD_BYTES = 16 << 10;

const tls = (): typeof import('node:tls') => process.getBuiltinModule('node:tls');

/** The error does not repeat the text, which may hold a password. */
export function parseProxyUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.hostname && Object.hasOwn(DEFAULT_PORTS, url.protocol)) return url;
  throw new Error('proxy-url must be an http, https or socks5 URL');
}

/** Takes no more than `size` octets, since what follows them belongs to the tunnel. */
async function take(socket: Socket, size: number): Promise<Buffer> {
  let taken = Buffer.alloc(0);
  while (taken.length < size) {
    if (socket.destroyed) throw socket.errored ?? new Error('it closed the connection');
    const piece: Buffer | null = socket.read(Math.min(size - taken.length, socket.readableLength || 1));
    if (piece) taken = Buffer.concat([taken, piece]);
    else {
      await new Promise<void>((resolve) => {
        const wake = (): void => resolve(void socket.off('readable', wake).off('close', wake));
        socket.on('readable', wake).on('close', wake);
      });
    }
  }
  return taken;
}

async function askHttpProxy(socket: Socket, target: HostPort, login: readonly string[]): Promise<void> {
  const authority = formatHostPort(target);
  const secret = Buffer.from(login.join(':')).toString('base64');
  const authorization = login[0] ? `Proxy-Authorization: Basic ${secret}\r\n` : '';
  socket.write(`CONNECT ${authority} HTTP/1.1\r\nHost: ${authority}\r\n${authorization}\r\n`);
  let head = '';
  while (!/\n\r?\n$/.test(head.slice(-3))) {
    if (head.length > MAX_HEAD_BYTES) throw new Error('its reply does not end');
    head += (await take(socket, 1)).toString('latin1');
  }
  const status = /^HTTP\/1\.\d (\d{3})/.exec(head)?.[1];
  if (!status?.startsWith('2'))
    throw new Error(status ? `it answered with status ${status}` : 'it does not speak HTTP');
}

/** RFC 1928, with the login of RFC 1929. The proxy resolves a host name. */
async function askSocksProxy(
  socket: Socket,
  { host, port }: HostPort,
  login: readonly string[],
): Promise<void> {
  const counted = (text: string): number[] => [Buffer.byteLength(text), ...Buffer.from(text)];
  socket.write(Buffer.from(login[0] ? [5, 2, 0, 2] : [5, 1, 0]));
  const [version, method] = await take(socket, 2);
  if (version !== 5) throw new Error('it does not speak SOCKS 5');
  if (method === 2) socket.write(Buffer.from([1, ...login.flatMap(counted)]));
  if (method !== 0 && (method !== 2 || (await take(socket, 2))[1] !== 0))
    throw new Error('it refused the login');
  const address = Buffer.from(parseAddress(host) ?? '', 'latin1');
  const destination = isIP(host) ? [address.length === 4 ? 1 : 4, ...address] : [3, ...counted(host)];
  socket.write(Buffer.from([5, 1, 0, ...destination, port >> 8, port & 0xff]));
  const [, outcome, , type, first = 0] = await take(socket, 5);
  if (outcome !== 0) throw new Error(`it answered with the SOCKS error ${outcome}`);
  await take(socket, 2 + (type === 1 ? 3 : type === 4 ? 15 : first));
}

/** Has the agent reach its servers through a tunnel, so that TLS and credentials are still end to end. */
export function routeThrough(agent: Agent, proxy: URL, isSecure: boolean): void {
  const host = proxy.hostname.replace(/^\[|\]$/g, '');
  const port = Number(proxy.port) || (DEFAULT_PORTS[proxy.protocol] as number);
  const login = [proxy.username, proxy.password].map((text) =>
    process.getBuiltinModule('node:querystring').unescape(text),
  );
  const trust = proxy.protocol === 'https:' ? new Trust({}) : undefined;

  async function open(options: ConnectionOptions): Promise<Socket> {
    const attempt = trust?.attempt(host);
    const socket = attempt
      ? tls().connect({ host, port, ...attempt.options })
      : connect({ host, port, noDelay: true });
    const timer = setTimeout(
      () => socket.destroy(new Error(`no tunnel within ${PATIENCE / 1000} s`)),
      PATIENCE,
    );
    socket.on('error', (error) => attempt?.failed(error));
    try {
      const target = { host: options.host as string, port: Number(options.port) };
      await (proxy.protocol === 'socks5:' ? askSocksProxy : askHttpProxy)(socket, target, login);
      return isSecure ? tls().connect({ ...options, socket }) : socket;
    } catch (error) {
      socket.destroy();
      throw new Error(`the proxy ${formatHostPort({ host, port })}: ${messageOf(error)}`);
    } finally {
      clearTimeout(timer);
    }
  }

  Object.assign(agent, {
    createConnection(options: ConnectionOptions, done: (error: Error | null, socket?: Socket) => void): void {
      open(options).then((socket) => done(null, socket), done);
    },
  });
}
