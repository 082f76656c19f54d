import { isIPv4 } from 'node:net';
import { formatAddress, type HostPort, parseAddress } from '../base/address.ts';
import { toByteString } from '../base/bytes.ts';
import { type Libc, systemError } from './libc.ts';

const AF_INET = 2;
const AF_INET6 = 10;
const SOCKET_TYPES = { tcp: 1, udp: 2 } as const;
const SOCK_NONBLOCK = 0x800;
const SOCK_CLOEXEC = 0x80000;

/** Level and number. */
export const SocketOption = {
  REUSE_ADDRESS: [1, 2],
  SEND_BUFFER: [1, 7],
  RECEIVE_BUFFER: [1, 8],
  REUSE_PORT: [1, 15],
  REUSE_PORT_PROGRAM: [1, 51],
  IPV4_PACKET_INFO: [0, 8],
  IPV6_ONLY: [41, 26],
  IPV6_PACKET_INFO: [41, 49],
} as const;

export type SocketSetting = readonly [option: readonly [number, number], value: number];

/** A `sockaddr_in` or `sockaddr_in6`. The host is an IP address, with or without a `%zone`. */
export function socketAddress(libc: Libc, { host, port }: HostPort): Buffer {
  const [text = '', zone] = host.split('%');
  const address = parseAddress(text);
  if (address === undefined) throw new Error(`${JSON.stringify(host)} is not an IP address`);
  const ipv4 = address.length === 4;
  const bytes = Buffer.alloc(ipv4 ? 16 : 28);
  bytes.writeUInt16LE(ipv4 ? AF_INET : AF_INET6, 0);
  bytes.writeUInt16BE(port, 2);
  bytes.write(address, ipv4 ? 4 : 8, 'latin1');
  if (zone && !ipv4) bytes.writeUInt32LE(Number(zone) || libc.interfaceIndex(zone), 24);
  return bytes;
}

export function localAddressOf(libc: Libc, descriptor: number): HostPort | undefined {
  const bytes = Buffer.alloc(28);
  if (libc.getsockname(descriptor, bytes, Uint32Array.of(bytes.length)) !== 0) return undefined;
  const address = bytes.readUInt16LE(0) === AF_INET ? toByteString(bytes, 4, 8) : toByteString(bytes, 8, 24);
  return { host: formatAddress(address), port: bytes.readUInt16BE(2) };
}

/**
 * Returns the descriptor of a bound, non-blocking socket. SO_REUSEPORT always ends up set, so that a
 * reload or a successor can join; but unless the binding is shared it is set only after
 * binding, so a port that someone else holds is still an error.
 */
export function bindSocket(
  libc: Libc,
  protocol: 'udp' | 'tcp',
  binding: HostPort & { readonly shared: boolean },
  settings: readonly SocketSetting[],
): number {
  const address = socketAddress(libc, binding);
  const family = isIPv4(binding.host) ? AF_INET : AF_INET6;
  const descriptor = libc.socket(family, SOCKET_TYPES[protocol] | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (descriptor < 0) throw systemError(libc, 'socket');

  function check(call: string, result: number): void {
    if (result === 0) return;
    const error = systemError(libc, call);
    libc.close(descriptor);
    throw error;
  }
  const set = ([[level, option], value]: SocketSetting): void =>
    check('setsockopt', libc.setsockopt(descriptor, level, option, Int32Array.of(value), 4));

  settings.forEach(set);
  set([SocketOption.REUSE_PORT, Number(binding.shared)]);
  check('bind', libc.bind(descriptor, address, address.length));
  set([SocketOption.REUSE_PORT, 1]);
  return descriptor;
}

/** Returns the descriptor of a connection that waits at the listener, or -1. */
export function acceptSocket(libc: Libc, listener: number): number {
  return libc.accept4(listener, null, null, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

/** Returns the descriptor of a non-blocking UDP socket with a port of its own, connected to `remote`. */
export function connectSocket(
  libc: Libc,
  remote: HostPort,
  sourceAddress: string | undefined,
  [[level, option], value]: SocketSetting,
): number {
  const peer = socketAddress(libc, remote);
  const source = sourceAddress && socketAddress(libc, { host: sourceAddress, port: 0 });
  const family = isIPv4(remote.host) ? AF_INET : AF_INET6;
  const descriptor = libc.socket(family, SOCKET_TYPES.udp | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (descriptor < 0) throw systemError(libc, 'socket');
  libc.setsockopt(descriptor, level, option, Int32Array.of(value), 4);
  const bound = !source || libc.bind(descriptor, source, source.length) === 0;
  if (bound && libc.connect(descriptor, peer, peer.length) === 0) return descriptor;
  const error = systemError(libc, bound ? 'connect' : 'bind');
  libc.close(descriptor);
  throw error;
}
