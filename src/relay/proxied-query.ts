import { formatAddress, parseAddress, unmapped } from '../base/address.ts';
import { messageOf } from '../base/errors.ts';
import type { Fields } from '../base/json-fields.ts';
import { type Exchange, TAPS } from '../chain/exchange.ts';
import type { Client, Query } from '../chain/query.ts';
import { headerWord, makeReply, type Reply } from '../chain/reply.ts';
import { Trail } from '../chain/trail.ts';
import type { Router } from '../server/router.ts';
import { Flag, MAX_MESSAGE_SIZE, OptionCode, Rcode } from '../wire/constants.ts';
import { decodeMessage } from '../wire/decode.ts';
import { encodeMessage } from '../wire/encode.ts';
import type { Message } from '../wire/message.ts';
import { lowerCase } from '../wire/name.ts';
import { Refusal } from './protocol.ts';

/**
 * A query that a node puts to the relay's own DNS server in a pod's name. The node's token vouches for the
 * pod's address, which a plain DNS query could not carry to `acl` and `view`.
 */

const toText = (message: Message): string => encodeMessage(message).toString('base64');
const fromText = (text: unknown): Message => decodeMessage(Buffer.from(String(text), 'base64'));

/** On the node. `query` may differ from the client's request, if the node's own Corefile rewrote it. */
export function formatProxiedQuery(query: Query, { address, port, protocol, request }: Client): Fields {
  const questions = [{ name: query.name, type: query.type, class: query.class }];
  const message = toText({ ...request, questions, answer: [], authority: [], additional: [] });
  return { address: formatAddress(address), port, protocol, message };
}

/** On the node. @throws WireError */
export function parseProxiedReply({ message, plugin, maxUdpSize }: Fields, trail: Trail): Reply {
  if (message === undefined) return makeReply(String(plugin), { dropped: true });
  const { flags, rcode, answer, authority, additional, edns } = fromText(message);
  trail.limitUdpSize(Number(maxUdpSize) || MAX_MESSAGE_SIZE);
  return makeReply(String(plugin), {
    rcode,
    authoritative: (flags & Flag.AA) !== 0,
    truncated: (flags & Flag.TC) !== 0,
    recursionDesired: (flags & Flag.RD) !== 0,
    recursionAvailable: (flags & Flag.RA) !== 0,
    authenticData: (flags & Flag.AD) !== 0,
    answer,
    authority,
    additional,
    options: edns?.options ?? [],
  });
}

function readQuery(body: Fields, localAddress: string, localPort: number): [Query, Client] {
  const request = fromText(body.message);
  const { flags, edns, questions } = request;
  const [question] = questions;
  const address = parseAddress(String(body.address));
  if (!question || address === undefined) throw new Error('it lacks a question or an address');
  const query: Query = {
    ...question,
    name: lowerCase(question.name),
    recursionDesired: (flags & Flag.RD) !== 0,
    checkingDisabled: (flags & Flag.CD) !== 0,
    authenticData: (flags & Flag.AD) !== 0,
    dnssecOk: edns?.dnssecOk ?? false,
    wantsNsid: edns?.options.some(({ code }) => code === OptionCode.NSID) ?? false,
    upstreamOptions: [],
  };
  const client: Client = {
    address,
    port: Number(body.port) & 0xffff,
    localAddress: unmapped(parseAddress(localAddress) ?? address),
    localPort,
    protocol: body.protocol === 'tcp' ? 'tcp' : 'udp',
    request,
    hasOptions: (edns?.options.length ?? 0) > 0,
    requestSize: encodeMessage(request).length,
  };
  return [query, client];
}

/** A reply too large for any message loses records, as it would on the central servers. */
function replyText(query: Query, client: Client, reply: Reply): string {
  const { answer, authority, additional, options } = reply;
  try {
    return toText({
      ...client.request,
      flags: headerWord(query, reply) & ~0xf,
      // As `forward` has it: a transfer is not passed on.
      rcode: reply.transfer ? Rcode.NOTIMP : reply.rcode,
      answer,
      authority,
      additional,
      edns: { version: 0, udpSize: MAX_MESSAGE_SIZE, dnssecOk: query.dnssecOk, options },
    });
  } catch (error) {
    if (answer.length === 0) throw error;
    const fewer =
      additional.length > 0 ? {} : { answer: answer.slice(0, answer.length * 0.9), truncated: true };
    return replyText(query, client, { ...reply, additional: [], ...fewer });
  }
}

function showTaps(query: Query, trail: Trail, client: Client, replyText: string, startedAt: number): void {
  const taps = trail.dependencies.observers.filter((observer) => TAPS.has(observer));
  if (taps.length === 0) return;
  const [reply, finishedAt] = [Buffer.from(replyText, 'base64'), performance.now()];
  const exchange: Exchange = {
    id: client.request.id,
    clientsName: () => query.name,
    protocol: client.protocol,
    ipv6: client.address.length === 16,
    clientPort: client.port,
    clientAddress: () => client.address,
    localAddress: () => client.localAddress,
    requestSize: client.requestSize,
    bufferSize: MAX_MESSAGE_SIZE,
    replySize: reply.length,
    truncated: false,
    finishedAt,
    seconds: (finishedAt - startedAt) / 1000,
    messages: () => [encodeMessage(client.request), reply],
  };
  for (const tap of taps) tap(exchange);
}

/** On the relay. The node logs and counts the query, so no observer but a tap runs here. @throws Refusal */
export async function answerProxiedQuery(
  body: Fields,
  router: Router,
  localAddress: string,
): Promise<Fields> {
  let query: Query;
  let client: Client;
  try {
    [query, client] = readQuery(body, localAddress, router.port);
  } catch (error) {
    throw new Refusal(400, `the relay does not understand this query: ${messageOf(error)}`);
  }
  const trail = new Trail(router, client);
  // A reload then keeps this configuration until the reply is there.
  router.pending++;
  try {
    const startedAt = performance.now();
    const reply = await router.dispatch(query, trail);
    const message = reply.dropped ? '' : replyText(query, client, reply);
    showTaps(query, trail, client, message, startedAt);
    if (reply.dropped) return { plugin: reply.plugin };
    return { plugin: reply.plugin, message, maxUdpSize: trail.dependencies.maxUdpSize };
  } finally {
    router.pending--;
  }
}
