import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { json } from 'node:stream/consumers';
import { pause } from '../base/back-off.ts';
import { messageOf } from '../base/errors.ts';
import type { Fields } from '../base/json-fields.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Pod } from '../cluster/objects.ts';
import type { Router } from '../server/router.ts';
import type { Authenticator, NodeIdentity } from './authenticator.ts';
import type { Inquiries, Step } from './inquiries.ts';
import type { OfferSender } from './offer-feed.ts';
import {
  FEED_PATH,
  FINDINGS_PATH,
  INQUIRY_PATH,
  OFFER_HEADER,
  PODS_PATH,
  parseSubscription,
  QUERY_PATH,
  READY_PATH,
  Refusal,
  SLICES_PATH,
} from './protocol.ts';
import { answerProxiedQuery } from './proxied-query.ts';
import type { Relays } from './relays.ts';
import { takeSelection } from './selection.ts';
import type { UnauthenticatedConnections } from './unauthenticated.ts';

export interface RouteParts {
  readonly relays: Relays;
  readonly offers: OfferSender;
  readonly inquiries: Inquiries;
  /** Whether the header proves that another replica of this relay asks. */
  isPeer(authorization: string | undefined): boolean;
  /** Where the relay's own DNS server takes the queries of pods. */
  router(): Router | undefined;
  readonly authenticator: Authenticator;
  readonly unauthenticated: UnauthenticatedConnections;
  /** Undefined unless taint removal is switched on. */
  readonly removeTaint: ((node: string) => Promise<void>) | undefined;
  findPods(node: string): Promise<Pod[]>;
  readonly runtime: Runtime;
}

/** The largest query in base 64, and room to spare. */
const MAX_BODY_BYTES = 16 << 10;
/** The largest audit of one node. */
const MAX_FINDINGS_BYTES = 8 << 20;

async function bodyOf(request: IncomingMessage, what: string, maxBytes: number): Promise<Fields> {
  if (!(Number(request.headers['content-length']) <= maxBytes))
    throw new Refusal(413, `${what} must state its length, of at most ${maxBytes} bytes`);
  return Object(await json(request).catch(() => undefined));
}

function sendJson(response: ServerResponse, status: number, body: object): void {
  const headers = { 'content-type': 'application/json', ...(status === 429 && { 'retry-after': '1' }) };
  response.writeHead(status, headers).end(JSON.stringify(body));
}

/** The relay's HTTP interface. Nothing is answered before the token has been accepted. */
export function relayRoutes({
  relays,
  offers,
  inquiries,
  isPeer,
  router,
  authenticator,
  unauthenticated,
  removeTaint,
  findPods,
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
    first: NodeIdentity,
    authenticate: () => Promise<NodeIdentity>,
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
    if (method === 'POST' && url === INQUIRY_PATH) {
      if (!isPeer(headers.authorization))
        throw new Refusal(401, 'only another replica of this relay may ask that');
      const step = await bodyOf(request, 'an inquiry', MAX_BODY_BYTES);
      return sendJson(response, 200, inquiries.perform(step as unknown as Step));
    }
    const token = /^Bearer (\S+)$/i.exec(headers.authorization ?? '')?.[1] ?? '';
    const authenticate = (): Promise<NodeIdentity> =>
      authenticator.authenticate(token, socket.remoteAddress ?? '');
    const identity = await authenticate();
    unauthenticated.forget(socket);
    const name = identity.node || (socket.remoteAddress ?? '');
    const [path = '', search] = url.split('?');
    const query = new URLSearchParams(search);
    const selection = takeSelection(query);
    if (!selection) throw new Refusal(400, 'the relay does not understand this selection');
    if (method === 'GET' && path === FEED_PATH) {
      const subscription = parseSubscription(query);
      const kinds = [...subscription.keys()];
      const relay = relays.forFeed({ selection, kinds });
      if (subscription.has('pods') && selection.pods === 'own' && !identity.node)
        log.warning(`${socket.remoteAddress} gets no pods: its token names no node`);
      await relay.prepare(kinds);
      // Without chunked encoding, the same bytes can go straight to every socket.
      response.removeHeader('transfer-encoding');
      response
        .writeHead(200, { 'content-type': 'application/octet-stream', connection: 'close' })
        .flushHeaders();
      const held = headers[OFFER_HEADER];
      relay.feed(
        subscription,
        identity.node,
        socket,
        held === undefined ? undefined : inquiries.noticesFor(name, socket, offers.noticesFor(String(held))),
      );
      void endWithToken(socket, identity, authenticate);
    } else if (method === 'GET' && path.startsWith(`${SLICES_PATH}/`)) {
      const [namespace = '', service = ''] = path.slice(SLICES_PATH.length + 1).split('/');
      const slices = await relays
        .of(selection)
        .readSlices({ namespace, name: service }, query.get('since') ?? '', query.has('urgent'));
      sendJson(response, 200, { slices });
    } else if (method === 'GET' && path === PODS_PATH) {
      sendJson(response, 200, { pods: await findPods(identity.node) });
    } else if (method === 'POST' && path === QUERY_PATH) {
      const body = await bodyOf(request, 'a query', MAX_BODY_BYTES);
      const dns = router();
      if (!dns) throw new Refusal(503, 'the relay has no Corefile to answer by');
      sendJson(response, 200, await answerProxiedQuery(body, dns, socket.localAddress ?? ''));
    } else if (method === 'POST' && path === FINDINGS_PATH) {
      inquiries.take(name, await bodyOf(request, 'a reply', MAX_FINDINGS_BYTES));
      sendJson(response.setHeader('connection', 'close'), 200, {});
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
