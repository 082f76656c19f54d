import { RecordType } from '../../../wire/constants.ts';
import { type Case, dataOf, differsOnlyIn, has, holds, type Rules, sameAnswer } from './rule.ts';

const NSID_REQUEST = '3:';
/** What `rewrite edns0 local` means for the upstream. */
const LOCAL_OPTION = /^65\d{3}:/;

/** CoreDNS's `dns64` writes NOERROR with neither AA nor RA, whatever it learned. */
const isTranslation = ({ question, coredns }: Case): boolean =>
  question.type === RecordType.AAAA &&
  coredns.rcode === 'NOERROR' &&
  !has(coredns, 'AA') &&
  !has(coredns, 'RA');

export const EDITED_REPLY_RULES: Rules = {
  'the OPT record holds only what the client asked for (RFC 6891, RFC 5001)': ({
    question,
    field,
    coredns,
    truename,
  }) => {
    const isDue = (item: string): boolean =>
      question.edns !== false && item !== NSID_REQUEST && (item !== 'DO' || question.dnssecOk === true);
    const due = coredns.edns
      .filter(isDue)
      .filter((item) => !LOCAL_OPTION.test(item) || truename.edns.includes(item));
    // CoreDNS's `nsid` misses the failures that its server writes.
    const namesItself = coredns.edns.includes(NSID_REQUEST) && coredns.flags.length === 0;
    const ours = truename.edns.filter((item) => !(namesItself && item.startsWith(NSID_REQUEST)));
    return field === 'edns' && due.join() === ours.join();
  },

  '`dns64` keeps RA, and the denial of a name without addresses': (difference) =>
    isTranslation(difference) &&
    (difference.field === 'flags'
      ? differsOnlyIn(difference, 'AA', 'RA', 'AD')
      : difference.field !== 'rcode' &&
        dataOf(difference.coredns).length + dataOf(difference.truename).length === 0),

  '`dns64` passes on the failure of the A query (RFC 6147)': (difference) =>
    isTranslation(difference) &&
    dataOf(difference.coredns).length === 0 &&
    !holds(difference.coredns.authority, 'SOA') &&
    !['NOERROR', 'NXDOMAIN'].includes(difference.truename.rcode),

  '`dns64` passes on the NXDOMAIN at the end of an alias (RFC 6147)': (difference) =>
    isTranslation(difference) &&
    holds(difference.coredns.answer, 'CNAME') &&
    holds(difference.coredns.authority, 'SOA') &&
    sameAnswer(difference) &&
    difference.truename.rcode === 'NXDOMAIN',

  '`dns64` makes no record for a client that validates (RFC 6147)': (difference) =>
    isTranslation(difference) && has(difference.coredns, 'CD') && difference.question.dnssecOk === true,

  "after `rewrite cname`, the rcode and authority are the new target's (RFC 6604)": (difference) => {
    const { field, coredns, truename } = difference;
    const isRelayedAlias = has(coredns, 'RA') && holds(coredns.answer, 'CNAME') && sameAnswer(difference);
    // CoreDNS keeps what was said of the old target.
    const endsElsewhere =
      dataOf(coredns).length > 0
        ? holds(coredns.authority, 'SOA') || coredns.authority.length === 0
        : coredns.authority.join() !== truename.authority.join() || coredns.authority.length === 0;
    return ['rcode', 'authority', 'additional'].includes(field) && isRelayedAlias && endsElsewhere;
  },
};
