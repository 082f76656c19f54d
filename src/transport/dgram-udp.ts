import { createSocket, type RemoteInfo, type Socket } from 'node:dgram';
import { once } from 'node:events';
import { isIPv4 } from 'node:net';
import { networkInterfaces } from 'node:os';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Address } from '../base/address.ts';
import type { Runtime } from '../base/runtime.ts';
import { MAX_MESSAGE_SIZE } from '../wire/constants.ts';
import {
  type Binding,
  type HeldChannel,
  isWildcard,
  type Listener,
  PATIENCE,
  peerAddress,
  type Receiver,
  UDP_BUFFER_SIZE,
  unsentReplies,
} from './channel.ts';

/** Node queues without limit what the kernel will not take. */
const MAX_QUEUED_BYTES = 1 << 20;
/** Node reads 32 datagrams a turn. */
const TURNS_AT_CLOSE = 256;

const output = Buffer.allocUnsafeSlow(MAX_MESSAGE_SIZE);

class DgramSocket implements Listener {
  readonly socket: Socket;
  readonly localAddress: Address;
  readonly #countFailure: (error: Error | null) => void;
  isOpen = true;
  #received = 0;

  constructor(host: string, shared: boolean, receiver: Receiver, runtime: Runtime) {
    const unsent = unsentReplies(runtime);
    const ipv6 = !isIPv4(host);
    this.localAddress = peerAddress(host);
    this.#countFailure = (error) => {
      if (error) unsent.value++;
    };
    this.socket = createSocket({
      type: ipv6 ? 'udp6' : 'udp4',
      ipv6Only: ipv6,
      reuseAddr: shared,
      recvBufferSize: UDP_BUFFER_SIZE,
    });
    this.socket.on('error', (error) => runtime.log.debug(`UDP socket on ${host}: ${error.message}`));
    this.socket.on('message', (bytes, remote) => {
      this.#received++;
      receiver.receive(bytes, 0, bytes.length, new DgramChannel(this, remote), runtime.clock.now());
    });
  }

  send(length: number, remote: RemoteInfo): void {
    if (!this.isOpen || remote.port === 0 || this.socket.getSendQueueSize() > MAX_QUEUED_BYTES) {
      this.#countFailure(new Error('not sent'));
      return;
    }
    this.socket.send(
      Buffer.from(output.subarray(0, length)),
      remote.port,
      remote.address,
      this.#countFailure,
    );
  }

  async stopReceiving(): Promise<void> {
    await nextTurn();
    for (let turn = 0, seen = -1; turn < TURNS_AT_CLOSE && seen !== this.#received; turn++) {
      seen = this.#received;
      await nextTurn();
    }
    this.socket.removeAllListeners('message');
  }

  close(): void {
    if (this.isOpen) this.socket.close();
    this.isOpen = false;
  }
}

class DgramChannel implements HeldChannel {
  readonly protocol = 'udp';
  readonly ipv6: boolean;
  readonly output = output;
  readonly #socket: DgramSocket;
  readonly #remote: RemoteInfo;

  constructor(socket: DgramSocket, remote: RemoteInfo) {
    this.ipv6 = remote.family === 'IPv6';
    this.#socket = socket;
    this.#remote = remote;
  }

  clientAddress(): Address {
    return peerAddress(this.#remote.address);
  }

  clientPort(): number {
    return this.#remote.port;
  }

  localAddress(): Address {
    return this.#socket.localAddress;
  }

  reserve(): number {
    return 0;
  }

  send(length: number): void {
    this.#socket.send(length, this.#remote);
  }

  hold(): HeldChannel {
    return this;
  }

  get patience(): number {
    return this.#socket.isOpen ? PATIENCE : 0;
  }

  holdBack(): void {}

  async drained(): Promise<boolean> {
    return true;
  }

  release(): void {}
}

function localAddresses(ipv4: boolean): Set<string> {
  const interfaces = Object.entries(networkInterfaces());
  const all = interfaces.flatMap(([name, addresses = []]) =>
    addresses.map(({ address, scopeid }) => (scopeid ? `${address}%${name}` : address)),
  );
  return new Set(all.filter((address) => isIPv4(address) === ipv4));
}

/**
 * The fallback where batched sockets cannot be had. Node cannot choose a reply's source address, so a
 * wildcard also gets a socket for each address that the machine has now.
 */
export async function listenDgram(
  binding: Binding,
  receiver: Receiver,
  runtime: Runtime,
): Promise<Listener[]> {
  const wildcard = isWildcard(binding.host);

  async function open(host: string): Promise<DgramSocket> {
    const listener = new DgramSocket(host, binding.shared || wildcard, receiver, runtime);
    try {
      await once(listener.socket.bind(binding.port, host), 'listening');
      return listener;
    } catch (error) {
      listener.close();
      throw error;
    }
  }

  const main = await open(binding.host);
  if (!wildcard) return [main];
  // An address that cannot be bound, such as a tentative one, is still served by the wildcard.
  const others = await Promise.allSettled([...localAddresses(isIPv4(binding.host))].map(open));
  return [main, ...others.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []))];
}
