import { once } from 'node:events';
import type { AddressInfo, Server, Socket } from 'node:net';
import { releaseLater } from './resources.ts';

/** Listens until the present scope ends, and returns the port. */
export async function listen(server: Server, host = '127.0.0.1', port = 0): Promise<number> {
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => {
    sockets.add(socket);
    socket.once('close', () => sockets.delete(socket));
  });
  releaseLater(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(port, host), 'listening');
  return (server.address() as AddressInfo).port;
}
