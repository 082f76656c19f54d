import {
  chmodSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { scratchDirectory } from '../../test/lab/resources.ts';
import { ManualClock } from '../../test/support/manual-clock.ts';
import { seededRandom, testRuntime } from '../../test/support/test-runtime.ts';
import { StateDirectory } from './directory.ts';

function openState(directory, pod = 'a') {
  const runtime = testRuntime(new ManualClock());
  const state = StateDirectory.open({ directory, server: 'server', pod }, runtime);
  function open(origin = 'cluster') {
    const file = state.open('things', 'key', origin);
    onTestFinished(() => file.close());
    return file;
  }
  return { state, runtime, open };
}

async function withOneFile(entries = [['web', '10.96.0.7']]) {
  const directory = scratchDirectory();
  const { state, open } = openState(directory);
  const file = open();
  file.replace({ entries: () => entries, note: () => 'note' });
  await file.save();
  return { directory, path: join(state.path, readdirSync(state.path)[0]) };
}

test.each([1, 2, 3])('history %i: a file reads back as it was at each save', async (seed) => {
  const [random, directory, truth] = [seededRandom(seed), scratchDirectory(), new Map()];
  const file = openState(directory).open();
  const contents = { entries: () => truth, note: () => truth.size };
  file.replace(contents);
  for (let round = 0; round < 25; round++) {
    for (let changes = random.below(round % 10 === 9 ? 20_000 : 40); changes > 0; changes--) {
      const key = `k${random.below(round % 10 === 9 ? 30_000 : 60)}`;
      const value = random.below(3) === 0 ? null : { text: String.fromCharCode(random.below(65_536)) };
      if (value) truth.set(key, value);
      else truth.delete(key);
      file.set(key, value);
    }
    await file.save();
    const saved = await openState(directory).open().read('own');
    expect([saved.note, Object.fromEntries(saved.entries())]).toEqual([
      truth.size,
      Object.fromEntries(truth),
    ]);
  }
});

test('only its owner can read a file or list the directory', async () => {
  const { path } = await withOneFile();
  expect([path, join(path, '..')].map((it) => statSync(it).mode & 0o777)).toEqual([0o600, 0o700]);
});

test("another pod's file is read only on request, and is left alone", async () => {
  const { directory, path } = await withOneFile();
  const before = readFileSync(path);
  const file = openState(directory, 'b').open();
  expect(await file.read('own')).toBeUndefined();
  expect(await file.read('any pod')).toMatchObject({ isOwn: false, note: 'note' });
  file.replace({ entries: () => [['other', 1]], note: () => null });
  await file.save();
  expect(readFileSync(path)).toEqual(before);
});

test.each([
  ['cut short', (bytes) => bytes.subarray(0, -1), 'it is torn or damaged'],
  ['empty', () => '', 'it is torn or damaged'],
  [
    'with a flipped bit',
    (bytes) => bytes.map((it, at) => (at === 520 ? it ^ 1 : it)),
    'it is torn or damaged',
  ],
  [
    'with an edited note',
    (bytes) => bytes.map((it, at) => (at === bytes.indexOf(':"note') + 2 ? 78 : it)),
    'it is torn or damaged',
  ],
  ['of a later release', () => 'truename-state 2 whatever', 'it has the unknown format version 2'],
])('a file that is %s gives one line and no entries', async (_, damage, reason) => {
  const { directory, path } = await withOneFile();
  writeFileSync(path, damage(readFileSync(path)));
  const { runtime, open } = openState(directory);
  expect([await open().read('own'), await open().read('own')]).toEqual([undefined, undefined]);
  expect(runtime.logLines).toEqual([`[WARNING] state: starting without ${path}: ${reason}`]);
});

test("another cluster's file gives one line and no entries", async () => {
  const { directory, path } = await withOneFile();
  const { runtime, open } = openState(directory);
  expect(await open('other').read('own')).toBeUndefined();
  expect(runtime.logLines).toEqual([
    `[WARNING] state: starting without ${path}: it belongs to another cluster`,
  ]);
});

test('a full disk gives one line, leaves no outdated file, and is tried again', async () => {
  const { directory, path } = await withOneFile();
  const { runtime, open } = openState(directory);
  const file = open();
  symlinkSync('/dev/full', `${path}.new`);
  file.replace({ entries: () => [['web', '10.96.0.8']], note: () => null });
  await file.save();
  await file.save();
  expect(runtime.logLines).toEqual([expect.stringMatching(/cannot save .*no space left on device/)]);
  expect(await file.read('own')).toBeUndefined();
  await runtime.clock.advance(30_000);
  await file.save();
  expect([...(await file.read('own')).entries()]).toEqual([['web', '10.96.0.8']]);
});

test('a directory that others can write to is not used', () => {
  const path = join(scratchDirectory(), 'truename-state');
  mkdirSync(path);
  chmodSync(path, 0o777);
  const { state, runtime } = openState(join(path, '..'));
  expect([state, ...runtime.logLines]).toEqual([
    undefined,
    expect.stringContaining('others can write to it'),
  ]);
});

test('of two that want one file, the older writes it until it closes', async () => {
  const { open } = openState(scratchDirectory());
  const [older, newer] = [open(), open()];
  const saveAndRead = async () => {
    await Promise.all([older.save(), newer.save()]);
    return (await newer.read('own')).note;
  };
  older.replace({ entries: () => [], note: () => 'older' });
  newer.replace({ entries: () => [], note: () => 'newer' });
  expect(await saveAndRead()).toBe('older');
  await older.close();
  expect(await saveAndRead()).toBe('newer');
});

test('the file of a pod that has gone is removed once its successor has its own', async () => {
  const { directory, path } = await withOneFile();
  const anHourAgo = new Date(Date.now() - 3_600_000);
  utimesSync(path, anHourAgo, anHourAgo);
  const { state, runtime, open } = openState(directory, 'b');
  state.close();
  const file = open();
  const remains = async () => {
    await runtime.clock.advance(60_000);
    await state.save();
    return readdirSync(state.path).some((name) => path.endsWith(name));
  };
  expect(await remains()).toBe(true);
  file.replace({ entries: () => [], note: () => null });
  expect(await remains()).toBe(false);
});
