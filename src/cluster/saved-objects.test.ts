import { expect, onTestFinished, test } from 'vitest';
import { service } from '../../test/lab/objects.ts';
import { scratchDirectory } from '../../test/lab/resources.ts';
import { slimmed } from '../../test/support/fed-cluster.ts';
import { ManualClock } from '../../test/support/manual-clock.ts';
import { testRuntime } from '../../test/support/test-runtime.ts';
import { StateDirectory } from '../state/directory.ts';
import { MAX_AGE, SavedObjects } from './saved-objects.ts';
import { ClusterStore } from './store/store.ts';

const REFUSED = Object.assign(new Error('refused'), { code: 'ECONNREFUSED' });

/** A process that begins `downtime` after one that saved a Service. */
async function restartedAfter(downtime) {
  const [directory, clock] = [scratchDirectory(), new ManualClock()];
  async function start() {
    const runtime = testRuntime(clock);
    const state = StateDirectory.open({ directory, server: '', pod: '' }, runtime);
    const store = new ClusterStore(['services'], runtime);
    const sink = new SavedObjects(store, state, { key: '', origin: '', patience: () => 5000 }, runtime);
    state.close();
    onTestFinished(() => sink.close());
    await sink.restore(['services']);
    return { clock, runtime, state, store, sink };
  }
  const first = await start();
  const snapshot = first.sink.beginSnapshot('services');
  snapshot.add(slimmed('services', service('shop', 'web', { clusterIP: '10.96.0.7' })));
  await snapshot.commit();
  await first.state.save();
  await clock.advance(downtime);
  return start();
}

test('saved objects answer after a second of nothing but refusals, with their true age', async () => {
  const { clock, store, sink } = await restartedAfter(3_600_000);
  const after = async (delay, error) => {
    await clock.advance(delay);
    sink.failed('services', error);
    return store.synced;
  };
  const other = new Error('503');
  expect([
    await after(0, REFUSED),
    await after(900, other),
    await after(200, REFUSED),
    await after(900, REFUSED),
  ]).not.toContain(true);
  expect(await after(100, REFUSED)).toBe(true);
  expect(store.age / 3_600_000).toBeCloseTo(1, 2);
  expect(store.countOf('services')).toBe(1);
});

test('saved objects stop answering at 24 hours, and a list still brings the store back', async () => {
  const { clock, store, sink } = await restartedAfter(MAX_AGE - 60_000);
  await clock.advance(5000);
  expect(store.synced).toBe(true);
  await clock.advance(55_000);
  expect(store.synced).toBe(false);
  await sink.beginSnapshot('services').commit();
  expect([store.synced, store.isStale, store.countOf('services')]).toEqual([true, false, 0]);
});

test('objects that are 24 hours old at the start are left out', async () => {
  const { clock, store, runtime } = await restartedAfter(MAX_AGE);
  await clock.advance(10_000);
  expect([store.synced, ...runtime.logLines]).toEqual([
    false,
    expect.stringContaining('more than 24 hours old'),
  ]);
});
