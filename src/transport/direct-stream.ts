import { writeSync } from 'node:fs';
import { Socket } from 'node:net';
import type { Libc } from './libc.ts';

export const NO_DESCRIPTOR = -1;

/** Of a plain socket, where Node tells it. The number is ours only until the socket is destroyed. */
export function descriptorOf(socket: Socket): number {
  return (socket as { _handle?: { fd?: number } })._handle?.fd ?? NO_DESCRIPTOR;
}

/**
 * Hands bytes straight to the kernel, which spares a short reply the stream's request object, copy and
 * callback. Returns how many it took. The rest go through the stream, which also reports any error.
 */
export function writeDirectly(descriptor: number, bytes: Buffer, length: number): number {
  try {
    return writeSync(descriptor, bytes, 0, length);
  } catch {
    return 0;
  }
}

/** Every reopened socket reads into this. What a reader wants to keep, it must copy. */
export const sharedInput: Buffer = Buffer.allocUnsafeSlow(16 * 1024);

/**
 * Node allocates memory outside the heap for each read of a socket that a server accepted, and takes a
 * buffer to reuse only for one that we construct. So this swaps the first kind for the second, on the
 * same connection. Undefined, with `accepted` untouched, if that cannot be done.
 */
export function reopen(libc: Libc, accepted: Socket, onRead: (chunk: Buffer) => void): Socket | undefined {
  const fd = libc.duplicate(descriptorOf(accepted));
  if (fd < 0) return undefined;
  const callback = (length: number): boolean => {
    onRead(sharedInput.subarray(0, length));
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
