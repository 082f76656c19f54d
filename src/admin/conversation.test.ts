import { once } from 'node:events';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { scratchDirectory } from '../../test/lab/resources.ts';
import { ManualClock } from '../../test/support/manual-clock.ts';
import { converse } from './conversation.ts';
import { listenAt } from './listen.ts';

async function requestFrom(items, clock) {
  const path = join(scratchDirectory(), 'admin');
  const listener = await listenAt(path, (socket) => {
    void converse(
      socket.on('error', () => {}),
      async () => items,
      clock,
    );
  });
  const socket = connect(path);
  onTestFinished(() => {
    socket.destroy();
    listener.close();
  });
  socket.write('{}\n');
  return socket;
}

test('a reader that stalls holds the work up, and one that leaves ends it', async () => {
  let made = 0;
  let hasEnded = false;
  function* endless() {
    try {
      for (; ; made++) yield 'x'.repeat(1000);
    } finally {
      hasEnded = true;
    }
  }
  const socket = await requestFrom(endless(), new ManualClock());
  await once(socket, 'readable');
  for (let turn = 0; turn < 5000; turn++) await nextTurn();
  expect(made).toBeLessThan(2000);
  socket.destroy();
  await expect.poll(() => hasEnded).toBe(true);
});

test('long work without output lets the event loop turn', async () => {
  let time = 0;
  let hasTurned = false;
  function* slow() {
    setImmediate(() => {
      hasTurned = true;
    });
    for (; time < 10; time++) yield undefined;
    yield hasTurned;
  }
  const clock = Object.assign(new ManualClock(), { now: () => time });
  const socket = await requestFrom(slow(), clock);
  expect((await socket.toArray()).join('').trim()).toBe('{"item":true}\n{"end":true}');
});
