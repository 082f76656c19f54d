import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { messageOf } from '../base/errors.ts';
import type { Logger } from '../base/log.ts';
import type { Closable, HttpHandler, HttpReply, ListenerTls } from '../chain/plugin.ts';
import { descriptorLimit } from '../platform/descriptor-limit.ts';
import type { Libc } from '../platform/libc.ts';
import type { Binding } from '../transport/channel.ts';
import { listenStream } from '../transport/stream-socket.ts';

/** Past this the oldest is closed, so that idle connections cannot keep a probe out. */
const MAX_CONNECTIONS = Math.min(64, Math.ceil(descriptorLimit() / 32));
/** A client that pipelines requests without reading the replies is cut off. */
const MAX_UNANSWERED = 4;
const REQUEST_TIMEOUT = 5000;
/** Longer than a usual scrape interval. */
const IDLE_TIMEOUT = 75_000;
const NOT_FOUND: HttpReply = { status: 404, body: '404 page not found\n' };

interface Page {
  readonly path: string;
  readonly handler: HttpHandler;
}

/** One port for probes and metrics. Of several handlers for one path, the earliest that remains answers. */
export class HttpEndpoint implements Closable {
  readonly #log: Logger;
  readonly #pages = new Set<Page>();
  /** With the number of its requests that are not yet answered. */
  readonly #sockets = new Map<Socket, number>();
  readonly #server: Server;

  constructor(log: Logger, tls: ListenerTls | undefined) {
    const options = {
      requestTimeout: REQUEST_TIMEOUT,
      keepAliveTimeout: IDLE_TIMEOUT,
      connectionsCheckingInterval: REQUEST_TIMEOUT,
    };
    this.#log = log;
    // Not imported: that would touch every export of node:http, and some load megabytes of code.
    this.#server = tls
      ? process
          .getBuiltinModule('node:https')
          .createServer({ ...options, ...tls, handshakeTimeout: REQUEST_TIMEOUT })
      : process.getBuiltinModule('node:http').createServer(options);
    this.#server.on('request', (request, response) => void this.#answer(request, response));
    this.#server.on(tls ? 'secureConnection' : 'connection', (socket) => this.#admit(socket));
    this.#server.maxConnections = 2 * MAX_CONNECTIONS;
  }

  async listen(libc: Libc | undefined, binding: Binding): Promise<void> {
    await listenStream(libc, this.#server, binding);
    this.#server.on('error', (error) => this.#log.debug(`cannot accept a connection: ${error.message}`));
  }

  /** Returns the function that takes the handler away again. */
  add(path: string, handler: HttpHandler): () => void {
    const page = { path, handler };
    this.#pages.add(page);
    return () => this.#pages.delete(page);
  }

  close(): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  #admit(socket: Socket): void {
    const [oldest] = this.#sockets.keys();
    if (oldest && this.#sockets.size >= MAX_CONNECTIONS) {
      this.#sockets.delete(oldest);
      oldest.destroy();
    }
    this.#sockets.set(socket, 0);
    socket.once('close', () => this.#sockets.delete(socket));
  }

  #countUnanswered(socket: Socket, change: number): number {
    const count = this.#sockets.get(socket);
    if (count === undefined) return Number.POSITIVE_INFINITY;
    this.#sockets.set(socket, count + change);
    return count + change;
  }

  async #answer({ url = '', socket }: IncomingMessage, response: ServerResponse): Promise<void> {
    if (this.#countUnanswered(socket, 1) > MAX_UNANSWERED) {
      socket.destroy();
      return;
    }
    response.once('close', () => this.#countUnanswered(socket, -1));
    const [path] = url.split('?', 1);
    const page = [...this.#pages].find((candidate) => candidate.path === path);
    let reply: HttpReply;
    try {
      reply = page ? await page.handler() : NOT_FOUND;
    } catch (error) {
      this.#log.error(`cannot serve ${page?.path}: ${messageOf(error)}`);
      reply = { status: 500, body: 'internal error\n' };
    }
    response.statusCode = reply.status;
    response.setHeader('Content-Type', reply.contentType ?? 'text/plain; charset=utf-8');
    response.end(reply.body);
  }
}
