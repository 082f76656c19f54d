import fc from 'fast-check';
import { OptionCode } from '../../src/wire/constants.ts';
import type { EdnsOption } from '../../src/wire/message.ts';
import { reverseName } from '../lab/lookups.ts';
import type { AskOptions } from '../support/dns-client.ts';
import { oneOf, text } from './choices.ts';
import {
  CLIENTS,
  clusterIPsOf,
  EXTERNAL_ZONE,
  NAMESPACES,
  OUTSIDE_ADDRESSES,
  OUTSIDE_ADDRESSES_V6,
  OUTSIDE_NAMES,
  POD_ADDRESSES,
  POD_ADDRESSES_V6,
  SERVICE_NAMES,
  SERVICES,
  ZONES,
} from './names.ts';

/** The arguments of `ask`. */
export interface GeneratedQuery {
  readonly name: string;
  readonly type: string;
  readonly options: AskOptions;
}

const namespace = oneOf(...NAMESPACES, ...NAMESPACES, 'none');
const service = oneOf(...SERVICE_NAMES);
const outside = oneOf(...OUTSIDE_NAMES);
const dashed = oneOf(...POD_ADDRESSES, ...POD_ADDRESSES_V6).map((address) => address.replace(/[.:]/g, '-'));
const member = oneOf(oneOf('db-0', 'db-1', 'worker-1', 'worker-2'), dashed);
const port = oneOf('_http._tcp', '_http._tcp', '_dns._udp', '_http._udp', '_tcp');
const address = oneOf(
  oneOf(...POD_ADDRESSES, ...POD_ADDRESSES_V6),
  oneOf(...SERVICE_NAMES.flatMap((_, index) => clusterIPsOf(index))),
  oneOf(...OUTSIDE_ADDRESSES, ...OUTSIDE_ADDRESSES_V6, '127.0.0.1', '127.0.0.9'),
);

const usualType = oneOf('A', 'A', 'AAAA');
const anyType = oneOf(
  usualType,
  usualType,
  oneOf('SRV', 'TXT', 'MX', 'CNAME'),
  oneOf('SRV', 'TXT', 'NS', 'SOA', 'PTR', 'HTTPS', 'ANY', 'DS'),
);

const question = (name: fc.Arbitrary<string>, type: fc.Arbitrary<string>): fc.Arbitrary<[string, string]> =>
  fc.tuple(name, type);

const inCluster = oneOf(
  question(service, anyType),
  question(service, anyType),
  question(text`${member}.${service}`, anyType),
  question(text`${port}.${service}`, oneOf('SRV', 'SRV', anyType)),
  question(address.map(reverseName), oneOf('PTR', 'PTR', 'PTR', anyType)),
  question(
    text`${oneOf(outside, text`${oneOf(...SERVICES)}.${namespace}`, 'app')}.${namespace}.svc.cluster.local`,
    usualType,
  ),
  oneOf(
    question(text`${oneOf('', '', 'x.')}${dashed}.${namespace}.pod.cluster.local`, anyType),
    question(
      text`${oneOf('', 'svc.', 'pod.', 'dns-version.', 'none.', text`${namespace}.svc.`)}cluster.local`,
      anyType,
    ),
    question(
      text`${oneOf('', '', text`${port}.`)}${oneOf(...SERVICES)}.${namespace}.${EXTERNAL_ZONE}`,
      anyType,
    ),
  ),
);

const elsewhere = fc.oneof(
  { weight: 8, arbitrary: question(outside, anyType) },
  {
    weight: 2,
    arbitrary: question(
      text`${oneOf('none', 'web', 'x.sub', 'x.www', '*', '_tcp')}.${oneOf(...ZONES)}`,
      anyType,
    ),
  },
  {
    weight: 1,
    arbitrary: question(
      oneOf(
        '.',
        'app',
        'localhost',
        'a.localhost',
        'localhost.corp.test',
        '0.127.in-addr.arpa',
        '10.in-addr.arpa',
      ),
      anyType,
    ),
  },
);

const NSID = { code: OptionCode.NSID, data: '' } as EdnsOption;

const manner = fc.oneof(
  { weight: 3, arbitrary: oneOf<AskOptions>({}, { edns: false }) },
  {
    weight: 2,
    arbitrary: oneOf<AskOptions>(
      { tcp: true },
      { tcp: true, edns: false },
      { edns: 512 },
      { edns: 4096, dnssecOk: true },
      { dnssecOk: true, checkingDisabled: true },
      { authenticData: true },
      { recursionDesired: false },
      { options: [NSID] },
    ),
  },
);

const inOtherClass = oneOf<GeneratedQuery>(
  fc.record({
    name: oneOf('version.bind', 'authors.bind', 'id.server', outside),
    type: oneOf('TXT'),
    options: oneOf({ class: 'CH' }),
  }),
  fc.record({ name: oneOf(outside, service), type: usualType, options: oneOf({ class: 'ANY' }) }),
);

const inClassIn = fc
  .tuple(oneOf(inCluster, elsewhere), manner, oneOf(...CLIENTS), fc.nat(9))
  .map(([[name, type], options, from, spelling]) => ({
    name: spelling === 0 ? name.toUpperCase() : name,
    type,
    options: { ...options, from },
  }));

export function queries(count: number): fc.Arbitrary<GeneratedQuery[]> {
  const query = fc.oneof({ weight: 49, arbitrary: inClassIn }, { weight: 1, arbitrary: inOtherClass });
  return fc.array(query, { minLength: count, maxLength: count });
}
