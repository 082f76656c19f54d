import { expect, it } from 'vitest';
import { DialPace } from './dial-pace.ts';

it.each([
  ['TLS, in a short turn', true, 0, 1000, 1],
  ['TLS, in a long turn', true, 10, 1000, 6],
  ['TLS, after a stall', true, 5000, 1000, 16],
  ['TLS, while the queue barely shrinks', true, 10, 990, 6],
  ['TLS, while the queue drains', true, 10, 800, 0],
  ['TCP', false, 0, 1000, 16],
  ['TCP, while the queue drains', false, 0, 800, 0],
])('paces %s', (_, isTls, length, queued, expected) => {
  const pace = new DialPace(isTls);
  pace.begin(0, 1000);
  pace.nextTurn(length, queued);
  let count = 0;
  while (pace.take()) count++;
  expect(count).toBe(expected);
});
