import { expect, it } from 'vitest';
import { inParallel, range } from '../../../test/lab/waiting.ts';
import { startInFrontOf } from '../../../test/support/forwarding-server.ts';
import { answering } from '../../../test/support/mock-upstream.ts';
import { memoryLimitOf } from '../../platform/resources.ts';
import { RecordType } from '../../wire/constants.ts';
import { makeRecord, textData } from '../../wire/records.ts';
import { budgetFor } from './partition.ts';

const MEBIBYTE = 1 << 20;

it.each([true, false])(
  'spares a name in use through a flood of others, with the answer table %s',
  async (table) => {
    const { server, asked, metric } = await startInFrontOf('cache { success 1100 }', undefined, { table });
    for (const name of ['idle', 'idle', 'idle', 'busy']) await server.ask(`${name}.example.net`);
    await server.ask('denied.example.net', 'AAAA');
    for (const batch of range(5)) {
      await server.ask('busy.example.net');
      await inParallel(range(500), 16, (index) => server.ask(`flood-${batch}-${index}.example.net`));
    }
    expect(metric('coredns_cache_entries', { type: 'success' })).toBe(1024);
    expect(metric('coredns_cache_evictions_total', { type: 'success' })).toBe(2502 - 1024);
    await server.ask('busy.example.net');
    await server.ask('idle.example.net');
    await server.ask('denied.example.net', 'AAAA');
    expect(['busy', 'idle', 'denied'].map((name) => asked(`${name}.example.net`))).toEqual([1, 2, 1]);
  },
);

it('stays within its memory however large the replies are, at the cost of the largest partition', async () => {
  const data = textData(['x'.repeat(60_000)]);
  const { server, asked, metric } = await startInFrontOf('cache', (query) =>
    query.type === RecordType.TXT
      ? { answer: [makeRecord(query.name, query.type, 60, data)] }
      : answering()(query),
  );
  await server.ask('denied.example.net', 'AAAA');
  const limit = metric('truename_cache_limit_bytes');
  const count = Math.ceil(limit / data.length) + 20;
  await inParallel(range(count), 4, (index) => server.ask(`big-${index}.example.net`, 'TXT', { tcp: true }));
  expect(metric('truename_cache_bytes')).toBeLessThanOrEqual(limit);
  expect(metric('truename_cache_bytes')).toBeGreaterThan(limit - 2 * data.length);
  expect(metric('coredns_cache_evictions_total', { type: 'success' })).toBeGreaterThanOrEqual(20);
  await server.ask('denied.example.net', 'AAAA');
  expect(asked('denied.example.net')).toBe(1);
});

it.each([
  [0, 16],
  [2 ** 64, 16],
  [64 * MEBIBYTE, 16],
  [170 * MEBIBYTE, 21.25],
])('allows, under a memory limit of %d bytes, %d MiB', (limit, mebibytes) => {
  expect(budgetFor(memoryLimitOf(limit) ?? 0)).toBe(mebibytes * MEBIBYTE);
});
