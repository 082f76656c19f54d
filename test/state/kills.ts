import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { StateDirectory } from '../../src/state/directory.ts';
import { Child } from '../lab/child.ts';
import { scratchDirectory } from '../lab/resources.ts';
import { seededRandom, testRuntime } from '../support/test-runtime.ts';

const KEYS = 1500;

export interface Kills {
  /** What was wrong with the state that a kill left. */
  readonly faults: string[];
  /** How many kills fell into the writing of a whole file. */
  readonly inRewrite: number;
}

/** What each key holds after this generation of `saver.mjs`. */
function expectedAt(generation: number): Map<string, number> {
  const held = new Map<string, number>();
  for (let at = Math.max(generation - KEYS + 1, 1); at <= generation; at++)
    if (at % 7 !== 0) held.set(String(at % KEYS), at);
  return held;
}

/** Kills a process that is always saving. Each successor goes on from what the last one left. */
export async function killWhileSaving(times: number, seed: number): Promise<Kills> {
  const [directory, random, runtime] = [scratchDirectory(), seededRandom(seed), testRuntime()];
  const state = StateDirectory.open({ directory, server: '', pod: '' }, runtime) as StateDirectory;
  const faults: string[] = [];
  let inRewrite = 0;
  state.close();
  for (let kill = 0; kill < times; kill++) {
    const saver = new Child([process.execPath, join(import.meta.dirname, 'saver.mjs'), directory, `${KEYS}`]);
    await saver.waitFor('a save', () => saver.output, { interval: 2 });
    await sleep(random.below(40));
    const { stdout, stderr } = await saver.stop();
    if (readdirSync(state.path).some((name) => existsSync(join(state.path, `${name}.new`)))) inRewrite++;
    const saved = await state.open<[number], number>('generations', '').read('own');
    const generation = saved?.note ?? -1;
    const [found, expected] = [new Map(saved?.entries()), expectedAt(generation)];
    if (generation < Number(stdout.trim().split('\n').at(-1))) faults.push(`kill ${kill}: a save was lost`);
    if (found.size !== expected.size || [...expected].some(([key, at]) => found.get(key)?.[0] !== at))
      faults.push(`kill ${kill}: the entries are not those of generation ${generation}`);
    if (stderr) faults.push(stderr);
  }
  return { faults: [...faults, ...runtime.logLines], inRewrite };
}
