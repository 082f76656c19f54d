import { Flag } from '../../src/wire/constants.ts';
import { formatRecord } from '../../src/wire/presentation/format.ts';
import type { GeneratedQuery } from '../generators/queries.ts';
import type { Answerer } from '../lab/fleet.ts';
import type { Answer } from '../support/dns-client.ts';

/** Two caches count down from moments that lie a little apart. */
const TTL_SLACK = 3;

function recordsOf({ answer, authority, additional, flags }: Answer): { lines: string[]; ttls: number[] } {
  // Which records of a shuffled set are cut off is chance.
  const sections = flags & Flag.TC ? [] : [answer, authority, additional];
  const records = sections
    .flatMap((section, index) =>
      section.map((record) => ({
        ttl: record.ttl,
        line: `${index} ${formatRecord({ ...record, ttl: 0 }).replace(/(\sSOA\s+\S+ \S+) \d+/, '$1')}`,
      })),
    )
    .sort((left, right) => (left.line < right.line ? -1 : 1));
  return { lines: records.map(({ line }) => line), ttls: records.map(({ ttl }) => ttl) };
}

/** Undefined if both give the same header, records, TTLs and EDNS. The order of records and SOA serials are free. */
export async function differenceIn(
  { name, type, options }: GeneratedQuery,
  central: Answerer,
  node: Answerer,
): Promise<string | undefined> {
  const outlineAt = async (server: Answerer): Promise<{ text: string; ttls: number[]; isOwn: boolean }> => {
    const reply = await server.ask(name, type, options).catch(() => undefined);
    if (!reply) return { text: 'no reply', ttls: [], isOwn: true };
    const { rcode, flags, edns } = reply;
    const { lines, ttls } = recordsOf(reply);
    // The words of an extended error name places, which a node marks as central.
    const codes = edns?.options.map(({ code, data }) => [code, code === 15 ? data.slice(0, 2) : data]);
    const isOwn =
      lines.every((line) => /^\d \S*cluster\.local\.\s/i.test(line)) &&
      (flags & Flag.RA) === 0 &&
      (flags & Flag.AA) !== 0;
    return { text: JSON.stringify([rcode, flags, lines, edns?.udpSize, edns?.dnssecOk, codes]), ttls, isOwn };
  };
  const [theirs, own] = await Promise.all([outlineAt(central), outlineAt(node)]);
  const slack = theirs.isOwn ? 0 : TTL_SLACK;
  const isSame =
    theirs.text === own.text &&
    theirs.ttls.every((ttl, index) => Math.abs(ttl - (own.ttls[index] ?? 0)) <= slack);
  return isSame
    ? undefined
    : `${name} ${type} ${JSON.stringify(options)}\n  central ${theirs.text} ${theirs.ttls}\n  node    ${own.text} ${own.ttls}`;
}

/** The names that the stock NodeLocal template sends to the central servers. */
export const isSentByStock = ({ name }: GeneratedQuery): boolean =>
  /(?:^|\.)(?:cluster\.local|in-addr\.arpa|ip6\.arpa)\.?$/i.test(name);
