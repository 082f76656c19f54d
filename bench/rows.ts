import type { SeededService } from '../test/lab/seed.ts';
import type { ContenderName } from './contenders.ts';
import type { Shape } from './load.ts';
import {
  clusterNames,
  outsideNames,
  podTraffic,
  type Question,
  searchedNames,
  unseenClusterNames,
  unseenOutsideNames,
} from './questions.ts';

/** One kind of work, measured in answers per second of the server's CPU time. */
export interface Row {
  readonly name: string;
  readonly title: string;
  questions(services: readonly SeededService[]): Question[];
  readonly shape: Shape;
  /** The least that truename's figure should be, as a multiple of each peer's. */
  readonly targets: Partial<Record<ContenderName, number>>;
  readonly churn?: boolean;
  /** More lines for the Corefile. */
  readonly directive?: string;
  readonly largeCluster?: boolean;
}

export const SATURATING: Shape = { protocol: 'udp', sockets: 4, burst: 32, window: 128 };
const HOT_TARGETS = { CoreDNS: 5, dnsmasq: 1.5, Unbound: 1.2, echo: 0.85 };

export const ROWS: readonly Row[] = [
  {
    name: 'cluster',
    title: '5,000 cluster names',
    questions: clusterNames,
    shape: SATURATING,
    targets: HOT_TARGETS,
  },
  {
    name: 'cached',
    title: '5,000 cached outside names',
    questions: outsideNames,
    shape: SATURATING,
    targets: HOT_TARGETS,
  },
  {
    name: 'pods',
    title: 'What pods send, with churn',
    questions: podTraffic,
    shape: { protocol: 'udp', sockets: 4096, burst: 2, window: 128 },
    targets: { CoreDNS: 4 },
    churn: true,
  },
  {
    name: 'forwarded',
    title: 'Outside names never asked before',
    questions: unseenOutsideNames,
    shape: SATURATING,
    targets: { CoreDNS: 2, Unbound: 1 },
  },
  {
    name: 'log',
    title: 'With log on',
    questions: clusterNames,
    shape: SATURATING,
    targets: { CoreDNS: 4 },
    directive: 'log',
  },
  {
    name: 'acl',
    title: 'With acl',
    questions: clusterNames,
    shape: SATURATING,
    targets: { CoreDNS: 5 },
    directive: 'acl {\n block net 192.0.2.0/24\n allow net 127.0.0.0/8\n block\n }',
  },
  {
    name: 'view',
    title: 'With view',
    questions: clusterNames,
    shape: SATURATING,
    targets: { CoreDNS: 5 },
    directive: "view inside {\n expr incidr(client_ip(), '127.0.0.0/8')\n }",
  },
  {
    name: 'autopath',
    title: 'With autopath',
    questions: searchedNames,
    shape: SATURATING,
    targets: { CoreDNS: 5 },
    directive: 'autopath @kubernetes',
  },
  {
    name: 'steady',
    title: 'At 2,000 a second',
    questions: clusterNames,
    shape: { ...SATURATING, burst: 1, rate: 2000 },
    targets: { CoreDNS: 3.3 },
  },
  {
    name: 'steady-tcp',
    title: 'TCP at 10,000 a second',
    questions: clusterNames,
    shape: { protocol: 'tcp', sockets: 64, burst: 1, window: 64, rate: 10_000 },
    targets: { CoreDNS: 3.3 },
  },
  {
    name: 'tcp',
    title: 'TCP, one query at a time',
    questions: clusterNames,
    shape: { protocol: 'tcp', sockets: 64, burst: 1, window: 64 },
    targets: { CoreDNS: 2 },
  },
  {
    name: 'pipelined',
    title: 'TCP, eight queries at a time',
    questions: clusterNames,
    shape: { protocol: 'tcp', sockets: 16, burst: 8, window: 128 },
    targets: { CoreDNS: 2 },
  },
  {
    name: 'unseen',
    title: 'Cluster names that miss every cache',
    questions: unseenClusterNames,
    shape: SATURATING,
    targets: { CoreDNS: 2 },
    largeCluster: true,
  },
  {
    name: 'saving',
    title: 'Saving state, with churn',
    questions: clusterNames,
    shape: SATURATING,
    targets: { unsaved: 0.97 },
    churn: true,
    largeCluster: true,
  },
];
