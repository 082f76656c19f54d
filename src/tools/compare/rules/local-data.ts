import { RecordType } from '../../../wire/constants.ts';
import type { FullOutline } from '../../common/outline.ts';
import {
  type Case,
  dataOf,
  differsOnlyIn,
  distinct,
  has,
  holds,
  linesWithOtherTtls,
  type Rules,
  sameAnswer,
  typeOf,
} from './rule.ts';

const LOCAL_TTL = 604_800;

const isLocalDenial = ({ authority }: FullOutline): boolean =>
  authority.join().includes(' SOA localhost. root.localhost. ');

/** Both servers give the same aliases, and no data at their end. */
const endsInAlias = (difference: Case): boolean =>
  sameAnswer(difference) &&
  holds(difference.coredns.answer, 'CNAME') &&
  dataOf(difference.coredns).length === 0;

/** CoreDNS's zone gives aliases and no data, and our answer has those aliases too. */
const stopsAtAlias = (coredns: FullOutline, truename: FullOutline): boolean =>
  has(coredns, 'AA') &&
  holds(coredns.answer, 'CNAME') &&
  dataOf(coredns).length === 0 &&
  coredns.answer.every((line) => truename.answer.includes(line));

export const LOCAL_DATA_RULES: Rules = {
  'a repeated record is served once (RFC 2181)': ({ field, coredns, truename }) =>
    (field === 'answer' || field === 'authority' || field === 'additional') &&
    distinct(coredns[field]) === truename[field].join(),

  "a denial's SOA has no higher TTL than its minimum (RFC 2308)": (difference) => {
    const { field, coredns, truename, age } = difference;
    const soa = truename.authority.find((line) => typeOf(line) === 'SOA') ?? '';
    const minimum = Number(soa.split(' ').at(-1));
    const [theirs = 0, ours = 0] = [coredns, truename].map(({ ttls }) => ttls.get(soa));
    const isAlone = linesWithOtherTtls(difference).every((line) => line === soa);
    return field === 'ttl' && isAlone && theirs > ours && Math.abs(ours - minimum) <= age;
  },

  "an alias without data carries its target's denial or referral (RFC 2308)": (difference) => {
    const { field, coredns, truename } = difference;
    const isFromZone = !has(coredns, 'RA') && coredns.authority.length > 0;
    const gainsSoa = coredns.authority.length === 0 && holds(truename.authority, 'SOA');
    return (
      (field === 'authority' || field === 'additional') && endsInAlias(difference) && (isFromZone || gainsSoa)
    );
  },

  'an alias into a delegated zone is followed if the server can': ({ coredns, truename }) =>
    stopsAtAlias(coredns, truename) &&
    coredns.authority.some(
      (line) =>
        typeOf(line) === 'NS' &&
        !coredns.answer.some((alias) => `.${alias}`.includes(`.${line.split(' ')[0]} `)),
    ),

  'a query for NS or SOA follows an alias to its end': ({ question, field, coredns, truename }) =>
    (question.type === RecordType.NS || question.type === RecordType.SOA) &&
    field !== 'rcode' &&
    stopsAtAlias(coredns, truename) &&
    dataOf(truename).length > 0,

  'aliases that loop in a zone fail': ({ coredns, truename }) =>
    truename.rcode === 'SERVFAIL' &&
    dataOf(coredns).length === 0 &&
    new Set(coredns.answer).size < coredns.answer.length,

  "a zone adds every address that it has for a reply's hosts (RFC 9471)": ({ field, coredns, truename }) =>
    field === 'additional' &&
    holds(coredns.authority, 'NS') &&
    truename.additional.every((line) => typeOf(line) === 'A' || typeOf(line) === 'AAAA') &&
    coredns.additional.every((line) => truename.additional.includes(line)),

  'ANY gets one RRset of a zone (RFC 8482)': ({ question, coredns, truename }) =>
    question.type === RecordType.ANY &&
    has(truename, 'AA') &&
    truename.answer.length > 0 &&
    (holds(coredns.answer, 'CNAME') || (coredns.answer.length === 0 && holds(coredns.authority, 'SOA'))),

  '`local` sets AA, without which glibc and Go reject an empty reply': (difference) =>
    differsOnlyIn(difference, 'AA') &&
    has(difference.truename, 'AA') &&
    difference.truename.ttl === LOCAL_TTL,

  'the parents of 1.0.0.127.in-addr.arpa exist (RFC 8020)': ({ question, coredns, truename }) =>
    /^(?:0\.){1,2}127\.in-addr\.arpa\.$/.test(question.name) &&
    isLocalDenial(coredns) &&
    isLocalDenial(truename),
};
