import { lstatSync, rmSync } from 'node:fs';
import { connect, createServer, type Server, type Socket } from 'node:net';
import type { Timer } from '../../base/clock.ts';
import { codeOf, messageOf } from '../../base/errors.ts';
import type { Cell } from '../../base/metrics.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { TapMessage } from './encoding.ts';
import { droppedCounter, FrameStream, type Output } from './frame-stream.ts';
import type { TapAddress } from './options.ts';

/** Each has a queue of its own. */
const MAX_READERS = 4;
/** In milliseconds. */
const RETRY_DELAY = 1000;
const HANDSHAKE_PATIENCE = 4000;

function serverFor({ tls, listens }: TapAddress, accept: (socket: Socket) => void): Server {
  if (!tls) return createServer(accept);
  const requestCert = listens?.ca !== undefined;
  const rejectUnauthorized = requestCert && tls === 'verified';
  const settings = { ...listens, requestCert, rejectUnauthorized, handshakeTimeout: HANDSHAKE_PATIENCE };
  return process
    .getBuiltinModule('node:tls')
    .createServer(settings, accept)
    .on('tlsClientError', (_, socket) => socket.destroy());
}

/** Removes the socket that a killed process left behind. */
function removeIfDead(path: string): void {
  const probe = connect(path, () => probe.destroy());
  probe.on('error', (error) => {
    try {
      if (codeOf(error) === 'ECONNREFUSED' && lstatSync(path).isSocket()) rmSync(path);
    } catch {
      // The log already says that the address is in use.
    }
  });
}

/** For `dnstap listen`: every reader that connects gets each message from then on. */
export class TapListener implements Output {
  readonly #server: Server;
  readonly #readers = new Set<FrameStream>();
  readonly #dropped: Cell;
  #retry: Timer | undefined;

  /** An address that is taken, as by the configuration before a reload, is tried until it is free. */
  constructor(destination: TapAddress, runtime: Runtime) {
    const { address, title } = destination;
    const listen = (): Server =>
      this.#server.listen('path' in address ? address : { ...address, host: address.host || undefined });
    let lastComplaint = '';
    this.#dropped = droppedCounter(runtime, destination);
    this.#server = serverFor(destination, (socket) => {
      const reader = new FrameStream(
        destination,
        () => socket,
        runtime,
        () => {
          this.#readers.delete(reader);
          void reader.close();
        },
      );
      this.#readers.add(reader);
    });
    this.#server.maxConnections = MAX_READERS;
    this.#server.on('error', (error) => {
      if (messageOf(error) !== lastComplaint)
        runtime.log.error(`cannot listen on ${title}: ${messageOf(error)}`);
      lastComplaint = messageOf(error);
      if (this.#server.listening) return;
      if ('path' in address && codeOf(error) === 'EADDRINUSE') removeIfDead(address.path);
      this.#retry = runtime.clock.after(RETRY_DELAY, listen);
    });
    listen();
  }

  add(envelope: Uint8Array, message: TapMessage): void {
    if (this.#readers.size === 0) this.#dropped.value++;
    for (const reader of this.#readers) reader.add(envelope, message);
  }

  async close(): Promise<void> {
    this.#retry?.cancel();
    this.#server.removeAllListeners('error').on('error', () => {});
    this.#server.close();
    await Promise.all([...this.#readers].map((reader) => reader.close()));
  }
}
