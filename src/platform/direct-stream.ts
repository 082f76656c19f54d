import { Socket } from 'node:net';
import type { Libc } from './libc.ts';
import { SocketOption } from './native-socket.ts';

const MSG_NOSIGNAL = 0x4000;
const SIOCOUTQ = 0x5411;

/** Of a plain socket, where Node tells it. The number is ours only until the socket is destroyed. */
function descriptorOf(socket: Socket): number {
  return (socket as { _handle?: { fd?: number } })._handle?.fd ?? -1;
}

/**
 * Gives a function that hands the start of `bytes` straight to the kernel, which spares a short reply the
 * stream's request object, copy and callback. It returns how many were taken. The rest go through the
 * stream, which also reports any error.
 */
export function directSender(libc: Libc, socket: Socket, bytes: Buffer): (length: number) => number {
  const descriptor = descriptorOf(socket);
  const address = libc.addressOf(bytes.buffer) + bytes.byteOffset;
  return (length) => Math.max(libc.send(descriptor, address, length, MSG_NOSIGNAL), 0);
}

export function setSendBuffer(libc: Libc, socket: Socket, size: number): void {
  libc.setsockopt(descriptorOf(socket), ...SocketOption.SEND_BUFFER, Int32Array.of(size), 4);
}

const queueSize = new Int32Array(new ArrayBuffer(4));

/** The bytes that the kernel has taken from us, and the peer has not yet taken from it. */
export function unsentBytes(libc: Libc, socket: Socket): number {
  return libc.ioctl(descriptorOf(socket), SIOCOUTQ, queueSize) === 0 ? (queueSize[0] as number) : 0;
}

/** Every reopened socket reads into this. What a reader wants to keep, it must copy, so it is small. */
export const sharedInput: Buffer = Buffer.allocUnsafeSlow(4 * 1024);

/**
 * Node allocates memory outside the heap for each read of a socket that a server accepted, and takes a
 * buffer to reuse only for one that we construct. So this swaps the first kind for the second, on the
 * same connection. Undefined, with `accepted` untouched, if that cannot be done.
 */
export function reopen(libc: Libc, accepted: Socket, onRead: (length: number) => void): Socket | undefined {
  const fd = libc.duplicate(descriptorOf(accepted));
  if (fd < 0) return undefined;
  const callback = (length: number): boolean => {
    onRead(length);
    return true;
  };
  const options = {
    fd,
    readable: true,
    writable: true,
    allowHalfOpen: true,
    onread: { buffer: sharedInput, callback },
  };
  accepted.destroy();
  return new Socket(options);
}
