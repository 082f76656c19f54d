// Runs the built server over a made-up cluster of the largest size, and prints what it measured as JSON.
// It is plain JavaScript, because a TypeScript loader would be counted in the process's memory.
import { readFileSync } from 'node:fs';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';

const built = (path) => import(new URL(`../../dist/${path}.js`, import.meta.url).href);
(await built('base/heap')).tuneHeap();
const { systemClock } = await built('base/clock');
const { Logger } = await built('base/log');
const { Metrics } = await built('base/metrics');
const { secureRandom } = await built('base/random');
const { Versions } = await built('base/versions');
const { CLUSTER_SOURCE } = await built('cluster/feed');
const { slim } = await built('cluster/slim');
const { CLUSTER_VIEW, UNTRACKED } = await built('cluster/view');
const { parseCorefile } = await built('corefile/parse');
const { Catalog } = await built('plugins/kubernetes/catalog');
const { findRecords } = await built('plugins/kubernetes/records');
const { Server } = await built('server/server');

const [port, podMode] = process.argv.slice(2);
const SERVICES = 10_000;
const ENDPOINTS = 15;
const OBJECTS_PER_TURN = 50;
const ports = [{ name: 'http', port: 80, protocol: 'TCP' }];

const addressOf = (first, index) => `${first}.${index >> 16}.${(index >> 8) & 255}.${index & 255}`;
const namespaceOf = (service) => `team-namespace-${service % 500}`;
const podNameOf = (service, index) => `workload-${service}-7d9f8b6c5d-${index.toString(36).padStart(5, 'x')}`;
const metadataOf = (service, name) => ({
  namespace: namespaceOf(service),
  name,
  resourceVersion: '123456789',
});

function sliceOf(service, firstPod, count, part, shift) {
  const labels = { 'kubernetes.io/service-name': `workload-${service}` };
  const endpoints = Array.from({ length: count }, (_, index) => ({
    addresses: [addressOf(10, firstPod + index)],
    conditions: { ready: index !== 0 || shift % 2 === 0 },
    targetRef: { kind: 'Pod', name: podNameOf(service, firstPod + index) },
    zone: `eu-central-1${'abc'[index % 3]}`,
  }));
  return {
    metadata: { ...metadataOf(service, `workload-${service}-abcd${part}`), labels },
    endpoints,
    ports,
  };
}

const makers = {
  namespaces: [500, (index) => ({ metadata: { name: namespaceOf(index) } })],
  services: [
    SERVICES,
    (index) => ({
      metadata: metadataOf(index, `workload-${index}`),
      spec: { clusterIP: index % 10 === 0 ? 'None' : addressOf(172, index), ports },
    }),
  ],
  endpointslices: [SERVICES, (index, shift) => sliceOf(index, index * ENDPOINTS, ENDPOINTS, 0, shift)],
  pods: [
    SERVICES * ENDPOINTS,
    (index) => ({
      metadata: metadataOf(Math.floor(index / ENDPOINTS), podNameOf(Math.floor(index / ENDPOINTS), index)),
      spec: { nodeName: `ip-10-200-${index % 5000}.eu-central-1.compute.internal` },
      status: { podIP: addressOf(10, index) },
    }),
  ],
};

/** Through JSON, so that no string is shared that a real reply would not share. */
const received = (kind, object) => slim(kind, JSON.parse(JSON.stringify(object)));

async function list(store, shift) {
  for (const kind of store.kinds) {
    const [count, make] = makers[kind];
    const snapshot = store.beginSnapshot(kind);
    for (let index = 0; index < count; index++) {
      snapshot.add(received(kind, make(index, shift)));
      if (index % OBJECTS_PER_TURN === 0) await nextTurn();
    }
    await snapshot.commit();
  }
}

/** Time on the main thread's CPU, in milliseconds, which other work on the machine does not add to. */
const threadTime = () =>
  Number(readFileSync(`/proc/self/task/${process.pid}/schedstat`, 'utf8').split(' ')[0]) / 1e6;
const mebibytes = (field) =>
  Number(readFileSync('/proc/self/status', 'utf8').split(`${field}:`)[1].split('kB')[0]) / 1024;

async function longestTurnOf(work) {
  let done = false;
  let longest = 0;
  work.finally(() => {
    done = true;
  });
  while (!done) {
    const before = threadTime();
    await nextTurn();
    longest = Math.max(longest, threadTime() - before);
  }
  return longest;
}

function microsecondsOf(rounds, action) {
  for (let round = 0; round < rounds; round++) action(round);
  const before = threadTime();
  for (let round = 0; round < rounds; round++) action(round);
  return ((threadTime() - before) * 1000) / rounds;
}

let store;
const source = {
  start(_wanted, sink) {
    store = sink;
  },
  close() {},
};
const corefile = `. {
  bind 127.0.0.1
  errors
  kubernetes cluster.local in-addr.arpa {
    pods ${podMode}
    startup_timeout 0s
  }
  cache 30
  loadbalance
}`;
const server = await Server.start({
  runtime: {
    clock: systemClock,
    random: secureRandom(),
    log: new Logger({ debugging: false, write() {} }),
    metrics: new Metrics(),
    versions: new Versions(),
  },
  provisions: [[CLUSTER_SOURCE, { key: 'synthetic', open: () => source }]],
  readCorefile: () => parseCorefile(corefile, 'Corefile', { defaultPort: Number(port), environment: {} }),
});

const figures = { empty: mebibytes('VmRSS') };
await list(store, 0);
await sleep(1000);
figures.steady = mebibytes('VmRSS');
figures.pause = await longestTurnOf(
  list(store, 0)
    .then(() => list(store, 1))
    .then(() => list(store, 2)),
);
figures.afterRelists = mebibytes('VmRSS');
figures.peak = mebibytes('VmHWM');

const [view] = server.configuration.provided(CLUSTER_VIEW);
const options = { ...view, multiclusterZones: [], ttl: 5, endpointPodNames: true, endpoints: true };
const catalog = new Catalog(store, options, systemClock, []);
const searchOf = (service, pod) => ({
  name: `${podNameOf(service, pod)}.workload-${service}.${namespaceOf(service)}.svc.cluster.local.`,
  type: 1,
  zone: view.primaryZone,
  reader: UNTRACKED,
  limit: 1,
});

/** Lays 5,000 pods out in Services and slices of the given sizes, and times a lookup and a change. */
function costsWith(firstService, podsPerService, podsPerSlice) {
  const firstPod = 1_000_000 + firstService * 1000;
  const serviceOf = (index) => firstService + Math.floor(index / podsPerService);
  const sliceAt = (index, shift) =>
    received('endpointslices', sliceOf(serviceOf(index), firstPod + index, podsPerSlice, index, shift));
  for (let index = 0; index < 5000; index += podsPerSlice) store.upsert('endpointslices', sliceAt(index, 0));
  const versions = [sliceAt(0, 1), sliceAt(0, 0)];
  const searches = Array.from({ length: 5000 }, (_, index) => searchOf(serviceOf(index), firstPod + index));
  return {
    change: microsecondsOf(2000, (round) => store.upsert('endpointslices', versions[round % 2])),
    lookup: microsecondsOf(200_000, (round) => {
      if (findRecords(catalog, searches[round % 5000]).answer.length !== 1) throw new Error('no answer');
    }),
  };
}

figures.lookupSmall = costsWith(100, 5, 5).lookup;
figures.changeMedium = costsWith(2000, 100, 100).change;
({ lookup: figures.lookupLarge, change: figures.changeLarge } = costsWith(3000, 5000, 100));
console.log(JSON.stringify(figures));
await server.close();
