import { expect, it } from 'vitest';
import { Backlog } from './backlog.ts';

it('serves the oldest, and the newest while the oldest is overdue', () => {
  const backlog = new Backlog<string>(100);
  for (const [index, item] of [...'abcdef'].entries()) backlog.add(item, 10 * index);
  function take(now: number): string | undefined {
    const item = backlog.next(now);
    backlog.delete(item);
    return item;
  }
  expect([take(100), take(111), take(111)]).toEqual(['a', 'f', 'e']);
  backlog.delete('b');
  expect([take(111), take(500), take(500), backlog.size]).toEqual(['c', 'd', undefined, 0]);
});
