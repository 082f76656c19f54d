import { expect, test } from 'vitest';
import { killWhileSaving } from './kills.ts';

test('SIGKILL in a save leaves the state of one moment, no older than the last save', async () => {
  expect((await killWhileSaving(20, 1)).faults).toEqual([]);
}, 120_000);
