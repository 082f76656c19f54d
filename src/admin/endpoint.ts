import type { Socket } from 'node:net';
import { codeOf, messageOf } from '../base/errors.ts';
import { converse, lineOf, type Respond } from './conversation.ts';
import { listenAt, listenBelow, type PrivateSocket } from './listen.ts';
import type { AdminContext } from './request.ts';
import { socketPlaces } from './socket-files.ts';

const MAX_CONNECTIONS = 16;

/**
 * Lets the operator's commands reach a server, at `path` or else in the first place that works.
 * It never throws: DNS matters more than the commands, so what goes wrong is a warning.
 */
export async function openAdminEndpoint(
  subject: AdminContext,
  path?: string,
): Promise<PrivateSocket | undefined> {
  const { clock, log } = subject.runtime;
  const connections = new Set<Socket>();
  // Most servers are never asked, and need not hold the code that answers.
  const respond: Respond = async (request, signal) =>
    (await import('./handlers.ts')).handle(subject, request, signal);

  function accept(socket: Socket): void {
    socket.on('error', () => undefined);
    if (connections.size >= MAX_CONNECTIONS) {
      const error = `the server already serves ${MAX_CONNECTIONS} commands; end one of them`;
      socket.end(lineOf({ error }), () => socket.destroy());
      return;
    }
    connections.add(socket.on('close', () => connections.delete(socket)));
    void converse(socket, respond, clock);
  }

  const failures: string[] = [];
  for (const place of path ? [path, ...socketPlaces()] : socketPlaces()) {
    try {
      const isNamed = Boolean(path) && failures.length === 0;
      const listener = await (isNamed
        ? listenAt(place, accept)
        : listenBelow(place, accept, clock.wallTime()));
      if (path && !isNamed) log.warning(`the admin socket is ${listener.path}, and not ${failures[0]}`);
      return {
        path: listener.path,
        close(): void {
          listener.close();
          for (const socket of connections) socket.destroy();
        },
      };
    } catch (error) {
      failures.push(`${place} (${codeOf(error) ?? messageOf(error)})`);
    }
  }
  log.warning(
    `no admin socket could be made at ${failures.join(' or ')}, so "truename explain" and the like cannot reach this server; name a writable path with -admin`,
  );
  return undefined;
}
