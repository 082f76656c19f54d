import { type Address, type HostPort, parseAddress, unmapped } from '../base/address.ts';
import type { Cell } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';

/** No honest query comes near this. A longer one gets FORMERR. */
export const MAX_QUERY_SIZE = 2048;

/** How many milliseconds glibc and musl wait for a reply. Until then a late one is still of use. */
export const PATIENCE = 5000;

/** The way back to one client. It is valid only during the call that handed it over, unless it is held. */
export interface Channel {
  readonly protocol: 'udp' | 'tcp';
  readonly ipv6: boolean;
  clientAddress(): Address;
  clientPort(): number;
  localAddress(): Address;
  /** Replies are written here, at the offset that `reserve` gives, so sending one allocates nothing. */
  readonly output: Buffer;
  /** Makes room for a message of the largest size. */
  reserve(): number;
  /** Sends what was written since `reserve`. */
  send(length: number): void;
  hold(): HeldChannel;
}

/** Stays valid, and keeps its listener from closing, until it is released. */
export interface HeldChannel extends Channel {
  /** For how many milliseconds after its query the client can be taken to wait for the reply. */
  readonly patience: number;
  /** While this is on, a connection hands over no further query. Nothing can hold datagrams back. */
  holdBack(on: boolean): void;
  /** Waits until the client has read what was sent. False if it is gone. */
  drained(): Promise<boolean>;
  release(): void;
}

export interface Receiver {
  /** How many other threads may send its datagrams. */
  readonly workers: number;
  /** Never throws, and keeps no reference to `bytes`. A message past `MAX_QUERY_SIZE` may arrive cut short. */
  receive(bytes: Buffer, start: number, end: number, channel: Channel, receivedAt: number): void;
}

export interface Binding extends HostPort {
  /** Binds although another socket that allows it, ours or another process's, holds the port. */
  readonly shared: boolean;
  /** Another process may be there to take over when this one stops. */
  readonly handsOver?: boolean;
  /** Binds one address for UDP although another program, which allows that, holds them all. */
  readonly besideWildcard?: boolean;
}

export interface Listener {
  /** Answers what has already arrived and takes no more. Held channels can still send. */
  stopReceiving(): Promise<void>;
  close(): void;
}

const UNKNOWN = '\0\0\0\0' as Address;

/** Reads an address as Node's sockets report it: perhaps IPv4-mapped, with a zone, or gone after a reset. */
export function peerAddress(text: string | undefined): Address {
  return unmapped(parseAddress(text?.replace(/%.*/, '') ?? '') ?? UNKNOWN);
}

/** Asked of the kernel for each direction, to ride out a burst. It grants at most `net.core.rmem_max`. */
export const UDP_BUFFER_SIZE = 4 << 20;

export function isWildcard(host: string): boolean {
  return host === '0.0.0.0' || host === '::';
}

export function unsentReplies({ metrics }: Pick<Runtime, 'metrics'>): Cell {
  const name = 'truename_udp_unsent_replies_total';
  return metrics.counter({ name, help: 'UDP replies that the kernel would not take.' }).with();
}
