import { RecordType } from '../../../wire/constants.ts';
import { addressOfReverseName } from '../../../wire/reverse-name.ts';
import { type FullOutline, NO_REPLY } from '../../common/outline.ts';
import type { StubQuery } from '../../common/stub-resolver.ts';
import { dataOf, has, type Rules, sameAnswer } from './rule.ts';

const { A, AAAA, CNAME, NS, PTR, SOA, SRV, TXT } = RecordType;

export const isClusterDenial = ({ authority }: FullOutline): boolean =>
  authority.some((line) => / SOA ns\.dns\./.test(line));
const isClusterNodata = (outline: FullOutline): boolean =>
  outline.rcode === 'NOERROR' && outline.answer.length === 0 && isClusterDenial(outline);

const withoutMinimum = ({ authority }: FullOutline): string => authority.join().replace(/ \d+$/, '');

function namesItsService(outline: FullOutline): boolean {
  const isOwn = (line: string): boolean => /^\S+ NS (?:[^.]+\.){2,3}svc\.|^\S+ NS ns\.dns\./.test(line);
  return has(outline, 'AA') && outline.answer.length > 0 && outline.answer.every(isOwn);
}

/** Whether the name is one that CoreDNS denies although it has records, or names below it. */
function isWronglyDenied({ name, type }: StubQuery, denial: FullOutline): boolean {
  if (/^(?:_tcp|_udp|_sctp|dns-version)\./.test(name)) return true;
  if (/(?:^|\.)(?:in-addr|ip6)\.arpa\.$/.test(name))
    return type !== PTR || addressOfReverseName(name) === undefined;
  if (type === PTR) return true;
  const isApex = denial.authority.some((line) => line.startsWith(`${name} SOA `));
  return type === TXT && (isApex || /^(?:[^.]+\.)?(?:svc|pod|dns)\./.test(name));
}

export const CLUSTER_RULES: Rules = {
  // With `fallthrough`, CoreDNS's denial is the next directive's, and so is ours in the rule after.
  'a name with records at or below it is never NXDOMAIN (RFC 8020)': ({ question, coredns, truename }) =>
    coredns.answer.length === 0 &&
    !isClusterNodata(coredns) &&
    isClusterNodata(truename) &&
    isWronglyDenied(question, truename),

  'a missing name is missing for SOA and TXT too (RFC 8020)': ({ question, coredns, truename }) =>
    (question.type === SOA || question.type === TXT) &&
    isClusterNodata(coredns) &&
    (truename.rcode === 'NXDOMAIN' || !isClusterDenial(truename)),

  "an alias's missing target is missing for SOA and TXT too (RFC 8020)": (difference) =>
    (difference.question.type === SOA || difference.question.type === TXT) &&
    difference.field === 'rcode' &&
    difference.coredns.rcode === 'NOERROR' &&
    sameAnswer(difference) &&
    difference.coredns.answer.some((line) => / CNAME \S+\.svc\./.test(line)),

  'the parent of an SRV name of `k8s_external` exists (RFC 8020)': ({ question, coredns, truename }) =>
    /^_(?:tcp|udp|sctp)\./.test(question.name) &&
    coredns.answer.length === 0 &&
    truename.rcode === 'NOERROR' &&
    truename.authority.some((line) => / SOA ns1\.dns\./.test(line)),

  "a cluster zone's NS record names the Service in front of each server": ({
    question,
    field,
    coredns,
    truename,
  }) =>
    question.type === NS &&
    (field === 'answer' || field === 'additional') &&
    namesItsService(coredns) &&
    namesItsService(truename),

  'an ExternalName gives its CNAME for other types too (RFC 1034)': ({ question, coredns, truename }) =>
    question.type !== CNAME &&
    coredns.answer.length === 0 &&
    truename.answer.some((line) => line.startsWith(`${question.name} CNAME `)) &&
    (question.type === A || question.type === AAAA
      ? isClusterNodata(coredns) && dataOf(truename).length === 0
      : isClusterNodata(coredns) ||
        (isClusterDenial(coredns) && ([NS, PTR, TXT] as number[]).includes(question.type))),

  "a pod's name has no SRV record, where CoreDNS gives one with port 0": ({ question, coredns, truename }) =>
    question.type === SRV &&
    question.name.includes('.pod.') &&
    isClusterNodata(truename) &&
    coredns.answer.some((line) => line.includes(' SRV 0 100 0 ')),

  'a denial that the API server could not confirm in time has a TTL of 1 s': ({ field, coredns, truename }) =>
    (field === 'authority' || field === 'ttl') &&
    truename.ttl === 1 &&
    isClusterDenial(truename) &&
    withoutMinimum(coredns) === withoutMinimum(truename),

  'PTR queries are answered under `kubernetes .` too': ({ question, coredns, truename }) =>
    question.type === PTR && coredns.rcode === NO_REPLY && truename.answer.join().endsWith('.svc.'),

  'a cluster zone always has an NS record': ({ question, coredns, truename }) =>
    isClusterNodata(coredns) && truename.answer.join().startsWith(`${question.name} NS ns.dns.`),

  'each server gives its own addresses for ns.dns': ({ question, field, coredns, truename }) =>
    question.name.startsWith('ns.dns.') &&
    field !== 'rcode' &&
    field !== 'ttl' &&
    has(coredns, 'AA') &&
    has(truename, 'AA'),

  "`k8s_external`'s glue leaves out addresses that others cannot reach": ({
    question,
    field,
    coredns,
    truename,
  }) =>
    question.type === NS &&
    field === 'additional' &&
    truename.additional.length > 0 &&
    truename.additional.every((line) => line.startsWith('ns1.dns.') && coredns.additional.includes(line)),

  '`k8s_external` gives its `ttl` to SRV records too': ({ question, field, coredns, truename }) =>
    question.type === SRV &&
    field === 'ttl' &&
    coredns.ttl === 30 &&
    coredns.additional.length > 0 &&
    coredns.additional.every((line) => coredns.ttls.get(line) === truename.ttl),

  '`autopath` stops at a name that has children, and at the first search domain itself': ({
    question,
    coredns,
    truename,
  }) =>
    isClusterNodata(truename) &&
    (/^[^.]+\.svc\./.test(question.name)
      ? coredns.rcode === 'SERVFAIL'
      : /^_(?:tcp|udp|sctp)\./.test(question.name) &&
        coredns.answer.some((line) => line.startsWith(`${question.name} CNAME _`))),
};
