import { expect, test } from 'vitest';
import { namespaceObject, pod } from '../../test/lab/objects.ts';
import { FedCluster, gistOf } from '../../test/support/fed-cluster.ts';
import { ManualClock } from '../../test/support/manual-clock.ts';
import { records, scripted } from '../../test/support/scripted-plugin.ts';
import { expectSameWithTableOnAndOff } from '../../test/support/table-property.ts';
import { startServer } from '../../test/support/test-server.ts';
import { makeReply } from '../chain/reply.ts';
import { CLUSTER_SOURCE } from '../cluster/feed.ts';
import { CLUSTER_VIEW } from '../cluster/view.ts';
import { Rcode } from '../wire/constants.ts';
import { OwnPods } from './own-pods.ts';
import { searchCompletion } from './search-completion.ts';

const COREFILE = '. {\n search\n kubernetes cluster.local\n scripted\n}';
const SEARCHED = 'www.example.net.shop.svc.cluster.local';
const CLIENTS = ['127.0.0.2', '127.0.0.3', '127.0.0.4'];
const NAMESPACES = ['shop', 'blog'].map((name) => namespaceObject(name));

const search = {
  name: 'search',
  before: 'rewrite',
  configure: () => async (host) => {
    const [provider] = host.provided(CLUSTER_SOURCE, 'server');
    const pods = new OwnPods(await provider.open(host), host.versions);
    const podAt = (address) => pods.at(address);
    host.use((next) =>
      searchCompletion(host, { view: host.provided(CLUSTER_VIEW)[0], nodeDomains: [], podAt })(next),
    );
  },
};

function outside({ name }, trail) {
  trail.dependOnConfiguration();
  const exists = name === 'www.example.net.' || name.endsWith('.corp.test.');
  return makeReply(
    'scripted',
    exists ? { answer: records(`${name} A 192.0.2.${name.length}`) } : { rcode: Rcode.NXDOMAIN },
  );
}

test("a node completes searches alike with the table on and off, while its pods' paths change", async () => {
  const cluster = new FedCluster(NAMESPACES);
  const specs = [
    {},
    {},
    { dnsConfig: { searches: ['corp.test'] } },
    { dnsConfig: { options: [{ name: 'ndots', value: '1' }] } },
  ];
  const hits = await expectSameWithTableOnAndOff(COREFILE, {
    provisions: cluster.provisions,
    plugins: [search, ...scripted(outside)],
    names: [SEARCHED],
    types: ['A'],
    clients: CLIENTS,
    steps: 200,
    between(_servers, random) {
      if (random.below(5) > 0) return;
      const address = CLIENTS[random.below(CLIENTS.length)];
      const changed = pod('shop', `at-${address}`, [address], { spec: specs[random.below(specs.length)] });
      if (random.below(4) === 0) cluster.remove(changed);
      else cluster.put(changed);
    },
  });
  expect(hits).toBeGreaterThan(100);
});

test('a search that was left to the pod for lack of time is tried again, and then kept', async () => {
  const { provisions } = new FedCluster([...NAMESPACES, pod('shop', 'till', [CLIENTS[0]])]);
  const clock = new ManualClock();
  let lookups = 0;
  const slowOnce = (query, trail) => (++lookups === 1 ? new Promise(() => {}) : outside(query, trail));
  const server = await startServer(COREFILE, { provisions, clock, plugins: [search, ...scripted(slowOnce)] });
  const asked = () => server.ask(SEARCHED, 'A', { from: CLIENTS[0] }).then(gistOf);
  const first = asked();
  await expect.poll(() => lookups).toBe(1);
  await clock.advance(1000);
  const found = '192.0.2.16, www.example.net.';
  expect([await first, await asked(), await asked(), lookups]).toEqual(['NXDOMAIN', found, found, 2]);
});
