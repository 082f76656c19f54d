import { randomFillSync } from 'node:crypto';

export interface Random {
  /** A whole number from 0 up to but not including `bound`, which is at most 2^32. */
  below(bound: number): number;
}

/** Unpredictable, so fit for query IDs and nonces. Drawn in bulk, so cheap enough for shuffling. */
export function secureRandom(): Random {
  const pool = new Uint32Array(2048);
  let next = pool.length;
  return {
    below(bound: number): number {
      if (next === pool.length) {
        randomFillSync(pool);
        next = 0;
      }
      return Math.floor(((pool[next++] as number) / 2 ** 32) * bound);
    },
  };
}

export function shuffled<T>(items: readonly T[], random: Random): T[] {
  const result = [...items];
  for (let last = result.length - 1; last > 0; last--) {
    const other = random.below(last + 1);
    [result[last], result[other]] = [result[other] as T, result[last] as T];
  }
  return result;
}
