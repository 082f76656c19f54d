import { type Address, parseAddress } from '../base/address.ts';
import type { Clock } from '../base/clock.ts';
import type { Client, Query } from '../chain/query.ts';
import { Trail } from '../chain/trail.ts';
import type { ListenerPlan } from '../server/listener-plan.ts';
import type { Router } from '../server/router.ts';
import { Flag, Opcode, Rcode, RecordClass } from '../wire/constants.ts';
import { encodeMessage } from '../wire/encode.ts';
import type { Message } from '../wire/message.ts';
import { typeNames } from '../wire/mnemonics.ts';
import type { LowerName } from '../wire/name.ts';
import { formatRecord } from '../wire/presentation/format.ts';
import { formatOutcome, outcomeOfReply, verdictOf } from './outcome.ts';
import type { QueryTrace } from './reports.ts';

export interface ListenerChoice {
  readonly listener: ListenerPlan;
  readonly router: Router;
  readonly from: Address;
}

const MAX_STEPS = 200;
const MAX_RECORDS = 100;
const CLIENT_PORT = 49_152;

/** A client that asks as the C library does: over UDP, with recursion desired and without EDNS. */
function clientFor({ listener, from }: ListenerChoice, name: LowerName, type: number): Client {
  const request: Message = {
    id: 0,
    flags: Flag.RD,
    opcode: Opcode.QUERY,
    rcode: Rcode.NOERROR,
    questions: [{ name, type, class: RecordClass.IN }],
    answer: [],
    authority: [],
    additional: [],
    edns: undefined,
  };
  return {
    address: from,
    port: CLIENT_PORT,
    localAddress:
      parseAddress(listener.host) ?? (parseAddress(from.length === 4 ? '127.0.0.1' : '::1') as Address),
    localPort: listener.port,
    protocol: listener.scheme === 'tls' ? 'tcp' : 'udp',
    request,
    hasOptions: false,
    requestSize: encodeMessage(request).length,
  };
}

function blockOf({ routes }: ListenerPlan, { route }: Trail): Pick<QueryTrace, 'block'> {
  const found = routes.find(
    ({ key, block }) => key.zone === route.zone && (block.settings.view?.name ?? '') === route.view,
  );
  if (!found) return {};
  const { key, block } = found;
  return { block: { place: `${key.file}:${key.line}`, directives: block.plugins.map(({ name }) => name) } };
}

/**
 * Sends one question down the chain and takes down what each plugin says. No reporter or observer runs
 * and the answer table is passed by, so it is not counted, logged or stored as a query.
 */
export async function trace(
  entrance: ListenerChoice,
  name: LowerName,
  type: number,
  clock: Clock,
): Promise<QueryTrace> {
  const { listener, router } = entrance;
  const query: Query = {
    name,
    type,
    class: RecordClass.IN,
    recursionDesired: true,
    checkingDisabled: false,
    authenticData: false,
    dnssecOk: false,
    wantsNsid: false,
    upstreamOptions: [],
  };
  const steps: QueryTrace['steps'][number][] = [];
  const trail = new Trail(router, clientFor(entrance, name, type));
  trail.dryRun = true;
  trail.explain = (plugin, finding) => {
    if (steps.length < MAX_STEPS) steps.push({ plugin, finding });
    else steps[MAX_STEPS] = { plugin: 'server', finding: 'further steps are left out' };
  };
  const startedAt = clock.now();
  // A reload then keeps this configuration until the reply is there.
  router.pending++;
  try {
    const reply = await router.dispatch(query, trail);
    const outcome = outcomeOfReply(reply);
    return {
      name,
      type: typeNames.format(type),
      listener: listener.server,
      ...blockOf(listener, trail),
      steps,
      outcome: formatOutcome(outcome),
      verdict: verdictOf(outcome),
      repliedBy: reply.plugin || 'server',
      ...(reply.error === undefined ? {} : { error: reply.error }),
      milliseconds: Math.round((clock.now() - startedAt) * 10) / 10,
      answer: reply.answer.slice(0, MAX_RECORDS).map(formatRecord),
      moreAnswers: Math.max(reply.answer.length - MAX_RECORDS, 0),
      authority: reply.authority.slice(0, MAX_RECORDS).map(formatRecord),
    };
  } finally {
    router.pending--;
  }
}
