import { createHmac, timingSafeEqual, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { request } from 'node:https';
import { json } from 'node:stream/consumers';
import { type Address, formatAddress, type HostPort } from '../base/address.ts';
import type { Fields } from '../base/json-fields.ts';
import type { Slice } from '../cluster/objects.ts';
import { unpackEndpoints } from '../cluster/packed-endpoints.ts';
import { INQUIRY_PATH } from './protocol.ts';

/** The replicas of a relay have one certificate and key. So each knows another by them, and needs no further secret. */

export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

const MAX_PEERS = 32;
const PATIENCE = 3000;

const proofOf = ({ key }: KeyPair): string =>
  `Peer ${createHmac('sha256', key).update('truename relay').digest('hex')}`;

export function isPeer(authorization: string | undefined, pair: KeyPair): boolean {
  const [given, wanted] = [authorization ?? '', proofOf(pair)].map((text) => Buffer.from(text)) as [
    Buffer,
    Buffer,
  ];
  return given.length === wanted.length && timingSafeEqual(given, wanted);
}

/** The other endpoints of the Service that leads to this relay's port. */
export function findPeers(slices: Iterable<Slice>, own: readonly Address[], port: number): HostPort[] {
  const addressesIn = ({ endpoints }: Slice): Address[] =>
    Array.from(unpackEndpoints(endpoints), (it) => it.address);
  const serving = [...slices].filter(({ ports }) => ports.some((it) => it.port === port));
  for (const home of serving) {
    const self = addressesIn(home).find((address) => own.includes(address));
    if (self === undefined) continue;
    const others = serving
      .filter(({ namespace, service }) => namespace === home.namespace && service === home.service)
      .flatMap(addressesIn)
      .filter((address) => address.length === self.length && !own.includes(address));
    return [...new Set(others)]
      .slice(0, MAX_PEERS)
      .map((address) => ({ host: formatAddress(address), port }));
  }
  return [];
}

/** The proof is sent only to a server that has shown our own certificate. @throws Error */
export async function callPeer({ host, port }: HostPort, pair: KeyPair, body: object): Promise<Fields> {
  const text = JSON.stringify(body);
  const call = request({
    host,
    port,
    method: 'POST',
    path: INQUIRY_PATH,
    headers: { authorization: proofOf(pair), 'content-length': Buffer.byteLength(text) },
    agent: false,
    ca: pair.cert,
    allowPartialTrustChain: true,
    checkServerIdentity: (_, { raw }) =>
      new X509Certificate(pair.cert).raw.equals(raw) ? undefined : new Error('it has another certificate'),
    signal: AbortSignal.timeout(PATIENCE),
  });
  const [response] = (await once(call.on('error', () => undefined).end(text), 'response')) as [
    IncomingMessage,
  ];
  const reply: Fields = Object(await json(response));
  if (response.statusCode !== 200) throw new Error(String(reply.message));
  return reply;
}
