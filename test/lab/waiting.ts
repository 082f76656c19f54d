import { setTimeout as sleep } from 'node:timers/promises';

export interface Patience {
  readonly timeout?: number;
  readonly interval?: number;
}

/** Polls until `probe` gives something truthy, and returns that. A probe that throws is tried again. */
export async function waitFor<T>(
  what: string,
  probe: () => T | Promise<T>,
  { timeout = 60_000, interval = 25 }: Patience = {},
): Promise<NonNullable<T>> {
  const deadline = performance.now() + timeout;
  for (;;) {
    let cause: unknown;
    try {
      const result = await probe();
      if (result) return result;
    } catch (error) {
      cause = error;
    }
    if (performance.now() > deadline) throw new Error(`waited ${timeout} ms in vain for ${what}`, { cause });
    await sleep(interval);
  }
}

/** Maps `items` with at most `width` calls under way at once. */
export async function inParallel<T, R>(
  items: readonly T[],
  width: number,
  action: (item: T, index: number) => Promise<R>,
): Promise<R[]> {
  const results: R[] = [];
  const entries = items.entries();
  const work = async (): Promise<void> => {
    for (const [index, item] of entries) results[index] = await action(item, index);
  };
  await Promise.all(Array.from({ length: width }, work));
  return results;
}

export const range = (count: number): number[] => Array.from({ length: count }, (_, index) => index);
