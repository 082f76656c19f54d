import { RecordType } from '../../wire/constants.ts';
import { addressOfReverseName } from '../../wire/reverse-name.ts';
import type { Inquiry } from '../outside/ask.ts';
import type { Field, Outline } from './outline.ts';

/** One field in which two replies differ, on the assumption that the first is CoreDNS's. */
interface Case {
  readonly question: Inquiry;
  readonly field: Field;
  readonly coredns: Outline;
  readonly truename: Outline;
}

const { A, AAAA, CNAME, NS, PTR, SOA, SRV, TXT } = RecordType;

const has = (outline: Outline, flag: string): boolean => outline.flags.includes(flag);
const flagsBut = (outline: Outline, flag: string): string =>
  outline.flags.filter((own) => own !== flag).join();
const isClusterDenial = ({ authority }: Outline): boolean =>
  authority.some((line) => / SOA ns\.dns\./.test(line));
const isClusterNodata = (outline: Outline): boolean =>
  outline.rcode === 'NOERROR' && isClusterDenial(outline);

const withoutMinimum = ({ authority }: Outline): string => authority.join().replace(/ \d+$/, '');

function namesItsService(outline: Outline): boolean {
  const isOwn = (line: string): boolean => /^\S+ NS (?:[^.]+\.){2,3}svc\.|^\S+ NS ns\.dns\./.test(line);
  return has(outline, 'AA') && outline.answer.length > 0 && outline.answer.every(isOwn);
}

/** Whether the name is one that CoreDNS denies although it has records, or names below it. */
function isWronglyDenied({ name, type }: Inquiry): boolean {
  if (/^(?:_tcp|_udp|_sctp|dns-version)\./.test(name)) return true;
  if (/\.(?:in-addr|ip6)\.arpa\.$/.test(name))
    return type !== PTR || addressOfReverseName(name) === undefined;
  if (type === PTR) return true;
  return type === TXT && /^(?:[^.]+\.)?(?:svc|pod)\./.test(name);
}

/** Each is as narrow as the replies allow, so that it cannot hide a missing or a wrong address. */
const DELIBERATE: Readonly<Record<string, (difference: Case) => boolean>> = {
  'AA is not set on cached answers': ({ field, coredns, truename }) =>
    field === 'flags' &&
    has(coredns, 'AA') &&
    !has(truename, 'AA') &&
    has(truename, 'RA') &&
    has(coredns, 'AD') === has(truename, 'AD') &&
    ![...coredns.answer, ...coredns.authority].some((line) => /^\S*\.svc\.| SOA ns\.dns\./.test(line)),

  'RA means nothing on an authoritative answer': ({ field, coredns, truename }) =>
    field === 'flags' && has(coredns, 'AA') && flagsBut(coredns, 'RA') === flagsBut(truename, 'RA'),

  'a name with records at or below it is never NXDOMAIN (RFC 8020)': ({ question, coredns, truename }) =>
    coredns.rcode === 'NXDOMAIN' && isClusterNodata(truename) && isWronglyDenied(question),

  'a missing name is missing for SOA and TXT too (RFC 8020)': ({ question, coredns, truename }) =>
    (question.type === SOA || question.type === TXT) &&
    isClusterNodata(coredns) &&
    truename.rcode === 'NXDOMAIN',

  "a cluster zone's NS record names the Service in front of each server": ({
    question,
    field,
    coredns,
    truename,
  }) => question.type === NS && field === 'answer' && namesItsService(coredns) && namesItsService(truename),

  'an ExternalName gives its CNAME for other types too (RFC 1034)': ({ question, coredns, truename }) =>
    !([A, AAAA, CNAME] as number[]).includes(question.type) &&
    coredns.answer.length === 0 &&
    isClusterDenial(coredns) &&
    (coredns.rcode === 'NOERROR' || question.type === NS || question.type === TXT) &&
    truename.answer.some((line) => line.startsWith(`${question.name} CNAME `)),

  "a pod's name has no SRV record, where CoreDNS gives one with port 0": ({ question, coredns, truename }) =>
    question.type === SRV &&
    question.name.includes('.pod.') &&
    isClusterNodata(truename) &&
    coredns.answer.some((line) => line.includes(' SRV 0 100 0 ')),

  'a denial that the API server could not confirm in time has a TTL of 1 s': ({ field, coredns, truename }) =>
    (field === 'authority' || field === 'ttl') &&
    truename.rcode === 'NXDOMAIN' &&
    truename.ttl === 1 &&
    isClusterDenial(truename) &&
    withoutMinimum(coredns) === withoutMinimum(truename),

  "the TTL of dns-version, a constant, is not capped by CoreDNS's cache": ({ question, field }) =>
    field === 'ttl' && question.type === TXT && question.name.startsWith('dns-version.'),
  'a cluster zone always has an NS record': ({ question, coredns, truename }) =>
    isClusterNodata(coredns) && truename.answer.join().startsWith(`${question.name} NS ns.dns.`),

  'each server gives its own addresses for ns.dns': ({ question, field, coredns, truename }) =>
    question.name.startsWith('ns.dns.') &&
    field !== 'rcode' &&
    field !== 'ttl' &&
    has(coredns, 'AA') &&
    has(truename, 'AA'),
};

/** Why truename differs from CoreDNS here on purpose. Undefined if it does not. */
export function deliberateReason(difference: Case): string | undefined {
  return Object.keys(DELIBERATE).find((reason) => DELIBERATE[reason]?.(difference));
}
