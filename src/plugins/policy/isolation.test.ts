import { beforeAll, expect, test } from 'vitest';
import { balancer, ingress, withMetadata } from '../../../test/lab/gateway-objects.ts';
import { reverseName } from '../../../test/lab/lookups.ts';
import {
  endpoint,
  externalNameService,
  headlessService,
  namespaceObject,
  pod,
  service,
  slice,
} from '../../../test/lab/objects.ts';
import { linesOf } from '../../../test/support/dns-client.ts';
import { FedCluster } from '../../../test/support/fed-cluster.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { answering, denying, startUpstream } from '../../../test/support/mock-upstream.ts';
import { seededRandom } from '../../../test/support/test-runtime.ts';
import { startServer } from '../../../test/support/test-server.ts';
import { KINDS, loadKind } from '../../cluster/kinds.ts';

/**
 * A server with a policy is held against servers without one, each of which has only what one namespace may see. Askers
 * take turns at random on the same questions, while labels change.
 */

const SEEDS = Number(process.env.TRUENAME_SEEDS ?? 4);
const STEPS = 500;
const NAMESPACES = ['alder', 'birch', 'cedar', 'elder', 'common', 'default'];
const TENANTS = ['red', 'blue', undefined];
const TYPES = ['A', 'A', 'AAAA', 'SRV', 'PTR', 'CNAME', 'TXT', 'ANY', 'NS', 'SOA'];
const API = service('default', 'kubernetes', { clusterIP: '10.96.99.1' });

const clientOf = (index) => `127.0.1.${index + 1}`;
const balancerOf = (index) => `198.51.100.${index + 1}`;
const named = (object, hosts) => withMetadata(object, { annotations: { 'coredns.io/hostname': hosts } });
const addressesOf = (index) => [
  `10.96.${index}.1`,
  `10.1.${index}.1`,
  `10.1.${index}.2`,
  `192.0.${index}.77`,
  `10.97.${index}.1`,
  `10.200.${index}.1`,
];

/** Its aliases lead to the names of other namespaces, to their aliases, and outside. */
function objectsOf(index, pick) {
  const name = NAMESPACES[index];
  const [clusterIP, backend, member, external, edge, imported] = addressesOf(index);
  const target = () =>
    `${pick(['web', 'db', 'db-0.db', 'alias', 'none'])}.${pick(NAMESPACES)}.svc.cluster.local`;
  return [
    pod(name, 'client', [clientOf(index)]),
    pod(name, 'db-0', [member]),
    named(service(name, 'web', { clusterIP, externalIPs: [external] }), `web.${name}`),
    // The server itself is an endpoint in one namespace, whose Service then is the zone's name server.
    slice(name, 'web', [
      endpoint(backend),
      endpoint('10.1.99.1'),
      ...(index === 0 ? [endpoint('127.0.0.1')] : []),
    ]),
    named(headlessService(name, 'db'), `db.${name}`),
    slice(name, 'db', [endpoint(member, { hostname: 'db-0', pod: 'db-0' })]),
    named(externalNameService(name, 'alias', target()), `alias.${name}`),
    externalNameService(name, 'out', pick(['www.outside.test', `web.${pick(NAMESPACES)}.short.test`])),
    balancer(name, 'edge', [balancerOf(index)], { clusterIP: edge }),
    // Namespaces contend for a host, and use each other's load balancers.
    ingress(
      name,
      'site',
      [`out.${name}.gw.test`, pick(['www.gw.test', '*.gw.test', 'a.deep.gw.test'])],
      [balancerOf(pick([0, 1, 2, 3, 4, 5]))],
    ),
    {
      apiVersion: 'multicluster.x-k8s.io/v1alpha1',
      kind: 'ServiceImport',
      metadata: { namespace: name, name: 'web' },
      spec: { type: 'ClusterSetIP', ips: [imported], ports: [{ name: 'http', port: 80 }] },
    },
  ];
}

function questionOf(pick) {
  const [namespace, home] = [pick([...NAMESPACES, 'nowhere']), pick(NAMESPACES)];
  const object = pick([
    'web',
    'db',
    'db-0.db',
    '_http._tcp.web',
    '_http._tcp.db',
    'alias',
    'out',
    'kubernetes',
    'none',
  ]);
  const address = pick([...addressesOf(pick([0, 1, 2, 3, 4, 5, 6])), '10.1.99.1', '10.96.99.1']);
  return pick([
    [`${object}.${namespace}.svc.cluster.local`, pick(TYPES)],
    [`${object}.${namespace}.svc.cluster.local`, 'A'],
    [`${object}.${namespace}.${home}.svc.cluster.local`, 'A'],
    [`${object}.${namespace}.short.test`, pick(TYPES)],
    [`${object}.${namespace}.ext.test`, pick(TYPES)],
    [`${address.replaceAll('.', '-')}.${namespace}.pod.cluster.local`, 'A'],
    [`${namespace}.${pick(['svc.cluster.local', 'pod.cluster.local', 'ext.test'])}`, pick(TYPES)],
    [`${pick(['web', 'db', 'alias', 'out', 'edge'])}.${namespace}.gw.test`, pick(['A', 'A', 'TXT'])],
    [`${pick([namespace, 'www', 'deep', 'a.deep'])}.gw.test`, 'A'],
    [`${pick(['web.', '_http._tcp.web.', ''])}${namespace}.svc.set.test`, pick(['A', 'SRV'])],
    [reverseName(address), pick(['PTR', 'PTR', 'TXT'])],
    [pick(['cluster.local', 'ns.dns.cluster.local', 'ext.test', 'ns1.dns.ext.test']), pick(['NS', 'A'])],
    [pick(['cluster.local', 'in-addr.arpa', 'ext.test']), 'AXFR'],
  ]);
}

const corefileOf = (upstream, policy) => `. {
  bind 127.0.0.1
  ${policy}
  rewrite name suffix .short.test .svc.cluster.local answer auto
  autopath @kubernetes
  multicluster set.test
  k8s_gateway gw.test {
    cluster_ips
    fallthrough birch.gw.test
  }
  k8s_external ext.test {
    headless
  }
  kubernetes cluster.local in-addr.arpa {
    pods verified
    fallthrough in-addr.arpa
  }
  transfer cluster.local in-addr.arpa ext.test {
    to *
  }
  cache 30
  forward . ${upstream.address}
  alternate NXDOMAIN . ${upstream.address}
}`;

/** The serial is the time of the cluster's last change, which the manual names as the one thing that shows. */
function comparable({ rcode, flags, answer, authority, additional, edns }) {
  const lines = (records) =>
    linesOf(records)
      .map((line) => line.replace(/(SOA \S+ \S+) \d+/, '$1'))
      .sort();
  return {
    rcode,
    flags,
    answer: lines(answer),
    authority: lines(authority),
    additional: lines(additional),
    edns,
  };
}

beforeAll(() => Promise.all(KINDS.map(loadKind)));

test.each(Array.from({ length: SEEDS }, (_, index) => index + 1))(
  'a tenant gets the replies of a cluster without the others (seed %i)',
  async (seed) => {
    const random = seededRandom(seed);
    const pick = (items) => items[random.below(items.length)];
    const clock = new ManualClock();
    const upstream = await startUpstream((query) =>
      query.name === 'www.outside.test.' ? answering()(query) : denying(),
    );
    const objects = NAMESPACES.map((_, index) => objectsOf(index, pick));
    const tenants = NAMESPACES.map(() => pick(TENANTS));
    const labelled = (index) =>
      namespaceObject(NAMESPACES[index], tenants[index] ? { tenant: tenants[index] } : {});
    const sees = (one, other) =>
      one === other ||
      [one, other].some((index) => NAMESPACES[index] === 'common') ||
      (tenants[one] && tenants[one] === tenants[other]);
    const worldOf = (isIn) => [
      API,
      namespaceObject('default'),
      ...objects.flatMap((own, index) => (isIn(index) ? [labelled(index), ...own] : [])),
    ];

    const whole = new FedCluster(worldOf(() => true));
    const policy = 'policy {\n tenants tenant\n shared common\n}';
    const server = await startServer(corefileOf(upstream, policy), { clock, provisions: whole.provisions });
    const references = new Map();
    async function referenceFor(asker) {
      const key = NAMESPACES.map((_, index) => Number(Boolean(sees(asker, index)))).join('');
      const { provisions } = new FedCluster(worldOf((index) => key[index] === '1'));
      if (!references.has(key))
        references.set(key, await startServer(corefileOf(upstream, ''), { clock, provisions, table: false }));
      return references.get(key);
    }

    const questions = Array.from({ length: 70 }, () => questionOf(pick));
    let hidden = 0;
    for (let step = 0; step < STEPS; step++) {
      if (random.below(120) === 0) {
        const index = random.below(NAMESPACES.length);
        tenants[index] = pick(TENANTS);
        whole.put(labelled(index));
      }
      const asker = random.below(NAMESPACES.length);
      const [name, type] = pick(questions);
      const options = { from: clientOf(asker), tcp: type === 'AXFR' || random.below(8) === 0 };
      const reply = comparable(await server.ask(name, type, options));
      const context = `step ${step}: ${NAMESPACES[asker]} asks ${name} ${type}`;
      expect(reply, context).toEqual(comparable(await (await referenceFor(asker)).ask(name, type, options)));

      // What the tenant itself wrote, in a question or in an alias, tells it nothing.
      const told = [...reply.answer, ...reply.authority, ...reply.additional].filter(
        (line) => !line.includes(' CNAME '),
      );
      const words = told.flatMap((line) => line.split(' ').slice(4));
      for (const [index, namespace] of NAMESPACES.entries()) {
        if (sees(asker, index)) continue;
        const isSecret = (word) =>
          addressesOf(index).includes(word) ||
          (word.includes(`.${namespace}.`) && !word.startsWith('kubernetes.'));
        expect(words.filter(isSecret), context).toEqual([]);
        hidden += Number(name.includes(`.${namespace}.`));
      }
    }
    expect(hidden).toBeGreaterThan(STEPS / 20);
    expect(server.runtime.metric('truename_table_lookups_total', { result: 'hit' })).toBeGreaterThan(
      STEPS / 10,
    );
  },
);
