import { formatAddress } from '../../base/address.ts';
import type { LogFields } from '../../base/log.ts';
import type { Exchange } from '../../chain/exchange.ts';
import type { Query } from '../../chain/query.ts';
import type { Reply } from '../../chain/reply.ts';
import type { Trail } from '../../chain/trail.ts';
import type { Workloads } from '../../cluster/workloads.ts';
import { rcodeNames, typeNames } from '../../wire/mnemonics.ts';

export type FieldsOf = (exchange: Exchange) => LogFields;

/** The fields of a query's line in JSON. The function that it gives holds neither query nor reply. */
export function queryFields(
  { name, type }: Query,
  { rcode, origin }: Reply,
  { upstream }: Trail,
  workloads: Workloads | undefined,
): FieldsOf {
  return (exchange) => {
    const address = exchange.clientAddress();
    const caller = workloads?.callerAt(address);
    const pod = caller?.nature === 'pod' ? caller : undefined;
    return {
      client: formatAddress(address),
      name,
      type: typeNames.format(type),
      rcode: rcodeNames.format(rcode),
      duration: Math.round(exchange.seconds * 1e6) / 1e6,
      origin,
      upstream,
      namespace: pod?.namespace,
      pod: pod?.pod,
      workload: pod?.workload,
      workload_kind: pod?.workloadKind,
    };
  };
}
