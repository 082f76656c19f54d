import {
  formatAddress,
  inPrefix,
  type Prefix,
  parseAddress,
  parsePrefix,
  unmapped,
} from '../../base/address.ts';
import { compileExpression, type Expression } from '../../base/expression/expression.ts';
import type { Callable } from '../../base/expression/term.ts';
import { asString, ExpressionError, type TypeName, type Value } from '../../base/expression/values.ts';
import type { Client, Query } from '../../chain/query.ts';
import type { Trail } from '../../chain/trail.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';
import { MAX_MESSAGE_SIZE, MIN_UDP_SIZE } from '../../wire/constants.ts';
import { classNames, typeNames } from '../../wire/mnemonics.ts';

export interface QueryContext {
  readonly query: Query;
  readonly trail: Trail;
}

type QueryFunction = Callable<QueryContext>;

const MAX_KEPT_PREFIXES = 1024;
const prefixes = new Map<string, Prefix>();

function toPrefix(value: Value | undefined): Prefix {
  const text = asString(value);
  const prefix = prefixes.get(text) ?? (text.includes('/') ? parsePrefix(text) : undefined);
  if (!prefix) throw new ExpressionError(`${JSON.stringify(text)} is not a CIDR prefix`);
  if (prefixes.size < MAX_KEPT_PREFIXES) prefixes.set(text, prefix);
  return prefix;
}

function inCidr([addressText, prefixText]: readonly Value[]): boolean {
  const address = parseAddress(asString(addressText));
  if (!address) throw new ExpressionError(`${JSON.stringify(addressText)} is not an IP address`);
  return inPrefix(unmapped(address), toPrefix(prefixText));
}

function ofQuery(gives: TypeName, read: (query: Query) => Value): QueryFunction {
  return { takes: [], gives, call: (_, { context }) => read(context.query) };
}

/** Only a call that really happens keeps the reply out of the answer table. */
function ofClient(gives: TypeName, read: (client: Client) => Value): QueryFunction {
  return { takes: [], gives, call: (_, { context }) => read(context.trail.client()) };
}

function bufferSize({ protocol, request }: Client): bigint {
  return BigInt(protocol === 'tcp' ? MAX_MESSAGE_SIZE : Math.max(request.edns?.udpSize ?? 0, MIN_UDP_SIZE));
}

/** What the expressions of `view` and `template` can ask about a query. */
export const QUERY_FUNCTIONS: ReadonlyMap<string, QueryFunction> = new Map(
  Object.entries<QueryFunction>({
    name: ofQuery('string', (query) => query.name),
    type: ofQuery('string', (query) => typeNames.format(query.type)),
    class: ofQuery('string', (query) => classNames.format(query.class)),
    do: ofQuery('bool', (query) => query.dnssecOk),
    client_ip: ofClient('string', (client) => formatAddress(client.address)),
    port: ofClient('string', (client) => String(client.port)),
    server_ip: ofClient('string', (client) => formatAddress(client.localAddress)),
    server_port: ofClient('string', (client) => String(client.localPort)),
    proto: ofClient('string', (client) => client.protocol),
    id: ofClient('int', (client) => BigInt(client.request.id)),
    opcode: ofClient('int', (client) => BigInt(client.request.opcode)),
    size: ofClient('int', (client) => BigInt(client.requestSize)),
    bufsize: ofClient('int', bufferSize),
    incidr: {
      takes: ['string', 'string'],
      gives: 'bool',
      check: ([, prefix]) => prefix === undefined || toPrefix(prefix),
      call: inCidr,
    },
    metadata: {
      takes: ['string'],
      gives: 'string',
      call: ([label], { context }) => context.trail.label(asString(label)) ?? '',
    },
  }),
);

/** The Corefile has split the expression into words, which are joined again. */
export function readExpression<C>(
  line: Directive,
  words: readonly string[],
  functions: ReadonlyMap<string, Callable<C>>,
  variableNames: readonly string[] = [],
): Expression<C> {
  try {
    return compileExpression(words.join(' '), functions, variableNames);
  } catch (error) {
    if (!(error instanceof ExpressionError)) throw error;
    const remedy = 'correct it, and put it in double quotes if it holds # or a lone brace';
    throw new CorefileError(line, `the expression is not valid: ${error.message}`, remedy);
  }
}
