// Changes some state without pause and saves it without pause, and prints each generation that has been saved.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { systemClock } from '../../dist/base/clock.js';
import { Metrics } from '../../dist/base/metrics.js';
import { StateDirectory } from '../../dist/state/directory.js';

const [directory, keys] = [process.argv[2], Number(process.argv[3])];
const runtime = { clock: systemClock, metrics: new Metrics(), log: { warning: console.error } };
const file = StateDirectory.open({ directory, server: '', pod: '' }, runtime).open('generations', '');
const saved = await file.read('own');
const truth = new Map(saved?.entries());
let generation = saved?.note ?? 0;
const contents = { entries: () => truth, note: () => generation };

async function keepChanging() {
  for (; ; await nextTurn()) {
    const key = String(++generation % keys);
    const value = generation % 7 === 0 ? null : [generation, 'padding'.repeat(20)];
    if (value) truth.set(key, value);
    else truth.delete(key);
    file.set(key, value);
  }
}

void keepChanging();
for (let round = 0; ; round++) {
  if (round % 20 === 0) file.replace(contents);
  const before = generation;
  await file.save();
  console.log(before);
}
