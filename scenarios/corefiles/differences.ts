import type { Difference } from './comparison.ts';

const isReverse = (name: string): boolean => name.endsWith('.arpa.');
const withoutTtls = (records: string): string => records.replace(/ \d+ IN /g, ' IN ');
const onlyTtlsDiffer = ({ field, ours, theirs }: Difference): boolean =>
  withoutTtls(ours[field]) === withoutTtls(theirs[field]);

/** Our answer is a lone CNAME. */
const isAlias = ({ ours }: Difference): boolean => /^\S+ \d+ IN CNAME \S+$/.test(ours.answer);

/** The differences from CoreDNS 1.8.4 that are meant, each under its reason. The first that applies counts. */
export const LISTED_DIFFERENCES: Readonly<Record<string, (difference: Difference) => boolean>> = {
  'an NSID request is not echoed (RFC 5001)': ({ field, ours, theirs }) =>
    field === 'edns' && theirs.edns.replace('{"code":3,"data":""}', '') === ours.edns,

  'no OPT record for a client without EDNS, under `bufsize` (RFC 6891)': ({ field, probe, ours, survey }) =>
    field === 'edns' && probe.options.edns === false && ours.edns === '' && survey.directives.has('bufsize'),

  'AA is not set on cached answers': ({ field, ours, theirs, survey }) =>
    field === 'flags' &&
    ours.flags === 'QR RD RA' &&
    theirs.flags === 'QR AA RD RA' &&
    survey.directives.has('cache'),

  'a name with records at or below it is never NXDOMAIN (RFC 8020)': ({ probe: { name }, ours, theirs }) =>
    theirs.rcode === 'NXDOMAIN' &&
    ours.rcode === 'NOERROR' &&
    ours.answer === '' &&
    ours.flags.includes('AA') &&
    (/^(_tcp|dns-version)\./.test(name) || isReverse(name)),

  'a missing name is missing for SOA and TXT too (RFC 8020)': ({ probe, ours, theirs }) =>
    ['SOA', 'TXT'].includes(probe.type) &&
    theirs.answer === '' &&
    theirs.rcode === 'NOERROR' &&
    theirs.authority.includes('SOA ns.dns.') &&
    // It is denied, or it falls through to the next directive.
    (ours.rcode !== 'NOERROR' || !ours.authority.includes('SOA ns.dns.')),

  'an ExternalName gives its CNAME for other types too (RFC 1034)': (difference) =>
    ['MX', 'NS', 'SOA', 'TXT'].includes(difference.probe.type) &&
    isAlias(difference) &&
    difference.theirs.answer === '',

  'cluster records keep their TTL under `cache`': (difference) =>
    difference.field === 'answer' &&
    /^(outside|alias|dns-version)\./.test(difference.probe.name) &&
    difference.survey.directives.has('cache') &&
    onlyTtlsDiffer(difference),

  "a pod's name has no SRV record, where CoreDNS gives one with port 0": ({ probe, ours, theirs }) =>
    probe.name.includes('.pod.') &&
    ours.rcode === 'NOERROR' &&
    ours.answer === '' &&
    theirs.answer.includes('SRV 0 100 0 '),

  "the server's own addresses leave out link-local ones and the loopback interface's": ({
    field,
    ours,
    theirs,
  }) =>
    ours[field] ===
    theirs[field]
      .split(' | ')
      .filter((record) => !/^ns1?\.dns\..* (10\.96\.0\.1|fe80:.*)$/.test(record))
      .join(' | '),

  '`cache` sees the name that `rewrite` made, as in later CoreDNS': (difference) =>
    ['rewrite', 'cache'].every((name) => difference.survey.directives.has(name)) &&
    difference.ours.authority.startsWith('. ') &&
    onlyTtlsDiffer(difference),

  '`k8s_external` sets AA, has a real serial and applies its TTL to SRV': (difference) => {
    const { field, ours, theirs, survey } = difference;
    if (!survey.directives.has('k8s_external')) return false;
    if (field === 'flags') return ours.flags === 'QR AA RD' && theirs.flags.replace(' RA', '') === 'QR RD';
    return (
      theirs[field].replace(' 12345 ', ' SERIAL ') === ours[field] ||
      (ours[field].includes(' 5 IN SRV ') && onlyTtlsDiffer(difference))
    );
  },

  '`nsid` does not set DO for a client that did not': ({ field, ours, theirs, survey }) =>
    field === 'edns' &&
    survey.directives.has('nsid') &&
    theirs.edns.replace('"dnssecOk":true', '"dnssecOk":false') === ours.edns,

  '`autopath` stops at a name that has children, where CoreDNS denies it and walks on': ({
    probe,
    ours,
    survey,
  }) =>
    survey.directives.has('autopath') &&
    probe.name.startsWith('_tcp.') &&
    ours.rcode === 'NOERROR' &&
    ours.answer === '',

  '`autopath` neither repeats a CNAME nor fails on the first search domain itself': ({
    probe,
    ours,
    theirs,
    survey,
  }) => {
    const distinct = [...new Set(withoutTtls(theirs.answer).split(' | '))];
    const repeats =
      distinct.length < theirs.answer.split(' | ').length &&
      distinct.join(' | ') === withoutTtls(ours.answer);
    const fails =
      probe.name.startsWith('default.svc.') && theirs.rcode === 'SERVFAIL' && ours.rcode === 'NOERROR';
    return survey.directives.has('autopath') && (repeats || fails);
  },

  '`cache` caps the TTLs of a zone file, and does not level them': (difference) =>
    ['file', 'cache'].every((name) => difference.survey.directives.has(name)) && onlyTtlsDiffer(difference),

  "an alias without data in a zone file carries the zone's SOA (RFC 2308)": (difference) =>
    difference.survey.directives.has('file') &&
    difference.field === 'authority' &&
    isAlias(difference) &&
    difference.ours.authority.includes(' IN SOA '),

  'a denial that could not be confirmed in time has a TTL of 1': ({ field, probe, ours }) =>
    field === 'authority' && probe.name.includes('.db.') && / 1 IN SOA ns\.dns\./.test(ours.authority),

  'CoreDNS sends no PTR reply under `kubernetes .`': ({ probe, ours, theirs }) =>
    probe.type === 'PTR' && theirs.rcode === 'no reply' && ours.answer.endsWith('.svc.'),
};
