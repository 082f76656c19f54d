import { formatAddress } from '../../base/address.ts';
import { ZONE_SOURCE, type ZoneSource } from '../../chain/capabilities.ts';
import type { Host } from '../../chain/plugin.ts';
import type { Query } from '../../chain/query.ts';
import { extendedError, makeReply, type Reply } from '../../chain/reply.ts';
import type { Trail, Viewer } from '../../chain/trail.ts';
import { ExtendedError, Rcode, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import type { LowerName } from '../../wire/name.ts';
import { readSoa } from '../../wire/records.ts';
import { announceChanges } from './announce.ts';
import { admits, peersFor, type TransferRule } from './rules.ts';

type Contents = NonNullable<ReturnType<ZoneSource['read']>>;

/** Where several directives serve a zone, the one that a query meets first. Plugins start in reverse order. */
function readZone(host: Host, zone: LowerName, viewer?: Viewer): Contents | undefined {
  for (const source of host.provided(ZONE_SOURCE).toReversed()) {
    const contents = source.read(zone, viewer);
    if (contents) return contents;
  }
  return undefined;
}

/** The client's fault, so `errors` is not told. */
function refusal(trail: Trail, rcode: number, code: number, reason: string): Reply {
  trail.explain?.('transfer', reason);
  return makeReply('transfer', { rcode, options: [extendedError(code, reason)] });
}

/** RFC 1982 §3.2. */
const isOlder = (serial: number, than: number): boolean => ((serial - than) | 0) < 0;

function* wholeZone({ soa, records }: Contents, onEnd: (count: number) => void): Generator<ResourceRecord> {
  let count = 2;
  yield soa;
  for (const record of records) {
    count++;
    yield record;
  }
  onEnd(count);
  yield soa;
}

/** Undefined passes the query on. */
function answerTransfer(
  host: Host,
  rules: readonly TransferRule[],
  query: Query,
  trail: Trail,
): Reply | undefined {
  const peers = peersFor(rules, query.name);
  if (peers.length === 0) return undefined;
  const { address, protocol, request } = trail.client();
  const peer = formatAddress(address);
  if (!admits(peers, address))
    return refusal(trail, Rcode.REFUSED, ExtendedError.PROHIBITED, `${peer} may not transfer this zone`);
  const incremental = query.type === RecordType.IXFR;
  if (protocol === 'udp' && !incremental)
    return refusal(trail, Rcode.REFUSED, ExtendedError.NOT_SUPPORTED, 'AXFR needs TCP');
  const theirs = incremental ? request.authority.find(({ type }) => type === RecordType.SOA) : undefined;
  if (incremental && !theirs)
    return refusal(trail, Rcode.FORMERR, ExtendedError.OTHER, "IXFR needs the client's SOA record");
  const contents = readZone(host, query.name, trail.viewer);
  if (!contents) return undefined;

  const { serial } = readSoa(contents.soa.data);
  const subject = `zone ${JSON.stringify(query.name)} to ${peer} for ${serial} SOA serial`;
  // A lone SOA tells a client that it is up to date or, over UDP, to come back over TCP (RFC 1995 §2).
  if (theirs && (protocol === 'udp' || !isOlder(readSoa(theirs.data).serial, serial))) {
    trail.explain?.('transfer', `the client is only told the serial, ${serial}`);
    if (protocol === 'tcp') host.log.info(`Outgoing noop, incremental transfer for up to date ${subject}`);
    return makeReply('transfer', { authoritative: true, answer: [contents.soa] });
  }
  trail.explain?.('transfer', `${peer} gets the whole zone at serial ${serial}`);
  const transfer = wholeZone(contents, (count) =>
    host.log.info(`Outgoing transfer of ${count} records of ${subject}`),
  );
  return makeReply('transfer', { authoritative: true, transfer });
}

export function serveTransfers(host: Host, rules: readonly TransferRule[]): void {
  host.use((next) => (query, trail) => {
    const isTransfer = query.type === RecordType.AXFR || query.type === RecordType.IXFR;
    return (isTransfer ? answerTransfer(host, rules, query, trail) : undefined) ?? next(query, trail);
  });
  announceChanges(host, rules, (zone) => readZone(host, zone)?.soa);
}
