import { setTimeout as sleep } from 'node:timers/promises';
import type { ControlPlane } from '../test/lab/control-plane.ts';
import { type SeededService, slicesOfSeeded, writeToEtcd } from '../test/lab/seed.ts';
import { range } from '../test/lab/waiting.ts';
import { seededRandom } from '../test/support/test-runtime.ts';

const CHANGES_PER_WRITE = 10;
const WRITE_INTERVAL = 100;

/** Flips the readiness of 100 endpoints a second. The returned function stops it and gives the rate reached. */
export function startChurn(plane: ControlPlane, services: readonly SeededService[]): () => Promise<number> {
  const random = seededRandom(4);
  const unready = new Set<SeededService>();
  const start = performance.now();
  let changes = 0;
  let stopped = false;

  function flipped(service: SeededService): ReturnType<typeof slicesOfSeeded> {
    const ready = unready.delete(service);
    if (!ready) unready.add(service);
    const slices = slicesOfSeeded(service).slice(0, 1);
    Object.assign(slices[0]?.endpoints[0] ?? {}, { conditions: { ready } });
    return slices;
  }

  const running = (async (): Promise<void> => {
    while (!stopped) {
      const first = random.below(services.length - CHANGES_PER_WRITE);
      await writeToEtcd(
        plane,
        range(CHANGES_PER_WRITE).flatMap((index) => flipped(services[first + index] as SeededService)),
      );
      changes += CHANGES_PER_WRITE;
      await sleep(Math.max(0, start + (changes / CHANGES_PER_WRITE) * WRITE_INTERVAL - performance.now()));
    }
  })();

  return async () => {
    stopped = true;
    await running;
    return changes / ((performance.now() - start) / 1000);
  };
}
