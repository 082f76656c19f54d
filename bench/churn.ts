import { setTimeout as sleep } from 'node:timers/promises';
import type { ControlPlane } from '../test/lab/control-plane.ts';
import { type SeededService, slicesOfSeeded, writeToEtcd } from '../test/lab/seed.ts';
import { range } from '../test/lab/waiting.ts';
import { seededRandom } from '../test/support/test-runtime.ts';

type Slice = ReturnType<typeof slicesOfSeeded>[number];

const WRITES_PER_SECOND = 10;

/** Flips the readiness of `rate` endpoints a second, among `count` slices. The returned function stops it and gives the rate reached. */
export function startChurnAmong(
  plane: ControlPlane,
  count: number,
  sliceAt: (index: number) => Slice | undefined,
  rate: number,
): () => Promise<number> {
  const random = seededRandom(4);
  const perWrite = rate / WRITES_PER_SECOND;
  const unready = new Set<number>();
  const start = performance.now();
  let changes = 0;
  let stopped = false;

  function flipped(index: number): Slice {
    const ready = unready.delete(index);
    if (!ready) unready.add(index);
    const slice = sliceAt(index) as Slice;
    Object.assign(slice.endpoints[0] ?? {}, { conditions: { ready } });
    return slice;
  }

  const running = (async (): Promise<void> => {
    while (!stopped) {
      const first = random.below(count - perWrite);
      await writeToEtcd(
        plane,
        range(perWrite).map((index) => flipped(first + index)),
      );
      changes += perWrite;
      await sleep(Math.max(0, start + (1000 * changes) / rate - performance.now()));
    }
  })();

  return async () => {
    stopped = true;
    await running;
    return changes / ((performance.now() - start) / 1000);
  };
}

/** A hundred changes a second, over all the Services. */
export function startChurn(plane: ControlPlane, services: readonly SeededService[]): () => Promise<number> {
  return startChurnAmong(
    plane,
    services.length,
    (index) => slicesOfSeeded(services[index] as SeededService)[0],
    100,
  );
}
