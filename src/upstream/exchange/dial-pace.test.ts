import { expect, it } from 'vitest';
import { range } from '../../../test/lab/waiting.ts';
import { DialPace } from './dial-pace.ts';

it.each([
  ['TLS, in a short turn', { length: 0 }, 1],
  ['TLS, in a long turn', {}, 6],
  ['TLS, after a stall', { length: 5000 }, 8],
  ['TLS, when the turn outlasts a round trip', { replies: 90 }, 1],
  ['TLS, while the queue barely shrinks', { queued: 990 }, 1],
  ['TLS, while the queue drains', { queued: 800 }, 0],
  ['TCP, in a long turn', { isTls: false }, 32],
  ['TCP, while the queue drains', { isTls: false, queued: 800 }, 0],
])('paces %s', (_, turn, expected) => {
  const { isTls = true, length = 10, queued = 1050, replies = 10 } = turn;
  const pace = new DialPace(isTls);
  pace.begin(0, 1000);
  for (const _ of range(replies)) pace.replied();
  pace.nextTurn(length, queued, 100);
  let count = 0;
  while (pace.take()) count++;
  expect(count).toBe(expected);
});
