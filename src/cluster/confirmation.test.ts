import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { type Endpoint, endpoint, slice } from '../../test/lab/objects.ts';
import { ManualClock } from '../../test/support/manual-clock.ts';
import { testRuntime } from '../../test/support/test-runtime.ts';
import { formatAddress } from '../base/address.ts';
import { pause } from '../base/back-off.ts';
import { StatusError } from '../net/http-errors.ts';
import { AWAY_AFTER, Confirmation } from './confirmation.ts';
import { slim } from './kinds.ts';
import type { Slice } from './objects.ts';
import { OVERLAY_LIFE } from './overlay.ts';
import { BUDGET, DEADLINE, LONGEST_WAIT, type ReadSlices } from './shared-reads.ts';
import { EndpointSelection } from './store/selection.ts';
import { ClusterStore } from './store/store.ts';

/** An API server whose reads take `latency`, and whose watch delivers only what the test hands to the store. */
function world(latency = 10) {
  const clock = new ManualClock();
  const runtime = testRuntime(clock);
  const store = new ClusterStore(['endpointslices'], runtime);
  const api = new Map<string, Slice[]>();
  const reads: string[] = [];
  const faults = { latency, error: undefined };
  let version = 0;
  const read: ReadSlices = async ({ name }, signal) => {
    const slices = api.get(name) ?? [];
    reads.push(name);
    await pause(clock, faults.latency, signal);
    signal.throwIfAborted();
    if (faults.error) throw faults.error;
    return slices;
  };
  const confirmation = new Confirmation(read, store, runtime);

  function write(service: string, ...endpoints: Endpoint[]) {
    const object = {
      ...(slim('endpointslices', slice('ns', service, endpoints)) as Slice),
      version: `${++version}`,
    };
    api.set(service, [object]);
    return { object, deliver: () => store.upsert('endpointslices', object) };
  }

  async function ask(host: string, service = 'job', isInPassing = false) {
    const confirmed = await confirmation.confirm({
      service: { namespace: 'ns', name: service },
      find: (index) => EndpointSelection.of(index.named(`${service}.ns`, host)),
      isInPassing,
    });
    return (
      [...(confirmed.found ?? [])].map(({ endpoint }) => formatAddress(endpoint.address)).join() ||
      confirmed.outcome
    );
  }

  async function answer(host: string, service?: string) {
    const asked = ask(host, service);
    await clock.advance(50 + latency);
    return asked;
  }

  return { clock, faults, runtime, store, reads, confirmation, write, ask, answer };
}

const worker = (options = {}) => endpoint('10.0.0.1', { hostname: 'worker', ...options });

it('finds a pod that the watch has yet to deliver, remembers it, and leaves the store alone', async () => {
  const { runtime, store, reads, write, answer } = world();
  write('job', worker());
  expect([await answer('worker'), await answer('worker')]).toEqual(['10.0.0.1', '10.0.0.1']);
  expect(reads).toHaveLength(1);
  expect(await answer('other')).toBe('absent');
  expect(store.countOf('endpointslices')).toBe(0);
  expect(runtime.metric('truename_cluster_confirmations_total', { outcome: 'found' })).toBe(2);
  expect(runtime.metric('truename_cluster_confirmation_reads_total', { result: 'ok' })).toBe(2);
});

it('shares the next read, and never one that began before the query', async () => {
  const { clock, reads, write, ask } = world(60);
  const early = ask('worker');
  await clock.advance(1);
  write('job', worker());
  const late = Promise.all([ask('worker'), ask('worker'), ask('other')]);
  await clock.advance(150);
  expect([await early, ...(await late)]).toEqual(['absent', '10.0.0.1', '10.0.0.1', 'absent']);
  expect(reads).toHaveLength(2);
});

/** The outcome, and how long it took to the nearest 100 ms. */
async function timed(clock, asked) {
  const start = clock.now();
  const result = asked.then((confirmed) => [confirmed, Math.round((clock.now() - start) / 100) * 100]);
  await clock.advance(LONGEST_WAIT + 50);
  return result;
}

it.each([400, 1500, 3200])('waits for a read that takes %i ms', async (latency) => {
  const { clock, write, ask } = world(latency);
  write('job', worker());
  expect(await timed(clock, ask('worker'))).toEqual(['10.0.0.1', latency]);
  expect(await timed(clock, ask('other'))).toEqual(['absent', latency]);
});

it('answers a stream of queries from reads that take 3 s, and leaves room for other Services', async () => {
  const { clock, ask } = world(3000);
  const verdicts = [];
  for (let time = 0; time < 6000; time += 20) {
    verdicts.push(ask('none'));
    if (time % 1000 === 500) verdicts.push(ask('none', `other-${time}`));
    await clock.advance(20);
  }
  await clock.advance(LONGEST_WAIT);
  expect(new Set(await Promise.all(verdicts))).toEqual(new Set(['absent']));
});

it('lets a read that outlasts its query serve the next', async () => {
  const { clock, write, ask } = world(LONGEST_WAIT + 500);
  write('job', worker());
  expect(await timed(clock, ask('worker'))).toEqual(['doubtful', LONGEST_WAIT]);
  await clock.advance(500);
  expect(await ask('worker')).toBe('10.0.0.1');
});

it('stops waiting when the watch brings the name', async () => {
  const { clock, write, ask } = world(60_000);
  clock.after(1400, write('job', worker()).deliver);
  expect(await timed(clock, ask('worker'))).toEqual(['10.0.0.1', 1500]);
});

it('does not wait for a stuck read once a later one is in', async () => {
  const { clock, faults, ask } = world(60_000);
  const stuck = ask('none');
  faults.latency = 10;
  clock.after(500, () => ask('other'));
  expect(await timed(clock, stuck)).toEqual(['absent', 500]);
});

it('is doubtful when a read times out, but not for a search that passes by or a source that is away', async () => {
  const { clock, ask } = world(60_000);
  expect(await timed(clock, ask('worker'))).toEqual(['doubtful', LONGEST_WAIT]);
  expect(await timed(clock, ask('worker', 'job', true))).toEqual(['unconfirmed', DEADLINE]);
  await clock.advance(AWAY_AFTER);
  expect(await timed(clock, ask('worker'))).toEqual(['unconfirmed', DEADLINE]);
});

it('waits for slow reads while they work, though the watches have long been silent', async () => {
  const { clock, ask } = world(1500);
  await clock.advance(AWAY_AFTER + 1);
  await timed(clock, ask('none'));
  expect(await timed(clock, ask('none'))).toEqual(['absent', 1500]);
});

it.each([
  ['refuses connections', new Error('ECONNREFUSED'), 'unconfirmed', 'unconfirmed'],
  ['answers 503', new StatusError(503, {}), 'unconfirmed', 'unconfirmed'],
  ['throttles', new StatusError(429, {}), 'unconfirmed', 'doubtful'],
  ['times out by itself', new StatusError(504, {}), 'doubtful', 'doubtful'],
])('a source that %s', async (_, error, usually, whenLate) => {
  const { faults, write, answer } = world();
  write('late', worker());
  await answer('worker', 'late');
  faults.error = error;
  expect([await answer('none'), await answer('none', 'late')]).toEqual([usually, whenLate]);
});

it('is doubtful past the limit of waiters while a read is stalled', async () => {
  const { clock, ask } = world(1500);
  for (let count = 0; count < 2048; count++) void ask('none');
  expect(await ask('none')).toBe('unconfirmed');
  await clock.advance(500);
  expect(await ask('none')).toBe('doubtful');
});

it('is doubtful past the limit of waiters once the watch was seen to be late', async () => {
  const { write, answer, ask } = world();
  write('job', worker());
  await answer('worker');
  for (let count = 0; count < 2048; count++) void ask('none');
  expect(await ask('none')).toBe('doubtful');
});

it('refuses at once past the limit of waiters, and releases all on closing', async () => {
  const { confirmation, ask } = world(10_000);
  let settled = 0;
  void ask('first');
  for (let count = 0; count < 3000; count++) void ask('x').then(() => settled++);
  await nextTurn();
  expect(settled).toBe(3001 - 2048);
  confirmation.close();
  await nextTurn();
  expect(settled).toBe(3000);
});

it('lets the watch overrule what a read found, but not with an older version', async () => {
  const { write, answer } = world();
  const older = write('job');
  write('job', worker());
  await answer('worker');
  older.deliver();
  const unready = write('job', worker({ ready: false }));
  expect(await answer('worker')).toBe('10.0.0.1');
  unready.deliver();
  expect(await answer('worker')).toBe('absent');
});

it('does not serve an address that the watch has given to another pod', async () => {
  const { write, answer } = world();
  write('job', worker());
  await answer('worker');
  write('job');
  write('another', endpoint('10.0.0.1', { pod: 'heir' })).deliver();
  expect(await answer('worker')).toBe('absent');
});

it('keeps a pod through a read that falls between two writes, but not for long', async () => {
  const { clock, write, answer } = world();
  write('job', worker());
  await answer('worker');
  write('job');
  await answer('other');
  expect(await answer('worker')).toBe('10.0.0.1');
  await clock.advance(OVERLAY_LIFE);
  expect(await answer('worker')).toBe('absent');
});

it.each([1, 50, 1000])(
  'keeps to the budget under a flood on %i Services, and denies no pod of another',
  async (count) => {
    const { clock, reads, write, ask } = world(30);
    const live: Endpoint[] = [];
    const verdicts: Promise<string>[] = [];
    const seconds = 6;
    let serial = 0;
    for (let time = 0; time < seconds * 1000; time += 10) {
      for (let query = 0; query < 100; query++) void ask('missing', `flooded-${serial++ % count}`);
      if (time >= 2000 && time % 100 === 0) {
        live.push(endpoint(`10.0.0.${live.length}`, { hostname: `worker-${live.length}` }));
        clock.after(2000, write('job', ...live).deliver);
      }
      // The newest pod, and, as a launcher would, one that is still to come.
      if (live.length > 0) verdicts.push(ask(`worker-${live.length - 1}`));
      if (live.length > 0) void ask('worker-to-come');
      await clock.advance(10);
    }
    expect(reads.length).toBeLessThanOrEqual(BUDGET.perSecond * seconds + BUDGET.burst);
    await clock.advance(1000);
    expect((await Promise.all(verdicts)).filter((confirmed) => !confirmed.startsWith('10.'))).toEqual([]);
    if (count <= 50) expect(new Set(reads).size).toBe(count + 1);
  },
);

it('does not bring back a pod from an earlier read when its slice is deleted', async () => {
  const { store, write, answer } = world();
  const ready = write('job', worker());
  await answer('worker');
  ready.deliver();
  const unready = write('job', worker({ ready: false }));
  unready.deliver();
  store.remove('endpointslices', unready.object);
  write('job');
  expect(await answer('worker')).toBe('absent');
});

it('believes a read after etcd was restored, though an unchanged slice came with a later version', async () => {
  const { store, write, answer } = world();
  const { object } = write('job');
  store.upsert('endpointslices', { ...object, version: '900' });
  const snapshot = store.beginSnapshot('endpointslices');
  snapshot.add(object);
  await snapshot.commit();
  write('job', worker());
  expect(await answer('worker')).toBe('10.0.0.1');
});
