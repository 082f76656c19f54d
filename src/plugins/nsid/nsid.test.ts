import { hostname } from 'node:os';
import { expect, it } from 'vitest';
import { startInFrontOf } from '../../../test/support/forwarding-server.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { startServer } from '../../../test/support/test-server.ts';
import { OptionCode } from '../../wire/constants.ts';

const REQUEST = { options: [{ code: OptionCode.NSID, data: '' }] };

it('goes to exactly those who ask, on misses and hits', async () => {
  const { server } = await startInFrontOf('nsid rack 7; cache');
  for (let round = 0; round < 3; round++) {
    expect((await server.ask('example.org', 'A', REQUEST)).edns.options).toEqual([
      { code: OptionCode.NSID, data: 'rack 7' },
    ]);
    expect((await server.ask('example.org')).edns.options).toEqual([]);
  }
});

it('is the host name by default', async () => {
  const server = await startServer('. {\nnsid\nwhoami\n}');
  expect((await server.ask('example.org', 'A', REQUEST)).edns.options[0].data).toBe(hostname());
});

it('cuts an identifier that would not fit a small reply', async () => {
  const server = await startServer(`. {\nnsid ${'x'.repeat(225)}\nwhoami\n}`);
  expect((await server.ask('example.org', 'A', REQUEST)).edns.options[0].data).toBe('x'.repeat(224));
  expect(server.runtime.logLines.join()).toContain('only the first 224 bytes');
});

it('answers the same with the answer table on and off', async () => {
  expect(
    await expectSameWithTableOnAndOff('. {\nnsid one\nlocal\n}', { names: ['localhost'] }),
  ).toBeGreaterThan(0);
});
