import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { StateDirectory } from '../../src/state/directory.ts';
import { scratchDirectory } from '../lab/resources.ts';
import { dataOf } from '../support/dns-client.ts';
import { FedCluster, gistOf, slimmed } from '../support/fed-cluster.ts';
import { ManualClock } from '../support/manual-clock.ts';
import { expectSameWithTableOnAndOff } from '../support/table-property.ts';
import { seededRandom, testRuntime } from '../support/test-runtime.ts';
import { startServer } from '../support/test-server.ts';
import { Model } from './model.ts';
import { CLUSTER_ADDRESSES, HOSTS, POD_ADDRESSES, SERVICES, serviceJson, sliceJson, World } from './world.ts';

const COREFILE = `. {
  kubernetes cluster.local in-addr.arpa {
    ttl 30
  }
  cache 30
  loadbalance
}`;
const STEPS = 500;

const nameOf = (...labels) => `${labels.join('.')}.shop.svc.cluster.local.`;
const reverseOf = (address) => `${address.split('.').reverse().join('.')}.in-addr.arpa.`;

const inServiceOrder = (objects) =>
  [...objects.values()].sort((left, right) => left.name.localeCompare(right.name));

/** Carries the world's writes to servers and model alike: late, kind by kind, or all at once by a relist. */
function watchesOf(world, model, clusters) {
  const kinds = [
    [
      'services',
      world.serviceWrites,
      world.services,
      model.services,
      serviceJson,
      (it) => model.takeService(it),
    ],
    ['endpointslices', world.sliceWrites, world.slices, model.slices, sliceJson, (it) => model.takeSlice(it)],
  ];
  return kinds.map(([kind, writes, truth, seen, toJson, take]) => ({
    deliver(count) {
      for (const write of writes.splice(0, count)) {
        for (const cluster of clusters) cluster[write.deleted ? 'remove' : 'put'](toJson(write.object));
        take(write);
      }
    },
    cutInMidList() {
      for (const sink of clusters.flatMap((cluster) => [...cluster.feeds.keys()])) {
        const snapshot = sink.beginSnapshot(kind);
        for (const object of [...truth.values()].slice(0, 2)) snapshot.add(slimmed(kind, toJson(object)));
        snapshot.abandon();
      }
    },
    async relist() {
      writes.length = 0;
      for (const cluster of clusters) await cluster.relist(inServiceOrder(truth).map(toJson), [kind]);
      for (const object of inServiceOrder(truth)) take({ object, deleted: false });
      for (const object of [...seen.values()]) if (!truth.has(object.name)) take({ object, deleted: true });
    },
  }));
}

async function act(world, watches, random, clock) {
  const roll = random.below(100);
  if (roll < 45) world.write();
  else if (roll < 80) world.pick(watches).deliver(1 + random.below(4));
  else if (roll < 84) await world.pick(watches).relist();
  else if (roll < 87) world.pick(watches).cutInMidList();
  else await clock.advance(random.below(roll < 98 ? 1200 : 12_000));
}

function expected(values, served = []) {
  if (values.length === 0) return { gist: 'NXDOMAIN', ttl: undefined };
  return { gist: [...new Set(values)].sort().join(', '), ttl: served.some((it) => it.inGrace) ? 1 : 30 };
}

function questionsFor(world, model) {
  const service = world.pick(SERVICES);
  const host = world.pick(HOSTS);
  const address = world.pick([...POD_ADDRESSES, ...CLUSTER_ADDRESSES]);
  const clusterIP = model.services.get(service)?.clusterIP;
  const members = model.served().filter((it) => it.service === service);
  const named = members.filter((it) => it.hostname === host);
  const holders = model.served().filter((it) => it.address === address);
  const owners = [...model.services.values()].filter((it) => it.clusterIP === address);
  const addresses = (served) =>
    expected(
      served.map((it) => it.address),
      served,
    );
  const pointers = [
    ...owners.map(({ name }) => nameOf(name)),
    ...holders.map((it) => nameOf(it.hostname, it.service)),
  ];
  return [
    [nameOf(service), 'A', clusterIP && clusterIP !== 'None' ? expected([clusterIP]) : addresses(members)],
    [nameOf(host, service), 'A', addresses(named)],
    [reverseOf(address), 'PTR', expected(pointers, holders)],
  ];
}

test.each([1, 2, 3, 4])('history %i: every answer is what the events so far imply', async (seed) => {
  const [random, clock, cluster] = [seededRandom(seed), new ManualClock(), new FedCluster([])];
  const [world, model] = [new World(random), new Model(clock)];
  const server = await startServer(COREFILE, { clock, provisions: cluster.provisions });
  const watches = watchesOf(world, model, [cluster]);
  const ttls = new Set();
  for (let step = 0; step < STEPS; step++) {
    await act(world, watches, random, clock);
    const checks = questionsFor(world, model).map(async ([name, type, wanted]) => {
      const reply = await server.ask(name, type);
      expect({ gist: gistOf(reply), ttl: reply.answer[0]?.ttl }, `step ${step}: ${name}`).toEqual(wanted);
      ttls.add(wanted.ttl);
    });
    await Promise.all(checks);
  }
  expect(ttls, 'the history had denials, grace and plain answers').toEqual(new Set([undefined, 1, 30]));
  expect(server.runtime.metric('truename_table_lookups_total', { result: 'hit' })).toBeGreaterThan(STEPS / 2);
});

test.each([9, 10])(
  'history %i: a restart answers as the last process did, or from a fresh list',
  async (seed) => {
    const [random, clock, cluster] = [seededRandom(seed), new ManualClock(), new FedCluster()];
    const [world, model, directory] = [new World(random), new Model(clock), scratchDirectory()];
    const watches = watchesOf(world, model, [cluster]);
    const seen = new Set();
    for (let life = 0; life < 12; life++) {
      const state = StateDirectory.open({ directory, server: '', pod: '' }, testRuntime(clock));
      const corefile = COREFILE.replace('ttl 30', 'ttl 30\n startup_timeout 0s');
      const server = await startServer(corefile, { clock, state, provisions: cluster.provisions });
      model.restart();
      async function check(moment, isStale) {
        for (const [name, type, wanted] of [1, 2, 3].flatMap(() => questionsFor(world, model))) {
          const reply = await server.ask(name, type);
          const got = {
            gist: gistOf(reply),
            ttl: reply.answer[0]?.ttl,
            isStale: reply.edns.options.length > 0,
          };
          expect(got, `life ${life}, ${moment}: ${name}`).toEqual({ ...wanted, isStale });
          seen.add(`${isStale} ${wanted.gist === 'NXDOMAIN'}`);
        }
      }
      expect(gistOf(await server.ask(nameOf('a')))).toBe('SERVFAIL');
      if (life % 3 > 0) {
        await clock.advance(5000);
        await check('in the outage', true);
        for (const watch of watches) watch.cutInMidList();
        await check('after a list that broke', true);
      }
      await cluster.relist([], ['namespaces']);
      for (const watch of watches) await watch.relist();
      model.endGrace();
      for (let step = 0; step < 40; step++) {
        if (step % 8 === 0) await check(`step ${step}`, false);
        await act(world, watches, random, clock);
      }
      // The first may only join a save that is under way.
      await state.save();
      await state.save();
      state.close();
      await server.close();
      // Each life has another port and directory, which would pass for an edit of the Corefile.
      for (const name of readdirSync(state.path).filter((name) => name.startsWith('corefile')))
        rmSync(join(state.path, name));
      for (let missed = random.below(20); missed > 0; missed--) world.write();
    }
    expect(seen.size, 'there were answers and denials, stale and fresh').toBe(4);
  },
);

test.each([5, 6, 7])(
  'history %i: however late the watch, a pod that the API lists is not denied',
  async (seed) => {
    const [random, clock] = [seededRandom(seed), new ManualClock()];
    const [world, model] = [new World(random), new Model(clock)];
    const cluster = new FedCluster([], async ({ name }) =>
      [...world.slices.values()]
        .filter((it) => it.service === name)
        .map((it) => slimmed('endpointslices', sliceJson(it))),
    );
    const server = await startServer(COREFILE, { clock, provisions: cluster.provisions });
    const watches = watchesOf(world, model, [cluster]);
    const lastTrue = new Map();
    for (let step = 0; step < 2 * STEPS; step++) {
      await act(world, watches, random, clock);
      // Keeps within the budget of reads, so that none waits for the clock.
      await clock.advance(60);
      const [service, host] = [world.pick(SERVICES), world.pick(HOSTS)];
      for (const [other, name] of SERVICES.flatMap((it) => HOSTS.map((name) => [it, name]))) {
        for (const address of world.readyAddresses(other, name))
          lastTrue.set(`${name}.${other} ${address}`, clock.now());
      }
      if (model.services.get(service)?.clusterIP !== 'None') continue;

      const answer = dataOf((await server.ask(nameOf(host, service))).answer);
      if (world.readyAddresses(service, host).length > 0) expect(answer, `step ${step}`).not.toEqual([]);
      for (const address of answer) {
        const isWatched = model
          .served()
          .some((it) => it.service === service && it.hostname === host && it.address === address);
        const wasJustTrue = clock.now() - lastTrue.get(`${host}.${service} ${address}`) <= 1000;
        expect(isWatched || wasJustTrue, `step ${step}: ${host}.${service} gave ${address}`).toBe(true);
      }
    }
    expect(
      server.runtime.metric('truename_cluster_confirmations_total', { outcome: 'found' }),
    ).toBeGreaterThan(0);
  },
);

test('the table changes no answer while the cluster changes', async () => {
  const cluster = new FedCluster([]);
  const random = seededRandom(8);
  const world = new World(random);
  let watches: unknown;
  const corefile = `. {
    metadata
    log . "{name} {rcode} {/kubernetes/service}"
    kubernetes cluster.local in-addr.arpa {
      zonal
      ignore empty_service
      fallthrough 1.10.in-addr.arpa
    }
    template ANY ANY in-addr.arpa {
      rcode NXDOMAIN
    }
  }`;
  const hits = await expectSameWithTableOnAndOff(corefile, {
    provisions: cluster.provisions,
    names: [
      ...['a', 'h0.a', 'h1.b', '_http._tcp.a', 'x.prefer._zone.b'].map((it) => nameOf(it)),
      ...['10.1.0.1', '10.96.0.1'].map(reverseOf),
      'shop.svc.cluster.local',
    ],
    types: ['A', 'SRV', 'PTR'],
    steps: 1000,
    between(_servers, _random, clock) {
      watches ??= watchesOf(world, new Model(clock), [cluster]);
      return act(world, watches, random, clock);
    },
  });
  expect(hits).toBeGreaterThan(100);
});
