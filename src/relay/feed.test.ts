import { PassThrough, Writable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { endpoint, pod, slice } from '../../test/lab/objects.ts';
import { range } from '../../test/lab/waiting.ts';
import { ManualClock } from '../../test/support/manual-clock.ts';
import { RecordingSink } from '../../test/support/recording-sink.ts';
import { seededRandom, testRuntime } from '../../test/support/test-runtime.ts';
import { encodeFrame } from '../base/json-frames.ts';
import { type Kind, slim } from '../cluster/kinds.ts';
import type { Pod, Slice } from '../cluster/objects.ts';
import { FanOut, MAX_CONCURRENT_SNAPSHOTS, STUCK_AFTER, YIELD_AFTER } from './fan-out.ts';
import { Hub } from './hub.ts';
import { HEARTBEAT_INTERVAL } from './protocol.ts';
import { FeedReceiver, RESTORED_AFTER } from './receiver.ts';
import { PLAIN } from './selection.ts';
import { applyPatch, makePatch } from './slice-patch.ts';

const KIND = 'endpointslices';

function sliceOf(name: string, version: number, hosts: number[]): Slice {
  const endpoints = hosts.map((host) => endpoint(`10.0.${host >> 8}.${host & 255}`, { pod: `pod-${host}` }));
  return { ...(slim(KIND, slice('ns', name, endpoints)) as Slice), version: `${version}` };
}

/** A relay without its ends: the test plays the API server, and nodes are attached through pipes. */
class TestRelay {
  readonly runtime;
  readonly hub;
  readonly fanOut;

  constructor(clock: ManualClock) {
    this.runtime = testRuntime(clock);
    this.hub = new Hub(this.runtime);
    this.fanOut = new FanOut(this.hub, this.runtime);
  }

  async list(version: number, objects: (Slice | Pod)[], kind: Kind = KIND) {
    const snapshot = this.hub.beginSnapshot(kind);
    for (const object of objects) snapshot.add(object);
    this.hub.reaching(kind, `${version}`);
    await snapshot.commit();
    return this;
  }

  put(object: Slice | Pod, kind: Kind = KIND) {
    this.hub.reaching(kind, object.version);
    this.hub.upsert(kind, object);
  }

  metric(name: string, labels = {}) {
    return this.runtime.metric(`truename_relay_${name}`, labels);
  }
}

class TestNode {
  readonly sink = new RecordingSink();
  readonly errors: string[] = [];
  readonly receiver;
  #pipe: PassThrough | undefined;
  #reading: Promise<void> | undefined;

  constructor(clock: ManualClock, kind: Kind = KIND) {
    this.receiver = new FeedReceiver(
      { kinds: [kind], selection: PLAIN },
      this.sink,
      clock,
      new AbortController().signal,
    );
  }

  async attach(relay: TestRelay) {
    this.#pipe?.destroy();
    await this.#reading;
    const pipe = new PassThrough();
    this.#pipe = pipe;
    relay.fanOut.add(this.receiver.reconnect(), 'node-1', pipe);
    this.#reading = (async () => {
      for await (const piece of pipe) await this.receiver.take(piece);
    })().catch((error) => {
      if (error.code === 'ERR_STREAM_PREMATURE_CLOSE') return;
      this.errors.push(error.message);
      void this.attach(relay);
    });
    return this;
  }
}

async function pass(clock: ManualClock, time: number) {
  for (let left = time; left > 0; left -= 500) {
    for (let turn = 0; turn < 8; turn++) await nextTurn();
    await clock.advance(Math.min(left, 500));
  }
  for (let turn = 0; turn < 8; turn++) await nextTurn();
}

it('patches a slice exactly, in a size that follows the change', () => {
  const hosts = fc.array(fc.nat(30));
  fc.assert(
    fc.property(hosts, hosts, (before, after) => {
      const [old, next] = [sliceOf('a', 1, before), sliceOf('a', 2, after)];
      const patch = JSON.parse(JSON.stringify(makePatch(old, next)));
      expect(JSON.stringify(applyPatch(old, patch))).toBe(JSON.stringify(next));
    }),
    { seed: 1 },
  );
  const patch = makePatch(sliceOf('a', 1, range(1000)), sliceOf('a', 2, range(1000).with(500, 2000)));
  expect(JSON.stringify(patch).length).toBeLessThan(200);
  expect(makePatch(sliceOf('a', 1, []), { ...sliceOf('a', 2, []), ports: [] })).toBeUndefined();
});

it.each(range(25))('shows a node only states that the API had, in their order (history %i)', async (seed) => {
  const random = seededRandom(seed);
  const clock = new ManualClock();
  /** The API's objects at each version. */
  const history: Slice[][] = [[]];
  const relays = [await new TestRelay(clock).list(0, []), await new TestRelay(clock).list(0, [])];
  const reached = [0, 0];
  const node = new TestNode(clock);
  let shown = 0;
  const lapses: number[] = [];
  node.sink.onChange = () => {
    const now = JSON.stringify(node.sink.all(KIND));
    const version = history.findIndex((state, index) => index >= shown && JSON.stringify(state) === now);
    if (version < 0) lapses.push(shown);
    else shown = version;
  };

  function watch(which: number, upTo: number) {
    for (; reached[which] < upTo; reached[which]++) {
      const version = reached[which] + 1;
      const written = history[version].find((each) => each.version === `${version}`);
      const deleted = history[version - 1].find((each) => !history[version].includes(each));
      relays[which].hub.reaching(KIND, `${version}`);
      if (written) relays[which].put(written);
      else if (deleted) relays[which].hub.remove(KIND, deleted);
      else relays[which].hub.heard(KIND);
    }
  }

  let attachedTo = 0;
  await node.attach(relays[0]);
  for (let step = 0; step < 150; step++) {
    const which = random.below(2);
    const latest = history.length - 1;
    const action = random.below(20);
    if (action < 8) {
      const name = `s${random.below(4)}`;
      const others = history[latest].filter((each) => each.service !== name);
      const written =
        action < 6
          ? [
              sliceOf(
                name,
                latest + 1,
                range(3).map(() => random.below(6)),
              ),
            ]
          : [];
      history.push([...others, ...written].sort((left, right) => left.name.localeCompare(right.name)));
    } else if (action < 13) {
      watch(which, Math.min(latest, reached[which] + 1 + random.below(3)));
    } else if (action < 15) {
      if (action === 14) {
        relays[which].fanOut.close();
        relays[which] = new TestRelay(clock);
      }
      await relays[which].list(latest, history[latest]);
      reached[which] = latest;
      if (action === 14 && attachedTo === which) await node.attach(relays[which]);
    } else if (action < 17) {
      attachedTo = which;
      await node.attach(relays[which]);
    } else {
      await pass(clock, random.below(300));
    }
  }
  watch(attachedTo, history.length - 1);
  await pass(clock, 2 * HEARTBEAT_INTERVAL);
  expect(lapses).toEqual([]);
  expect(node.sink.all(KIND)).toEqual(history.at(-1));
});

it('sends no snapshot after a relist, nor from a new relay that has the same objects', async () => {
  const clock = new ManualClock();
  const relay = await new TestRelay(clock).list(5, [sliceOf('a', 1, [1]), sliceOf('b', 2, [2])]);
  const node = await new TestNode(clock).attach(relay);
  await pass(clock, 50);
  const objects = [sliceOf('a', 1, [1]), sliceOf('c', 8, [3])];
  await relay.list(9, objects);
  await pass(clock, 2 * HEARTBEAT_INTERVAL);
  const successor = await new TestRelay(clock).list(20, objects);
  await node.attach(successor);
  await pass(clock, 2 * HEARTBEAT_INTERVAL);
  expect(node.sink.all(KIND)).toEqual(objects);
  expect(node.errors).toEqual([]);
  expect([relay, successor].map((each) => each.metric('feeds_started_total', { from: 'snapshot' }))).toEqual([
    1, 0,
  ]);
  expect(node.sink.ages.get(KIND)).toBe(2 * HEARTBEAT_INTERVAL);
});

it('follows a restored etcd: at once on the same relay, and on another when that has stayed behind', async () => {
  const clock = new ManualClock();
  const relay = await new TestRelay(clock).list(50, [sliceOf('a', 50, [1])]);
  const [stayer, mover] = [await new TestNode(clock).attach(relay), await new TestNode(clock).attach(relay)];
  await pass(clock, 50);
  const restored = [sliceOf('a', 7, [2])];
  const other = await new TestRelay(clock).list(7, restored);
  await mover.attach(other);
  await relay.list(7, restored);
  await pass(clock, RESTORED_AFTER + HEARTBEAT_INTERVAL);
  expect(stayer.sink.all(KIND)).toEqual(restored);
  expect(mover.sink.all(KIND)[0].version, 'a relay that has heard nothing may only be late').toBe('50');
  other.hub.heard(KIND);
  await pass(clock, 2 * HEARTBEAT_INTERVAL);
  expect(mover.sink.all(KIND)).toEqual(restored);
});

it("reports the age of the relay's data, not of its own copy", async () => {
  const clock = new ManualClock();
  const relay = await new TestRelay(clock).list(1, []);
  await pass(clock, 20_000);
  const node = await new TestNode(clock).attach(relay);
  await pass(clock, HEARTBEAT_INTERVAL);
  expect([node.sink.ages.get(KIND), node.receiver.relayAge]).toEqual([22_000, 22_000]);
});

it('notices another history that has reached the same version', async () => {
  const clock = new ManualClock();
  const node = await new TestNode(clock).attach(await new TestRelay(clock).list(9, [sliceOf('a', 9, [1])]));
  await pass(clock, 50);
  await node.attach(await new TestRelay(clock).list(9, [sliceOf('a', 9, [2])]));
  await pass(clock, 2 * HEARTBEAT_INTERVAL);
  expect(node.sink.all(KIND)).toEqual([sliceOf('a', 9, [2])]);
});

it("sends a node its own pods, and not a late relay's older ones", async () => {
  const clock = new ManualClock();
  const podOn = (nodeName: string, name: string, version: number) => ({
    ...(slim('pods', pod('ns', name, ['10.0.0.1'], { spec: { nodeName } })) as Pod),
    version: `${version}`,
  });
  const pods = [podOn('node-1', 'a', 1), podOn('node-2', 'b', 2), podOn('node-1', 'c', 3)];
  const node = await new TestNode(clock, 'pods').attach(await new TestRelay(clock).list(3, pods, 'pods'));
  await pass(clock, 50);
  const late = await new TestRelay(clock).list(2, pods.slice(0, 2), 'pods');
  await node.attach(late);
  await pass(clock, 2 * HEARTBEAT_INTERVAL);
  expect(node.sink.names('pods')).toEqual(['a', 'c']);
  late.put(pods[2], 'pods');
  late.put(podOn('node-1', 'd', 4), 'pods');
  await pass(clock, 50);
  expect(node.sink.names('pods')).toEqual(['a', 'c', 'd']);
});

it('lets only so many nodes get a snapshot at once, passes over those that stall, and drops them later', async () => {
  const clock = new ManualClock();
  const relay = await new TestRelay(clock).list(1, [sliceOf('a', 1, [1])]);
  await relay.list(1, [], 'namespaces');
  const healthy = await new TestNode(clock).attach(relay);
  await pass(clock, 50);
  const stuck = range(3 * MAX_CONCURRENT_SNAPSHOTS).map(() => new Writable({ highWaterMark: 1, write() {} }));
  const subscription = new Map([
    [KIND, undefined],
    ['namespaces', undefined],
  ] as const);
  for (const stream of stuck) relay.fanOut.add(subscription, '', stream);
  const queued = await new TestNode(clock).attach(relay);
  await pass(clock, 20);
  const held = stuck[0].writableLength;
  relay.put(sliceOf('b', 2, [2]));
  await pass(clock, 20);
  expect([healthy, queued].map(({ sink }) => sink.names(KIND))).toEqual([['a-0', 'b-0'], []]);
  expect(relay.metric('feeds_waiting')).toBe(2 * MAX_CONCURRENT_SNAPSHOTS + 1);
  for (const _ of range(12)) await pass(clock, YIELD_AFTER / 2);
  expect(queued.sink.names(KIND)).toEqual(['a-0', 'b-0']);
  expect(relay.metric('feeds_dropped_total')).toBe(0);
  await pass(clock, STUCK_AFTER + HEARTBEAT_INTERVAL);
  expect(stuck[0].writableLength).toBe(held);
  expect(relay.metric('feeds_dropped_total')).toBe(stuck.length);
});

it('refuses a frame that is too large, before and after inflating, or no frame at all', async () => {
  const bomb = encodeFrame([['x'.repeat(17 << 20)] as never]);
  for (const bytes of [Buffer.from('HTTP/1.1 200 OK'), bomb, Buffer.from([0, 0, 0, 1, 255])]) {
    await expect(new TestNode(new ManualClock()).receiver.take(bytes)).rejects.toThrow();
  }
});
