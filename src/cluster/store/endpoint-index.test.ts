import { expect, test } from 'vitest';
import { endpoint, headlessService, slice } from '../../../test/lab/objects.ts';
import { range } from '../../../test/lab/waiting.ts';
import { slimmed } from '../../../test/support/fed-cluster.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { seededRandom, testRuntime } from '../../../test/support/test-runtime.ts';
import { parseAddress } from '../../base/address.ts';
import { SHARED_AFTER } from './grace.ts';
import { ClusterStore } from './store.ts';

function storeOf(services) {
  const clock = new ManualClock();
  const store = new ClusterStore(['services', 'endpointslices'], testRuntime(clock));
  for (const name of services) store.upsert('services', slimmed('services', headlessService('ns', name)));
  const write = (service, endpoints, options) =>
    store.upsert('endpointslices', slimmed('endpointslices', slice('ns', service, endpoints, options)));
  return { clock, store, index: store.local.endpoints, write };
}

const texts = (members) =>
  [...members]
    .map(({ endpoint, listing }) => JSON.stringify([listing.slice.name, listing.inGrace, endpoint]))
    .sort();

test.each([1, 2])('history %i: the indexes say what a walk over all slices says', async (seed) => {
  const random = seededRandom(seed);
  const pick = (items) => items[random.below(items.length)];
  const services = range(12).map((index) => `s${index}`);
  const addresses = [...range(12).map((index) => `10.0.0.${index}`), 'fd00::1'];
  const ports = [[], [{ name: 'a', port: 1 }], [{ name: 'a', port: 2 }], [{ name: 'b', port: 1 }]];
  const tests = [
    () => true,
    ({ endpoint }) => endpoint.zone === 'east' && endpoint.address.length === 4,
    ({ listing }) => listing.slice.ports.some(({ name }) => name === 'a'),
    ({ listing }) => listing.inGrace,
  ];
  const { clock, index, write } = storeOf(services);
  let largest = 0;
  for (let step = 0; step < 300; step++) {
    const service = pick(services);
    const endpoints = range(random.below(30)).map(() => ({
      ...endpoint(pick(addresses), { pod: `worker-of-a-job-${random.below(6)}`, ready: random.below(4) > 0 }),
      zone: pick(['east', 'west']),
    }));
    write(service, endpoints, { name: `${service}-${random.below(5)}`, ports: pick(ports) });
    if (step % 20 === 0) await clock.advance(pick([1000, SHARED_AFTER]));

    const id = `${service}.ns`;
    const address = parseAddress(pick(addresses));
    const isThere = ({ endpoint }) => endpoint.address === address;
    const own = index.ofService(id);
    const everywhere = services.flatMap((name) => index.ofService(`${name}.ns`)).filter(isThere);
    expect(texts(index.at(address))).toEqual(texts(everywhere));
    expect(texts(index.withAddress(id, address))).toEqual(texts(own.filter(isThere)));
    const podsOf = (members) => new Set(members.map(({ endpoint }) => endpoint.pod));
    expect(podsOf(index.holdersOf(address))).toEqual(podsOf(everywhere));
    const wanted = pick(tests);
    const selection = index.ready(id).where(wanted);
    const walked = own.filter((member) => member.endpoint.ready && wanted(member));
    expect([texts(selection), selection.sum()]).toEqual([texts(walked), walked.length]);
    largest = Math.max(largest, everywhere.length);
  }
  expect(largest, 'some address overflowed').toBeGreaterThan(50);
});

test('a pod behind 200 Services has grace in each, until its address goes to another pod', async () => {
  const services = range(200).map((index) => `s${index}`);
  const { clock, store, write } = storeOf([...services, 'heir']);
  const worker = endpoint('10.0.0.1', { pod: 'worker' });
  for (const service of services) write(service, [worker]);
  await clock.advance(SHARED_AFTER);
  for (const service of services.slice(50)) write(service, []);
  expect(store.endpointsInGrace).toBe(150);
  write('s199', [worker], { name: 'moved' });
  expect(store.endpointsInGrace).toBe(149);
  write('heir', [endpoint('10.0.0.1', { pod: 'heir' })]);
  expect(store.endpointsInGrace).toBe(0);
  for (const service of services.slice(0, 50)) write(service, []);
  expect(store.endpointsInGrace).toBe(0);
});
