import {
  differingFields,
  type FullField,
  type FullOutline,
  fullOutlineOf,
} from '../../src/tools/common/outline.ts';
import type { StubResult } from '../../src/tools/common/stub-resolver.ts';
import { deliberateReason } from '../../src/tools/compare/deliberate.ts';
import { linesWithOtherTtls } from '../../src/tools/compare/rules/rule.ts';
import { RecordType } from '../../src/wire/constants.ts';
import type { Question } from '../../src/wire/message.ts';
import { lowerCase } from '../../src/wire/name.ts';
import type { GeneratedQuery } from '../generators/queries.ts';
import { makeQuery } from '../support/dns-client.ts';

export interface Difference {
  readonly query: GeneratedQuery;
  readonly field: FullField;
  readonly coredns: FullOutline;
  readonly truename: FullOutline;
  /** That of `compare`'s rule which explains it, if one does. */
  readonly reason: string | undefined;
}

/** `whoami` gives the client's port, which is another for each query. */
function withoutPort(heard: StubResult): StubResult {
  if ('silence' in heard) return heard;
  const additional = heard.additional.map((record) =>
    record.type === RecordType.SRV && record.ttl === 0
      ? { ...record, data: '\0'.repeat(7) as typeof record.data }
      : record,
  );
  return { ...heard, additional };
}

/**
 * Stricter than `compare`, since both servers have the same data and upstreams: every section, flag and
 * TTL counts, at the first asking. `age` is for how many seconds a cache may have held either reply.
 */
export function differencesOf(
  query: GeneratedQuery,
  theirs: StubResult,
  ours: StubResult,
  age: number,
): Difference[] {
  const coredns = fullOutlineOf(withoutPort(theirs));
  const truename = fullOutlineOf(withoutPort(ours));
  const fields: FullField[] = differingFields(coredns, truename);
  if (!fields.includes('rcode')) {
    if (coredns.edns.join() !== truename.edns.join()) fields.push('edns');
    if (!fields.includes('answer') && coredns.order.join() !== truename.order.join()) fields.push('order');
    const sameRecords = [...coredns.ttls.keys()].sort().join() === [...truename.ttls.keys()].sort().join();
    if (sameRecords && linesWithOtherTtls({ coredns, truename, age }).length > 0) fields.push('ttl');
  }
  if (fields.length === 0) return [];
  const { questions, edns } = makeQuery(query.name, query.type, query.options);
  const asked = questions[0] as Question;
  const question = {
    ...asked,
    name: lowerCase(asked.name),
    edns: edns !== undefined,
    dnssecOk: edns?.dnssecOk,
  };
  return fields.map((field) => {
    return {
      query,
      field,
      coredns,
      truename,
      reason: deliberateReason({ question, field, coredns, truename, age }),
    };
  });
}

export function describeDifference({ query, field, coredns, truename }: Difference): string {
  const side = (label: string, outline: FullOutline): string[] => [
    `  ${label} ${[outline.reason ?? outline.rcode, ...outline.flags, ...outline.edns].join(' ')}`,
    ...(['answer', 'authority', 'additional'] as const).flatMap((section) =>
      outline[section].slice(0, 6).map((line) => `    ${section}: ${line} (${outline.ttls.get(line)} s)`),
    ),
  ];
  const heading = `${query.name} ${query.type} ${JSON.stringify(query.options)} differs in: ${field}`;
  return [heading, ...side('CoreDNS', coredns), ...side('truename', truename)].join('\n');
}
