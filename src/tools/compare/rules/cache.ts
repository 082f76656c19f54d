import { type FullOutline, NO_REPLY } from '../../common/outline.ts';
import { isClusterDenial } from './cluster.ts';
import { type Case, differsOnlyIn, has, holds, type Rules } from './rule.ts';

/** CoreDNS's cache raises lower TTLs to this, and gives it to replies that it does not keep. */
export const RAISED_TTL = 5;

const isFromCluster = ({ question, coredns }: Case): boolean =>
  !has(coredns, 'RA') &&
  (isClusterDenial(coredns) || (question.name.includes('.svc.') && coredns.answer.length > 0));

const isReferral = ({ answer, authority }: FullOutline): boolean =>
  answer.length === 0 && holds(authority, 'NS');

/** The one TTL that CoreDNS's cache gives all records of a reply. Undefined if they have several. */
function levelOf({ field, coredns }: Case): number | undefined {
  const [level, other] = new Set(coredns.ttls.values());
  return field === 'ttl' && other === undefined ? level : undefined;
}

const lowestOf = ({ truename }: Case): number => Math.min(...truename.ttls.values());

export const CACHE_RULES: Rules = {
  'an expired answer stands in while the upstream fails': ({ coredns, truename }) =>
    truename.isStale === true && ['SERVFAIL', 'REFUSED', NO_REPLY].includes(coredns.rcode),

  'AA is not set on cached answers': (difference) => {
    const { coredns, truename } = difference;
    const isRelayed = has(truename, 'RA') || isReferral(truename);
    return (
      differsOnlyIn(difference, 'AA', 'RA') &&
      has(coredns, 'AA') &&
      isRelayed &&
      !has(truename, 'AA') &&
      !isFromCluster(difference)
    );
  },

  'RA means nothing on an authoritative answer': (difference) =>
    differsOnlyIn(difference, 'RA') && has(difference.coredns, 'AA'),

  '`cache` does not raise a TTL to 5 s': (difference) =>
    (levelOf(difference) ?? Number.POSITIVE_INFINITY) <= RAISED_TTL && lowestOf(difference) < RAISED_TTL,

  "`cache` leaves each of the server's own records its TTL": (difference) =>
    Math.abs((levelOf(difference) ?? Number.NaN) - lowestOf(difference)) <= difference.age,

  'a referral, and an alias that leads nowhere, keep their TTL under `cache`': (difference) => {
    const { coredns } = difference;
    const isBrokenAlias = coredns.rcode !== 'NOERROR' && holds(coredns.answer, 'CNAME');
    return (
      (levelOf(difference) ?? Number.POSITIVE_INFINITY) <= RAISED_TTL &&
      (isBrokenAlias || isReferral(coredns))
    );
  },
};
