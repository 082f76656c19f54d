import { mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ManualClock } from '../../test/support/manual-clock.ts';
import { poll, watchFile } from './file-watch.ts';

function scratch() {
  const directory = mkdtempSync(join(tmpdir(), 'watch-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  return (name: string) => join(directory, name);
}

test('a file is seen to appear, change and go, once each', async () => {
  const [path, clock, onChange] = [scratch()('file'), new ManualClock(), vi.fn()];
  watchFile(clock, path, 1000, onChange);
  const steps = [
    () => {},
    () => writeFileSync(path, 'a'),
    () => writeFileSync(path, 'bb'),
    () => rmSync(path),
  ];
  for (const [changes, step] of steps.entries()) {
    step();
    await clock.advance(3000);
    expect(onChange).toHaveBeenCalledTimes(changes);
  }
});

test("a ConfigMap's link swap is seen, though size and modification time are the same", async () => {
  const [at, clock, onChange] = [scratch(), new ManualClock(), vi.fn()];
  for (const version of ['..one', '..two']) {
    mkdirSync(at(version));
    writeFileSync(at(`${version}/file`), version);
    utimesSync(at(`${version}/file`), 1000, 1000);
  }
  symlinkSync('..one', at('..data'));
  symlinkSync('..data/file', at('file'));
  watchFile(clock, at('file'), 1000, onChange);
  symlinkSync('..two', at('..data_tmp'));
  renameSync(at('..data_tmp'), at('..data'));
  await clock.advance(1000);
  expect(onChange).toHaveBeenCalledTimes(1);
});

test('polls never overlap', async () => {
  const clock = new ManualClock();
  const finishers: (() => void)[] = [];
  poll(clock, 1000, () => new Promise<void>((resolve) => finishers.push(resolve)));
  await clock.advance(5000);
  expect(finishers).toHaveLength(1);
  finishers[0]?.();
  await clock.advance(2000);
  expect(finishers).toHaveLength(2);
});
