import type { IncomingMessage, ServerResponse } from 'node:http';
import { Agent, createServer, request as send } from 'node:https';
import type { Socket } from 'node:net';
import { type ApiAccess, urlOf, writeKubeconfig } from './api-access.ts';
import type { Cluster } from './cluster.ts';
import { listen } from './listening.ts';
import { atHome } from './network-switch.ts';
import { releaseLater } from './resources.ts';

export interface SeenRequest {
  readonly method: string;
  readonly url: URL;
  /** The path's last segment, such as `endpointslices`. */
  readonly resource: string;
  readonly isWatch: boolean;
  readonly token: string | undefined;
  /** By `performance.now()`. */
  readonly at: number;
}

export type Fault =
  /** Answers with a Status object, as the API server does. */
  | { readonly status: number; readonly retryAfter?: number }
  /** Accepts a watch and ends it with an ERROR event, which is how 410 Gone usually arrives. */
  | { readonly errorEvent: number }
  /** Passes this much of the body, then drops the connection. */
  | { readonly cutAfterBytes: number }
  /** Passes the request on after this many milliseconds. */
  | { readonly delay: number }
  /** Changes the request's URL on its way, for instance to shrink `limit`. */
  | { readonly rewrite: (url: URL) => void };

interface Rule {
  readonly matches: (request: SeenRequest) => boolean;
  readonly fault: Fault;
  left: number;
}

const REASONS: Readonly<Record<number, string>> = {
  401: 'Unauthorized',
  403: 'Forbidden',
  410: 'Expired',
  429: 'TooManyRequests',
};

function statusObject(code: number): object {
  const reason = REASONS[code] ?? 'InternalError';
  return { kind: 'Status', apiVersion: 'v1', status: 'Failure', message: `injected ${code}`, reason, code };
}

/** Stands in for a real API server over HTTP/1.1, passes everything on, and goes wrong on request. */
export class FaultProxy {
  /** Every request so far. Tests may empty it. */
  readonly requests: SeenRequest[] = [];
  /** Milliseconds by which watch events are late from now on. Other requests stay prompt. */
  watchDelay = 0;
  readonly #cluster: Cluster;
  readonly #agent: Agent;
  readonly #connections = new Set<Socket>();
  readonly #blackHoled = new WeakSet<Socket>();
  readonly #watches = new Map<ServerResponse, SeenRequest>();
  readonly #rules = new Set<Rule>();
  #port = 0;
  #refusing = false;
  #watchesHeld: Promise<void> | undefined;

  private constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.#agent = new Agent({ ca: cluster.admin.ca, keepAlive: true });
    releaseLater(() => this.#agent.destroy());
  }

  static async start(cluster: Cluster): Promise<FaultProxy> {
    const proxy = new FaultProxy(cluster);
    const { cert, key } = cluster.certificate;
    // A proxy that closed idle connections would give a black hole away.
    const server = createServer({ cert, key, keepAliveTimeout: 0 }, (request, response) =>
      proxy.#handle(request, response),
    );
    server.prependListener('connection', (socket: Socket) => {
      if (proxy.#refusing) setImmediate(() => socket.destroy());
    });
    server.on('secureConnection', (socket) => {
      proxy.#connections.add(socket);
      socket.once('close', () => proxy.#connections.delete(socket));
    });
    proxy.#port = await atHome(() => listen(server));
    return proxy;
  }

  /** The DNS account's way to the API server through this proxy. */
  get dns(): ApiAccess {
    return { ...this.#cluster.dns, port: this.#port };
  }

  get openWatches(): SeenRequest[] {
    return [...this.#watches.values()];
  }

  kubeconfig(): string {
    return writeKubeconfig(this.dns);
  }

  /** Applies `fault` to the next `times` matching requests. Returns a function that withdraws it. */
  inject(matches: (request: SeenRequest) => boolean, fault: Fault, times = 1): () => void {
    const rule = { matches, fault, left: times };
    this.#rules.add(rule);
    return () => void this.#rules.delete(rule);
  }

  /** Keeps watch events back until the returned function is called. Other requests stay prompt. */
  holdWatches(): () => void {
    let release = (): void => {};
    this.#watchesHeld = new Promise((resolve) => {
      release = resolve;
    });
    return release;
  }

  /** Writes raw text into the open watches of a resource. */
  writeToWatches(resource: string, text: string): void {
    for (const [response, seen] of this.#watches) if (seen.resource === resource) response.write(text);
  }

  /** The connections that are open now stay open and never say another word. New ones work. */
  blackHole(): void {
    for (const socket of this.#connections) this.#blackHoled.add(socket);
  }

  cutConnections(): void {
    for (const socket of this.#connections) socket.destroy();
  }

  /** Drops every connection, and each new one before its handshake, until `accept`. */
  refuse(): void {
    this.#refusing = true;
    this.cutConnections();
  }

  accept(): void {
    this.#refusing = false;
  }

  #handle(request: IncomingMessage, response: ServerResponse): void {
    const url = new URL(urlOf(this.#cluster.admin) + request.url);
    const seen: SeenRequest = {
      method: request.method ?? 'GET',
      url,
      resource: url.pathname.slice(url.pathname.lastIndexOf('/') + 1),
      isWatch: ['true', '1'].includes(url.searchParams.get('watch') ?? ''),
      token: request.headers.authorization?.replace('Bearer ', ''),
      at: performance.now(),
    };
    this.requests.push(seen);
    if (this.#refusing) request.socket.destroy();
    if (this.#refusing || this.#blackHoled.has(request.socket)) return;

    const rule = [...this.#rules].find(({ matches, left }) => left > 0 && matches(seen));
    if (rule) rule.left--;
    const fault = rule?.fault ?? { cutAfterBytes: Number.POSITIVE_INFINITY };
    const json = { 'content-type': 'application/json' };
    if ('status' in fault) {
      const headers =
        fault.retryAfter === undefined ? json : { ...json, 'retry-after': `${fault.retryAfter}` };
      response.writeHead(fault.status, headers).end(JSON.stringify(statusObject(fault.status)));
    } else if ('errorEvent' in fault) {
      const event = { type: 'ERROR', object: statusObject(fault.errorEvent) };
      response.writeHead(200, json).end(`${JSON.stringify(event)}\n`);
    } else if ('delay' in fault) {
      setTimeout(() => this.#pass(request, response, seen), fault.delay).unref();
    } else if ('rewrite' in fault) {
      const rewritten = new URL(url);
      fault.rewrite(rewritten);
      this.#pass(request, response, { ...seen, url: rewritten });
    } else {
      this.#pass(request, response, seen, fault.cutAfterBytes);
    }
  }

  #pass(
    request: IncomingMessage,
    response: ServerResponse,
    seen: SeenRequest,
    allowance = Number.POSITIVE_INFINITY,
  ): void {
    const { socket, method, headers } = request;
    if (socket.destroyed) return;
    let left = allowance;
    let queue = Promise.resolve();
    /** Steps keep their order, whatever the delay was when each arrived. */
    const deliver = (step: () => void, mayBeLate = seen.isWatch): void => {
      const due = performance.now() + (mayBeLate ? this.watchDelay : 0);
      queue = queue.then(async () => {
        const wait = due - performance.now();
        if (wait > 0) await new Promise((resolve) => setTimeout(resolve, wait).unref());
        if (mayBeLate) await this.#watchesHeld;
        if (!this.#blackHoled.has(socket) && !socket.destroyed && left >= 0) step();
      });
    };
    const write = (chunk: Buffer): void => {
      if (chunk.length > left) response.write(chunk.subarray(0, left), () => socket.destroy());
      else response.write(chunk);
      left -= chunk.length;
    };

    const onward = atHome(() => send(seen.url, { method, headers, agent: this.#agent }));
    onward.on('error', () => deliver(() => socket.destroy()));
    onward.once('response', (reply) => {
      deliver(() => {
        response.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
        if (seen.isWatch && reply.statusCode === 200) this.#watches.set(response, seen);
      }, false);
      reply.on('data', (chunk: Buffer) => deliver(() => write(chunk)));
      reply.on('error', () => deliver(() => socket.destroy()));
      reply.once('end', () =>
        deliver(() => {
          this.#watches.delete(response);
          response.end();
        }),
      );
    });
    response.once('close', () => {
      this.#watches.delete(response);
      if (!response.writableEnded) onward.destroy();
    });
    request.pipe(onward);
  }
}
