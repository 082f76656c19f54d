import { type Address, parseAddress, unmapped } from '../base/address.ts';
import type { Server } from '../server/server.ts';
import { RecordType } from '../wire/constants.ts';
import { typeNames } from '../wire/mnemonics.ts';
import { isWithin, type LowerName } from '../wire/name.ts';
import { reverseName } from '../wire/reverse-name.ts';
import { describeClient, identify } from './pods.ts';
import type { ExplainRequest, Explanation, QueryTrace } from './reports.ts';
import { type AdminContext, readInput, readName } from './request.ts';
import { namesToTry, searchOf } from './search.ts';
import { type ListenerChoice, trace } from './trace.ts';

const LOOPBACK = parseAddress('127.0.0.1') as Address;
const DNS_PORT = 53;

/** Without a port: the listener on 53, where pods ask, or else the first that has a block for the name. */
function entranceFor(
  server: Server,
  name: LowerName,
  port: number | undefined,
  from: Address,
): ListenerChoice {
  const all = [...server.configuration.routers].map(([listener, router]) => ({ listener, router, from }));
  const onPort = all.filter(({ listener }) => listener.port === (port ?? DNS_PORT));
  if (port !== undefined && onPort.length === 0) {
    throw new Error(
      `the server listens on ${all.map(({ listener }) => listener.server).join(', ')}, not on port ${port}`,
    );
  }
  const choices = onPort.length > 0 ? onPort : all;
  const fitting = choices.find(({ listener }) => listener.routes.some(({ key }) => isWithin(name, key.zone)));
  return fitting ?? (choices[0] as ListenerChoice);
}

export async function* explain(
  { server, runtime }: AdminContext,
  inquiry: ExplainRequest,
): AsyncGenerator<Explanation | undefined> {
  const address = parseAddress(String(inquiry.name));
  const name = address ? reverseName(address) : readName(inquiry.name);
  const type = readInput(inquiry.type ?? (address ? 'PTR' : 'A'), 'a record type', typeNames.parse);
  if (type === RecordType.AXFR || type === RecordType.IXFR)
    throw new Error('a zone transfer cannot be explained');
  const from =
    inquiry.from === undefined ? undefined : unmapped(readInput(inquiry.from, 'an IP address', parseAddress));
  const client = from === undefined ? undefined : await identify(server, from);
  const search = inquiry.search && !address ? searchOf(server, client, inquiry.namespace) : undefined;

  const ways: QueryTrace[] = [];
  for (const next of search ? namesToTry(inquiry.name, name, search) : [name]) {
    const way = await trace(
      entranceFor(server, next, inquiry.port, from ?? LOOPBACK),
      next,
      type,
      runtime.clock,
    );
    ways.push(way);
    // What comes after a failure depends on the client's C library.
    if (way.verdict !== 'denial') break;
    yield;
  }
  yield { client: describeClient(server, from ?? LOOPBACK, client?.name), ...(search && { search }), ways };
}
