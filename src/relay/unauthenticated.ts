import type { Socket } from 'node:net';

export const MAX_UNAUTHENTICATED_PER_ADDRESS = 256;

/** Connections that have yet to show a good token. Any pod can open them, so one address gets only so many. */
export class UnauthenticatedConnections {
  /** Remote ports, which a TLS socket has in common with the plain one beneath it. */
  readonly #byAddress = new Map<string | undefined, Set<number | undefined>>();

  arrived(socket: Socket): void {
    const { remoteAddress, remotePort } = socket;
    const ports = this.#byAddress.get(remoteAddress) ?? new Set();
    if (ports.size >= MAX_UNAUTHENTICATED_PER_ADDRESS) {
      socket.destroy();
      return;
    }
    this.#byAddress.set(remoteAddress, ports.add(remotePort));
    socket.once('close', () => this.forget({ remoteAddress, remotePort }));
  }

  forget({ remoteAddress, remotePort }: Pick<Socket, 'remoteAddress' | 'remotePort'>): void {
    const ports = this.#byAddress.get(remoteAddress);
    if (ports?.delete(remotePort) && ports.size === 0) this.#byAddress.delete(remoteAddress);
  }
}
