import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { pause } from '../base/back-off.ts';
import { messageOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Authenticator, Identity } from './authenticator.ts';
import { FEED_PATH, parseSubscription, READY_PATH, SLICES_PATH } from './protocol.ts';
import { Refusal } from './refusal.ts';
import type { Relay } from './relay.ts';
import type { Strangers } from './strangers.ts';

export interface RouteParts {
  readonly relay: Relay;
  readonly authenticator: Authenticator;
  readonly strangers: Strangers;
  /** Undefined unless taint removal is switched on. */
  readonly removeTaint: ((node: string) => Promise<void>) | undefined;
  readonly runtime: Runtime;
}

function sendJson(response: ServerResponse, status: number, body: object): void {
  const headers = { 'content-type': 'application/json', ...(status === 429 && { 'retry-after': '1' }) };
  response.writeHead(status, headers).end(JSON.stringify(body));
}

/** The relay's HTTP interface. Nothing is answered before the token has been accepted. */
export function relayRoutes({
  relay,
  authenticator,
  strangers,
  removeTaint,
  runtime,
}: RouteParts): (request: IncomingMessage, response: ServerResponse) => void {
  const { clock, log, metrics } = runtime;
  const refusals = metrics.counter({
    name: 'truename_relay_refusals_total',
    help: 'Requests that were turned down, by status code.',
    labels: ['code'],
  });

  async function endWithToken(
    socket: Socket,
    first: Identity,
    authenticate: () => Promise<Identity>,
  ): Promise<void> {
    const closed = new AbortController();
    socket.once('close', () => closed.abort());
    try {
      for (let identity = first; !socket.destroyed; ) {
        await pause(clock, Math.max(identity.validUntil - clock.wallTime(), 1), closed.signal);
        if (!socket.destroyed) identity = await authenticate();
      }
    } catch {
      socket.destroy();
    }
  }

  async function route(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { socket, method, headers, url = '' } = request;
    const token = /^Bearer (\S+)$/i.exec(headers.authorization ?? '')?.[1] ?? '';
    const authenticate = (): Promise<Identity> =>
      authenticator.authenticate(token, socket.remoteAddress ?? '');
    const identity = await authenticate();
    strangers.forget(socket);
    const [path = '', search] = url.split('?');
    const query = new URLSearchParams(search);
    if (method === 'GET' && path === FEED_PATH) {
      const subscription = parseSubscription(query);
      if (!subscription) throw new Refusal(400, 'the relay does not understand this subscription');
      if (subscription.has('pods') && !identity.node)
        log.warning(`${socket.remoteAddress} gets no pods: its token names no node`);
      await relay.prepare([...subscription.keys()]);
      // Without chunked encoding, the same bytes can go straight to every socket.
      response.removeHeader('transfer-encoding');
      response
        .writeHead(200, { 'content-type': 'application/octet-stream', connection: 'close' })
        .flushHeaders();
      relay.feed(subscription, identity.node, socket);
      void endWithToken(socket, identity, authenticate);
    } else if (method === 'GET' && path.startsWith(`${SLICES_PATH}/`)) {
      const [namespace = '', name = ''] = path.slice(SLICES_PATH.length + 1).split('/');
      const slices = await relay.readSlices(
        { namespace, name },
        query.get('since') ?? '',
        query.has('urgent'),
      );
      sendJson(response, 200, { slices });
    } else if (method === 'POST' && path === READY_PATH) {
      await removeTaint?.(identity.node);
      // It is asked once, and an idle connection for every node would only take memory.
      sendJson(response.setHeader('connection', 'close'), 200, {});
    } else {
      throw new Refusal(404, 'no such path');
    }
  }

  return (request, response) => {
    route(request, response).catch((error: unknown) => {
      const status = error instanceof Refusal ? error.status : 500;
      if (status === 500) log.error(`relay: ${messageOf(error)}`);
      refusals.with(String(status)).value++;
      if (response.headersSent) request.socket.destroy();
      else sendJson(response, status, { message: messageOf(error) });
    });
  };
}
