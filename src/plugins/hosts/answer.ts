import type { Query } from '../../chain/query.ts';
import { extendedError, makeReply, type Reply } from '../../chain/reply.ts';
import type { Trail } from '../../chain/trail.ts';
import { ExtendedError, Rcode, RecordType } from '../../wire/constants.ts';
import { closestZone } from '../../wire/name.ts';
import { addressRecord, isAddressType, makeRecord, nameData } from '../../wire/records.ts';
import { addressOfReverseName } from '../../wire/reverse-name.ts';
import type { HostTable } from './host-table.ts';
import type { HostsOptions } from './options.ts';

/** What every answer from a hosts file depends on, and every query that one let pass. */
export const HOSTS_VERSION = 'hosts';

/** A hosts file has no SOA to put in a denial. It is no fault of the server, so `errors` is not told. */
const NOT_LISTED = makeReply('hosts', {
  rcode: Rcode.SERVFAIL,
  options: [
    extendedError(
      ExtendedError.OTHER,
      'the name is not in the hosts file, and "hosts" has no "fallthrough" for it',
    ),
  ],
});

/** Undefined passes the query on. */
export function answerFromHosts(
  table: HostTable,
  options: HostsOptions,
  query: Query,
  trail: Trail,
): Reply | undefined {
  const { name, type } = query;
  if (type === RecordType.PTR) return answerReverse(table, options, query, trail);
  if (closestZone(name, options.zones) === undefined) return undefined;
  trail.dependOn(HOSTS_VERSION);
  const addresses = table.addressesOf(name);
  if (addresses.length === 0) {
    const passes = closestZone(name, options.fallthrough) !== undefined;
    trail.explain?.(
      'hosts',
      `${name} is not listed, so it ${passes ? 'falls through' : 'fails: no "fallthrough" covers it'}`,
    );
    return passes ? undefined : NOT_LISTED;
  }
  if (options.fallthroughUnsupported && !isAddressType(type) && closestZone(name, options.fallthrough)) {
    trail.explain?.('hosts', `${name} is listed, but "fallthrough_unsupported" passes this type on`);
    return undefined;
  }
  const answer = addresses
    .map((address) => addressRecord(name, options.ttl, address))
    .filter((record) => record.type === type);
  trail.explain?.(
    'hosts',
    `${name} is listed inline or in ${options.path}; addresses of this type: ${answer.length}`,
  );
  return makeReply('hosts', { authoritative: true, answer });
}

/** Reverse names need not lie in the directive's zones, and unknown ones always pass. */
function answerReverse(
  table: HostTable,
  options: HostsOptions,
  { name }: Query,
  trail: Trail,
): Reply | undefined {
  const address = addressOfReverseName(name);
  if (address === undefined) return undefined;
  trail.dependOn(HOSTS_VERSION);
  const answer = table
    .namesOf(address)
    .map((target) => makeRecord(name, RecordType.PTR, options.ttl, nameData(target)));
  if (answer.length === 0) return undefined;
  trail.explain?.('hosts', `the address is listed inline or in ${options.path}`);
  return makeReply('hosts', { authoritative: true, answer });
}
