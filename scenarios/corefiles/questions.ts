import type { HostPort } from '../../src/base/address.ts';
import { POD_ADDRESS } from '../../test/lab/dns-pod.ts';
import { reverseName } from '../../test/lab/lookups.ts';
import type { AskOptions } from '../../test/support/dns-client.ts';
import type { Survey } from './survey.ts';
import { CLUSTER_ADDRESSES, CLUSTER_NAMES } from './world.ts';

export interface Probe {
  readonly server: HostPort;
  readonly name: string;
  readonly type: string;
  readonly options: AskOptions;
}

const TYPES = ['A', 'AAAA', 'SRV', 'TXT', 'CNAME', 'NS', 'SOA', 'MX'];
const NSID = { code: 3, data: '' } as NonNullable<AskOptions['options']>[number];

/** Taken in turn. Their number shares no factor with that of the types, so every pair occurs. */
const MANNERS: readonly AskOptions[] = [
  {},
  { tcp: true },
  { edns: false },
  { dnssecOk: true, edns: 4096 },
  { options: [NSID] },
];

function namesFor({ names, clusterDomains }: Survey): string[] {
  return [
    ...['cluster.local.', ...clusterDomains].flatMap((domain) =>
      CLUSTER_NAMES.map((name) => `${name}.${domain}`),
    ),
    ...['example.net.', ...names].flatMap((name) =>
      ['', 'www.', 'web.', 'none.', 'web.default.', 'a.b.c.d.'].map((label) => label + name),
    ),
  ];
}

/** No question is asked twice, so no reply depends on what a cache happened to hold. */
export function probesFor(survey: Survey): Probe[] {
  const addresses = new Set([...CLUSTER_ADDRESSES, ...survey.addresses]);
  const questions = [
    ...[...new Set(namesFor(survey))].flatMap((name) => TYPES.map((type) => ({ name, type }))),
    ...[...addresses].flatMap((address) =>
      ['PTR', 'A'].map((type) => ({ name: reverseName(address), type })),
    ),
  ];
  return survey.listeners.flatMap(({ host, port }, listener) => {
    const server = { host: host || POD_ADDRESS, port };
    const share = questions.filter(
      (_, index) => Math.floor(index / TYPES.length) % survey.listeners.length === listener,
    );
    return [
      ...share.map((question, index) => ({
        server,
        ...question,
        options: MANNERS[index % MANNERS.length] ?? {},
      })),
      { server, name: `hostname.bind.`, type: 'TXT', options: { class: 'CH' } },
    ];
  });
}
