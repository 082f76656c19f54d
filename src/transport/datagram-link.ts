import { createSocket } from 'node:dgram';
import type { HostPort } from '../base/address.ts';

/** A UDP socket on a port of the kernel's choosing, connected so that only its peer can reach it. */
export interface DatagramLink {
  /** Copies the bytes. */
  send(bytes: Uint8Array): void;
  /** Undefined unless it is connected. */
  localAddress(): HostPort | undefined;
  close(): void;
}

/** Never called from inside `send` or while the link is being opened. */
export interface DatagramReceiver {
  /** The bytes are good only during the call. */
  receive(bytes: Uint8Array, start: number, end: number): void;
  fail(error: Error): void;
}

export type OpenLink = (
  remote: HostPort,
  sourceAddress: string | undefined,
  receiver: DatagramReceiver,
) => DatagramLink;

/** Room for the replies to every query that one socket carries. The kernel may grant less. */
export const LINK_BUFFER_SIZE = 512 * 1024;

export const openPortableLink: OpenLink = (remote, sourceAddress, receiver) => {
  const socket = createSocket({
    type: remote.host.includes(':') ? 'udp6' : 'udp4',
    recvBufferSize: LINK_BUFFER_SIZE,
  });
  let unsent: Buffer[] | undefined = [];
  let closed = false;
  // Without a callback, Node drops the error that an ICMP message left on the socket.
  const report = (error: Error | null): void => {
    if (error && !closed) receiver.fail(error);
  };
  socket.unref();
  socket.on('error', report);
  socket.on('message', (bytes) => receiver.receive(bytes, 0, bytes.length));
  socket.once('connect', () => {
    for (const bytes of unsent ?? []) socket.send(bytes, report);
    unsent = undefined;
  });
  socket.bind({ address: sourceAddress, exclusive: true }, () => {
    if (!closed) socket.connect(remote.port, remote.host);
  });
  return {
    send(bytes: Uint8Array): void {
      if (unsent) unsent.push(Buffer.from(bytes));
      else socket.send(Buffer.from(bytes), report);
    },
    localAddress(): HostPort | undefined {
      if (unsent || closed) return undefined;
      const { address, port } = socket.address();
      return { host: address, port };
    },
    close(): void {
      closed = true;
      socket.close();
    },
  };
};
