import {
  formatAddress,
  inPrefix,
  type Prefix,
  parseAddress,
  parsePrefix,
  unmapped,
} from '../base/address.ts';
import { messageOf } from '../base/errors.ts';
import { CorefileError, type Directive, warnAbout } from '../corefile/directive.ts';
import { compileExpression, type Expression } from '../lang/expression/expression.ts';
import type { Callable, Term } from '../lang/expression/term.ts';
import { asZone, TIME_FUNCTIONS } from '../lang/expression/time/functions.ts';
import { Time } from '../lang/expression/time/times.ts';
import { LOCAL } from '../lang/expression/time/zones.ts';
import { asString, ExpressionError, type TypeName, type Value } from '../lang/expression/values.ts';
import { MAX_MESSAGE_SIZE, MIN_UDP_SIZE } from '../wire/constants.ts';
import { classNames, typeNames } from '../wire/mnemonics.ts';
import { byAddress, byLocalAddress, byProtocol, type Classifier } from './client-class.ts';
import type { Client, Query } from './query.ts';
import type { Trail } from './trail.ts';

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

function ofClass<T extends string>(classifier: Classifier<T>, format: (value: T) => string): QueryFunction {
  return { takes: [], gives: 'string', call: (_, { context }) => format(context.trail.classify(classifier)) };
}

const clientIp = ofClass(byAddress, formatAddress);

/** `incidr(client_ip(), '…')` makes two classes of client, where `client_ip()` alone makes one for each address. */
function inCidrOfClient([address, prefixText]: readonly Term<QueryContext>[]):
  | Term<QueryContext>
  | undefined {
  if (address?.callee !== clientIp || prefixText?.constant === undefined) return undefined;
  const prefix = parsePrefix(asString(prefixText.constant));
  if (!prefix || !asString(prefixText.constant).includes('/')) return undefined;
  const isInside: Classifier<boolean> = (client) => inPrefix(unmapped(client.address), prefix);
  return { type: 'bool', evaluate: ({ context }) => context.trail.classify(isInside) };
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
    client_ip: clientIp,
    port: ofClient('string', (client) => String(client.port)),
    server_ip: ofClass(byLocalAddress, formatAddress),
    server_port: ofClient('string', (client) => String(client.localPort)),
    proto: ofClass(byProtocol, String),
    id: ofClient('int', (client) => BigInt(client.request.id)),
    opcode: ofClient('int', (client) => BigInt(client.request.opcode)),
    size: ofClient('int', (client) => BigInt(client.requestSize)),
    bufsize: ofClient('int', bufferSize),
    now: {
      takes: ['any?'],
      call([zone], { context }): Value {
        context.trail.doNotStore();
        return new Time(BigInt(Date.now()) * 1_000_000n, zone === undefined ? LOCAL : asZone(zone));
      },
    },
    incidr: {
      takes: ['string', 'string'],
      gives: 'bool',
      check: ([, prefix]) => prefix === undefined || toPrefix(prefix),
      specialize: inCidrOfClient,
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
  // CoreDNS looks at an argument only when a query comes, and the expression then counts as false.
  const warning = (callable: Callable<C>): Callable<C> => ({
    ...callable,
    check(constants): void {
      try {
        callable.check?.(constants);
      } catch (error) {
        warnAbout(line, `${messageOf(error)}, so the expression fails when it gets there`, 'correct it');
      }
    },
  });
  const lenient = new Map(
    [...Object.entries(TIME_FUNCTIONS), ...functions].map(([name, callable]) => [
      name,
      callable.check ? warning(callable) : callable,
    ]),
  );
  try {
    return compileExpression(words.join(' '), lenient, variableNames);
  } catch (error) {
    if (!(error instanceof ExpressionError)) throw error;
    const remedy = 'correct it, and put it in double quotes if it holds # or a lone brace';
    throw new CorefileError(line, `the expression is not valid: ${error.message}`, remedy);
  }
}
